/* The forecast by itself, on a training loop whose sizes and kernels change with every step, and the plans
 * and decisions that follow from one. */
#include "policy/packing.h"
#include "policy/plan.h"
#include "tests/suites.h"

enum { LAYERS = 24, OPS_IN_LAYER = 12, WARM_STEPS = 3, STEPS = 40, TOLERANCE = 48 };

typedef struct traced {
    trail trail;
    uint64_t serial;
} traced;

typedef struct loop {
    forecast fc;
    traced weights[LAYERS], saved[LAYERS], flowing;
    uint64_t serials, length;
    unsigned seed, stale_every;
} loop;

static void see(loop *l, traced *t, touch kind, uint64_t op) {
    if (kind == TOUCH_BORN)
        *t = (traced){.serial = ++l->serials};
    sighting seen = {
        .kind = kind, .serial = t->serial, .kernel = (op * l->length) << 2, .bytes = l->length * MIB};
    forecast_note(&l->fc, &t->trail, &seen);
}

static void run_layer(loop *l, traced *operand, uint64_t first_op) {
    see(l, operand, TOUCH_FETCH, first_op);
    for (uint64_t op = first_op; op < first_op + OPS_IN_LAYER; op++) {
        traced input = l->flowing;
        see(l, &l->flowing, TOUCH_BORN, 0);
        see(l, &input, TOUCH_FETCH, op);
        see(l, &l->flowing, TOUCH_FETCH, op);
        see(l, &input, TOUCH_FREED, 0);
        if (l->stale_every && (unsigned)rand_r(&l->seed) % l->stale_every == 0)
            see(l, &l->weights[(unsigned)rand_r(&l->seed) % LAYERS], TOUCH_FETCH, op);
    }
}

/* Returns how many of the saved blocks were needed about when the forecast said at the end of forward. */
static unsigned run_step(loop *l) {
    l->length = 1 + (unsigned)rand_r(&l->seed) % 1000;
    see(l, &l->flowing, TOUCH_BORN, 0);
    for (size_t i = 0; i < LAYERS; i++) {
        run_layer(l, &l->weights[i], 100);
        see(l, &l->saved[i], TOUCH_BORN, 0);
        see(l, &l->saved[i], TOUCH_FETCH, 200);
    }
    uint64_t due[LAYERS];
    for (size_t i = 0; i < LAYERS; i++) {
        prediction next = forecast_next(&l->fc, &l->saved[i].trail);
        due[i] = next.at ? next.at + forecast_period(&l->fc) : 0;
    }
    unsigned right = 0;
    for (size_t i = LAYERS; i-- > 0;) {
        right += l->fc.now + TOLERANCE - due[i] <= 2 * TOLERANCE;
        run_layer(l, &l->saved[i], 300);
        see(l, &l->saved[i], TOUCH_FREED, 0);
    }
    see(l, &l->flowing, TOUCH_FREED, 0);
    for (size_t i = 0; i < LAYERS; i++)
        see(l, &l->weights[i], TOUCH_FETCH, 400);
    return right;
}

/* The failure to guard against is a period of one layer, which explains every new block just as well. */
START_TEST(new_blocks_are_foreseen_despite_stale_pointers) {
    static const unsigned stale_every[] = {0, 100, 30, 10}, least_percent[] = {100, 99, 97, 90};
    loop l = {.seed = (unsigned)_i, .length = 1, .stale_every = stale_every[_i % 4]};
    ck_assert(forecast_init(&l.fc));
    for (size_t i = 0; i < LAYERS; i++)
        see(&l, &l.weights[i], TOUCH_BORN, 0);
    unsigned right = 0;
    for (int step = 0; step < WARM_STEPS + STEPS; step++) {
        unsigned in_step = run_step(&l);
        right += step < WARM_STEPS ? 0 : in_step;
    }
    forecast_destroy(&l.fc);
    ck_assert_uint_ge(right, STEPS * LAYERS * least_percent[_i % 4] / 100);
}

