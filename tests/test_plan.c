/* The plans and decisions that follow from a forecast. */
#include "policy/packing.h"
#include "policy/plan.h"
#include "tests/suites.h"

START_TEST(a_page_that_is_needed_before_the_highest_peak_makes_way_for_an_earlier_one) {
    static situation s = {.period = (uint64_t)100 * GROWTH_STEPS, .growth.step = 100};
    int between_peaks = 0, before_both = 0;
    for (size_t i = 0; i < GROWTH_STEPS; i++)
        s.growth.pages[i] = i < 10 ? 0 : i < 100 ? 2 : 3;
    plan_rank_furthest(&s.victims, (candidate){.page = &between_peaks, .distance = 5000, .ready = true});
    plan_rank_furthest(&s.victims, (candidate){.page = &before_both, .distance = 900, .ready = true});
    plan made;
    plan_make(&s, &made);
    ck_assert_uint_eq(made.evict_count, 1);
    ck_assert_ptr_eq(made.evict[0], &between_peaks);
}

START_TEST(the_headroom_is_not_spent_on_a_page_that_would_be_the_next_victim) {
    situation s = {.growth.step = 100, .free_frames = 1, .lookahead = 4, .callers_waited = true};
    int on_host = 0, on_device = 0;
    plan_rank_nearest(&s.needed, (candidate){.page = &on_host, .distance = _i ? 900 : 100});
    plan_rank_furthest(&s.victims, (candidate){.page = &on_device, .distance = 1000, .ready = true});
    plan made;
    plan_make(&s, &made);
    ck_assert_uint_eq(made.fetch_count, !_i);
}

START_TEST(a_far_page_leaves_frames_for_growth_that_the_forecast_misses) {
    static situation s = {.period = 10000, .growth.step = 100, .lookahead = 4, .ahead = 4};
    int far = 0;
    plan_rank_nearest(&s.needed, (candidate){.page = &far, .distance = 5000});
    plan made;
    for (s.free_frames = 2; s.free_frames <= 3; s.free_frames++) {
        plan_make(&s, &made);
        ck_assert_uint_eq(made.fetch_count, s.free_frames == 3);
    }
}

/* Sixteen pages are needed at once, 20 steps from now. The link takes ten units of time for each. */
START_TEST(a_burst_is_begun_as_early_as_the_link_needs) {
    static const struct {
        uint64_t step_ns;
        size_t overflow, evictions;
        uint64_t slack_ns;
    } cases[] = {{20, 16, 4, 240}, {6, 16, 8, 0}, {4, 16, 12, 0}, {4, 100, 4, 0}};
    static situation s = {
        .period = (uint64_t)100 * GROWTH_STEPS, .growth.step = 100, .lookahead = 4, .page_ns = 10};
    static int pages[32];
    s.overflow = cases[_i].overflow;
    for (size_t i = 0; i < GROWTH_STEPS; i++)
        s.growth.ns[i] = (i + 1) * cases[_i].step_ns;
    for (size_t i = 0; i < 16; i++) {
        plan_rank_nearest(&s.needed, (candidate){.page = &pages[i], .distance = 2050});
        plan_rank_furthest(&s.victims, (candidate){.page = &pages[16 + i], .distance = 9000, .ready = true});
    }
    plan made;
    plan_make(&s, &made);
    ck_assert_uint_eq(made.evict_count, cases[_i].evictions);
    ck_assert_uint_eq(made.slack_ns, cases[_i].slack_ns);
}

/* The host's pages all come in one part of the period, with few launches among them. */
START_TEST(packing_is_earned_by_a_whole_period_and_not_by_its_busiest_part) {
    enum { EXCESS = 100, LAUNCHES_PER_PAGE = 10 };
    static policy pol = {.forecast = {.now = 2, .cursor = 1}};
    double other_launches = _i ? 0 : EXCESS * LAUNCHES_PER_PAGE;
    bool earned = false;
    for (int page = 0; page < 8 * EXCESS; page++) {
        stretch last = {.link_time = 1, .time = 1, .launches = 6 + (page % EXCESS ? 0 : other_launches)};
        packing_note_unchanged(&pol, last, LAUNCHES_PER_PAGE * PACKED_LAUNCH_NS);
        earned |= packing_is_earned(&pol, EXCESS);
    }
    ck_assert(earned == _i);
}

void add_plan_tests(Suite *suite) {
    TCase *tests = add_case(suite, "plan");
    tcase_add_test(tests, a_page_that_is_needed_before_the_highest_peak_makes_way_for_an_earlier_one);
    tcase_add_loop_test(tests, the_headroom_is_not_spent_on_a_page_that_would_be_the_next_victim, 0, 2);
    tcase_add_test(tests, a_far_page_leaves_frames_for_growth_that_the_forecast_misses);
    tcase_add_loop_test(tests, a_burst_is_begun_as_early_as_the_link_needs, 0, 4);
    tcase_add_loop_test(tests, packing_is_earned_by_a_whole_period_and_not_by_its_busiest_part, 0, 2);
}