/* As with gradient accumulation: the state is touched once in a million records or two. */
START_TEST(a_period_longer_than_the_first_history_is_learned) {
    static loop l = {.length = 1};
    enum { STATES = 8 * LAYERS };
    static traced state[STATES];
    ck_assert(forecast_init(&l.fc));
    for (size_t i = 0; i < STATES; i++)
        see(&l, &state[i], TOUCH_BORN, 0);
    for (int step = 0; step < 3; step++) {
        for (uint64_t began = l.fc.now; l.fc.now - began < FIRST_HISTORY_RECORDS / 4 * 5;)
            run_step(&l);
        for (size_t i = 0; i < STATES; i++) {
            prediction next = forecast_next(&l.fc, &state[i].trail);
            if (step == 2 && i >= STATES / 4)
                ck_assert_uint_le(next.at - l.fc.cursor - 1, TOLERANCE);
            see(&l, &state[i], TOUCH_FETCH, 500);
            see(&l, &l.weights[i * LAYERS / STATES], TOUCH_FETCH, 500);
        }
    }
    ck_assert_uint_eq(l.fc.capacity, 2 * FIRST_HISTORY_RECORDS);
    forecast_destroy(&l.fc);
}

/* The job was set up block by block, and then keeps to a few of those. */
START_TEST(the_cursor_leaves_old_records_that_it_circles_among) {
    size_t kept = 1 + (size_t)_i;
    loop l = {.length = 1};
    ck_assert(forecast_init(&l.fc));
    for (int round = 0; round < 4; round++)
        for (size_t i = 0; i < LAYERS; i++)
            see(&l, &l.weights[i], round ? TOUCH_FETCH : TOUCH_BORN, 100 + i);
    for (size_t touches = 0; touches < 2 * CIRCLING_AFTER; touches++)
        see(&l, &l.weights[touches % kept], TOUCH_FETCH, 200);
    uint64_t period = forecast_period(&l.fc);
    forecast_destroy(&l.fc);
    ck_assert_msg(period && period <= RECORDS_COMPARED * kept && period % kept == 0, "the period is %llu",
                  (unsigned long long)period);
}

static void run_op(loop *l, traced *operand) {
    see(l, &l->flowing, TOUCH_BORN, 0);
    see(l, operand, TOUCH_FETCH, 100);
    see(l, &l->flowing, TOUCH_FETCH, 100);
    see(l, &l->flowing, TOUCH_FREED, 0);
}

/* Three of each four records still fit the period of one op. */
START_TEST(a_short_period_ends_once_the_job_has_a_longer_one) {
    size_t operands = 8 + 4 * (size_t)_i;
    loop l = {.length = 1};
    ck_assert(forecast_init(&l.fc));
    for (size_t i = 0; i < operands; i++)
        see(&l, &l.weights[i], TOUCH_BORN, 0);
    for (int i = 0; i < 100; i++)
        run_op(&l, &l.weights[0]);
    ck_assert_uint_eq(forecast_period(&l.fc), 4);
    for (size_t i = 0; i < SHORT_DOUBTED_AFTER / 2; i++)
        run_op(&l, &l.weights[i % operands]);
    for (size_t i = 0; i < operands; i++)
        ck_assert_uint_gt(forecast_next(&l.fc, &l.weights[i].trail).at, l.fc.cursor);
    forecast_destroy(&l.fc);
}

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

void add_forecast_tests(Suite *suite) {
    TCase *tests = add_case(suite, "forecast");
    tcase_add_test(tests, a_period_longer_than_the_first_history_is_learned);
    tcase_add_loop_test(tests, the_cursor_leaves_old_records_that_it_circles_among, 0, 4);
    tcase_add_loop_test(tests, a_short_period_ends_once_the_job_has_a_longer_one, 0, 4);
    tcase_add_test(tests, a_page_that_is_needed_before_the_highest_peak_makes_way_for_an_earlier_one);
    tcase_add_loop_test(tests, the_headroom_is_not_spent_on_a_page_that_would_be_the_next_victim, 0, 2);
    tcase_add_test(tests, a_far_page_leaves_frames_for_growth_that_the_forecast_misses);
    tcase_add_loop_test(tests, a_burst_is_begun_as_early_as_the_link_needs, 0, 4);
    tcase_add_loop_test(tests, packing_is_earned_by_a_whole_period_and_not_by_its_busiest_part, 0, 2);
    tcase_add_loop_test(tests, new_blocks_are_foreseen_despite_stale_pointers, 0, 12);
}
