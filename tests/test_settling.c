/* A pager with nothing to move settles, and starts again when it is needed. Time is virtual. */
#include "device/visit.h"
#include "pager/internal.h"
#include "tests/machine.h"
#include "tests/spy.h"
#include "tests/suites.h"

enum { BUDGET_PAGES = 16 };

static int paused, pauses;
static void *idle, *hot;

static void note_pause(int now_paused, void *context) {
    (void)context;
    paused = now_paused;
    pauses += paused;
}

static void use_hot(int times) {
    for (int i = 0; i < times; i++)
        OK(check_block(hot, PAGE, 21, NULL));
}

static void settle_beside_an_idle_block(void) {
    open_every = 0;
    machine_start_lockstep("32MiB", "128MiB");
    ebb_on_ops_paused(note_pause, NULL);
    idle = written_block(4 * PAGE, 0);
    hot = written_block(PAGE, 21);
    OK(ebb_move(idle, 0, EBB_CPU));
    use_hot(CALM_TOUCHES / 2);
    ck_assert(lib.reporting && !paused);
    use_hot(CALM_TOUCHES);
    ck_assert(!lib.reporting && paused);
}

START_TEST(a_settled_job_reaches_all_its_pages_unreported) {
    settle_beside_an_idle_block();
    queue_sweep((sweep){idle, 4 * PAGE, 0, false}, NULL);
    machine_settle();
    ck_assert_uint_eq(host_bytes_of(idle, 4 * PAGE), 4 * PAGE);
}

START_TEST(a_kernel_that_needs_a_host_page_has_it_fetched_first) {
    settle_beside_an_idle_block();
    OK(check_block(idle, 4 * PAGE, 0, NULL));
    ck_assert(lib.reporting && !paused);
    ck_assert_uint_eq(host_bytes_of(idle, 4 * PAGE), 0);
    ck_assert_uint_eq(stats_of(0).in_place_bytes, 0);
    use_hot(4 * CALM_TOUCHES);
    ck_assert(!lib.reporting && paused);
}

/* An optimizer that comes only after many passes would read and write its state over the link for good. */
START_TEST(a_kernel_that_streams_has_its_pages_fetched_if_pages_mostly_change) {
    settle_beside_an_idle_block();
    OK(ebb_set_budget(0, 4 * PAGE));
    use_hot(4 * CALM_TOUCHES);
    ck_assert(!lib.reporting);
    policy *pol = &started_device(0)->pager->policy;
    kernels_find(pol->kernels, 7)->verdict = KERNEL_STREAMS;
    pol->found_dirty = _i ? VERDICTS_REMEMBERED : 0;
    ebb_use *use = NULL;
    OK(ebb_use_begin(&(ebb_use_desc){.struct_bytes = sizeof(ebb_use_desc),
                                     .kernel = 7,
                                     .flags = EBB_USE_COMPLETE,
                                     .ranges = &(ebb_range){idle, PAGE},
                                     .range_count = 1},
                     &use));
    ebb_use_end(use);
    ck_assert_uint_eq(host_bytes_of(idle, PAGE), _i ? 0 : PAGE);
}

/* The reporter does this four times a second. */
START_TEST(reading_the_counters_does_not_keep_a_job_from_settling) {
    settle_beside_an_idle_block();
    OK(check_block(idle, 4 * PAGE, 0, NULL));
    OK(ebb_get_counters(0, &(ebb_stats){.struct_bytes = sizeof(ebb_stats)}));
    ck_assert(lib.reporting && !paused);
    use_hot(4 * CALM_TOUCHES);
    ck_assert(!lib.reporting && paused);
}

/* The launches name the later block by its address, but mean the freed one, which lay there before. */
START_TEST(a_later_block_is_not_used_by_a_word_on_the_freed_one) {
    settle_beside_an_idle_block();
    sweep freed = {written_block(4 * PAGE, 42), 4 * PAGE, 42, false};
    OK(ebb_free(freed.block));
    void *later = NULL;
    OK(ebb_alloc(0, PAGE, NULL, &later));
    ck_assert_ptr_eq(later, freed.block);
    ebb_use_desc desc = {.struct_bytes = sizeof desc, .ranges = &(ebb_range){later, 0}, .range_count = 1};
    ebb_stream other = new_stream();
    for (int launch = 0; launch < 3; launch++) {
        ck_assert(lib.reporting == (launch == 2));
        ebb_use *use = NULL;
        OK(ebb_use_begin(&desc, &use));
        queue_sweep(freed, NULL);
        ebb_use_end(use);
        for (uint64_t i = 0; launch == 1 && i < BUDGET_PAGES; i++) {
            void *block = NULL;
            OK(ebb_alloc(0, PAGE, other, &block));
            OK(write_block(block, PAGE, 63 + 21 * i, other));
        }
    }
    machine_settle();
}

START_TEST(a_shortage_evicts_again) {
    settle_beside_an_idle_block();
    for (uint64_t i = 0; i < BUDGET_PAGES + 2; i++) {
        ck_assert_uint_eq(host_bytes_of(written_block(PAGE, 42 + 21 * i), PAGE), 0);
        use_hot(1);
    }
    ck_assert(lib.reporting && !paused);
}

START_TEST(a_freed_host_block_gives_up_its_frames) {
    settle_beside_an_idle_block();
    OK(ebb_free(idle));
    OK(ebb_free(written_block(PAGE, 42)));
    use_hot(4 * CALM_TOUCHES);
    ck_assert_uint_eq(stats_of(0).total_mem[EBB_CPU], 0);
    ck_assert(lib.some_settled && pauses == 2);
}

START_TEST(a_job_that_keeps_waking_the_pager_settles_ever_more_rarely) {
    enum { ROUNDS = 24 };
    settle_beside_an_idle_block();
    for (int i = 0; i < ROUNDS; i++) {
        OK(check_block(idle, 4 * PAGE, 0, NULL));
        OK(ebb_move(idle, 0, EBB_CPU));
        for (int uses = 0; uses < 3 * CALM_TOUCHES / 2 && !paused; uses++)
            use_hot(1);
    }
    ck_assert_int_le(pauses, 3);
}

typedef struct arguments {
    const void *operand, *padding;
} arguments;

static void scan(ebb_use *use, void *context) {
    ebb_use_set_layout(use, 7);
    ebb_use_scan(use, context, sizeof(arguments));
}

static void launch_with(arguments given) {
    ebb_use *use = NULL;
    ebb_use_desc desc = {.struct_bytes = sizeof desc, .collect = scan, .context = &given};
    OK(ebb_use_begin(&desc, &use));
    ebb_use_end(use);
}

START_TEST(a_leftover_in_a_known_kernel_does_not_wake_the_pager) {
    settle_beside_an_idle_block();
    OK(ebb_set_budget(0, 0));
    for (int i = 0; i < 8 * CALM_TOUCHES && !paused; i++) {
        ebb_op_begin(&(ebb_op_desc){.struct_bytes = sizeof(ebb_op_desc),
                                    .flags = EBB_OP_EXACT | EBB_OP_COMPLETE,
                                    .operands = &(ebb_range){hot, 0},
                                    .operand_count = 1});
        launch_with((arguments){hot, i % 2 ? hot : NULL}); /* a leftover may equal an operand */
        ebb_op_end();
    }
    launch_with((arguments){hot, idle});
    ck_assert(paused);
    launch_with((arguments){idle, hot});
    ck_assert(!paused);
}

/* Gives an address whose page is dead, and still leads to the frame of `hot`. */
static void *settle_after_a_frame_has_passed_on(void) {
    open_every = 0;
    machine_start_lockstep("32MiB", "128MiB");
    OK(ebb_move(written_block(PAGE, 0), 0, EBB_CPU));
    void *freed = written_block(PAGE, 42);
    written_block(PAGE, 63);
    OK(ebb_free(freed));
    void *later = written_block(2 * PAGE, 84);
    machine_settle();
    OK(ebb_alloc(0, 12 * PAGE, new_stream(), &hot));
    OK(ebb_free(later));
    OK(write_block(hot, 12 * PAGE, 21, NULL));
    for (int i = 0; i < 8 * CALM_TOUCHES && lib.reporting; i++)
        OK(check_block(hot, 12 * PAGE, 21, NULL));
    ck_assert(!lib.reporting);
    return freed;
}

static int collections;

static void collect_while_the_pager_starts(ebb_use *use, void *pointer) {
    if (!collections++) /* as another thread could */
        OK(ebb_set_budget(0, 0));
    ebb_use_add(use, pointer, 0);
}

static void collect_once(ebb_use *use, void *pointer) {
    if (!collections++)
        ebb_use_add(use, pointer, 0);
}

START_TEST(a_write_to_memory_that_was_freed_before_settling_is_harmless) {
    void *freed = settle_after_a_frame_has_passed_on();
    ebb_use *use = NULL;
    OK(ebb_use_begin(&(ebb_use_desc){.struct_bytes = sizeof(ebb_use_desc),
                                     .collect = _i ? collect_while_the_pager_starts : collect_once,
                                     .context = freed},
                     &use));
    queue_sweep((sweep){freed, PAGE, 1, true}, NULL);
    ebb_use_end(use);
    OK(check_block(hot, 12 * PAGE, 21, NULL));
    machine_settle();
    ck_assert_int_eq(collections, 1);
}

/* The simulator faults if one of these pages is unmapped within the second that the kernel takes. */
static void launch_slowly_on(void *pointer, size_t bytes) {
    ebb_use *use = NULL;
    OK(ebb_use_begin(&(ebb_use_desc){.struct_bytes = sizeof(ebb_use_desc),
                                     .ranges = &(ebb_range){pointer, 0},
                                     .range_count = 1},
                     &use));
    ck_assert_int_eq(sim_launch(NULL, &(sim_range){pointer, bytes}, 1, SECOND, 1, NULL, NULL), DRV_OK);
    ebb_use_end(use);
}

START_TEST(a_new_start_remembers_how_far_a_freed_block_reached_under_a_later_one) {
    settle_beside_an_idle_block();
    OK(ebb_set_budget(0, 0));
    void *freed = written_block(8 * PAGE, 42), *later = NULL, *taker = NULL;
    OK(ebb_free(freed));
    OK(ebb_alloc(0, 3 * PAGE, NULL, &later));
    ck_assert_ptr_eq(later, freed);
    use_hot(8 * CALM_TOUCHES);
    ck_assert(paused);
    OK(ebb_set_budget(0, 0));
    ebb_on_ops_paused(NULL, NULL);
    ebb_op_begin(&(ebb_op_desc){.struct_bytes = sizeof(ebb_op_desc)}); /* or it would hold everything */
    launch_slowly_on(freed, 8 * PAGE);
    ebb_op_end();
    OK(ebb_alloc(0, 12 * PAGE, new_stream(), &taker));
}

START_TEST(a_page_is_not_remapped_under_an_unreported_launch_on_freed_memory) {
    if (_i)
        settle_beside_an_idle_block();
    else
        machine_start_lockstep("32MiB", "128MiB");
    void *freed = written_block(PAGE, 42), *again = NULL;
    written_block(PAGE, 63);
    OK(ebb_free(freed));
    visit v;
    OK(visit_begin(&v, started_device(0)));
    tracker_fence(&v.dev->space, tracker_of_all(&v.dev->space)); /* as an allocation on any stream may */
    visit_end(&v, EBB_OK);
    machine_settle();
    launch_slowly_on(freed, PAGE);
    written_block(4 * PAGE, 84);
    OK(ebb_alloc(0, PAGE, NULL, &again));
    ck_assert(!lib.reporting && again == freed);
}

/* The later block does not fit the freed one's hole, and is the one that starts the pager. */
START_TEST(a_block_that_is_freed_while_settled_keeps_its_contents_from_an_unused_one) {
    settle_beside_an_idle_block();
    void *freed = written_block(4 * PAGE, 42), *later = NULL;
    written_block(PAGE, 63);
    OK(ebb_free(freed));
    ck_assert(paused);
    OK(ebb_alloc(0, 13 * PAGE, NULL, &later));
    ck_assert(!paused);
    OK(check_block(freed, 4 * PAGE, 42, NULL));
}

START_TEST(a_block_that_is_freed_while_settled_is_reached_through_a_smaller_later_one) {
    settle_beside_an_idle_block();
    char *freed = written_block(4 * PAGE, 42);
    void *later = NULL;
    OK(ebb_free(freed));
    OK(ebb_alloc(0, 2 * PAGE, NULL, &later));
    ck_assert(later == freed && paused);
    OK(ebb_set_budget(0, 0));
    use_hot(512); /* until launches outside ops no longer hold everything */
    ebb_use *use = NULL;
    OK(ebb_use_begin(&(ebb_use_desc){.struct_bytes = sizeof(ebb_use_desc),
                                     .ranges = &(ebb_range){freed, 0},
                                     .range_count = 1},
                     &use));
    ck_assert_uint_eq(page_at(&started_device(0)->space, (drv_address)freed + 3 * PAGE)->holds, 1);
    ebb_use_end(use);
}

START_TEST(a_settled_job_lends_frames_once_later_blocks_are_used) {
    settle_beside_an_idle_block();
    void *freed = written_block(8 * PAGE, 42);
    written_block(PAGE, 63);
    OK(ebb_free(freed));
    for (int i = 0; i < 2; i++)
        written_block(PAGE / 4, 84);
    written_block(10 * PAGE, 105);
    ck_assert(paused);
}

/* The op may have allocated a workspace on the warm path, which its scope knows nothing of. */
START_TEST(an_op_that_outlasts_a_pause_holds_everything) {
    settle_beside_an_idle_block();
    OK(ebb_set_budget(0, 0));
    ebb_op_begin(&(ebb_op_desc){.struct_bytes = sizeof(ebb_op_desc), .flags = EBB_OP_COMPLETE});
    for (unsigned has_paused = 0; has_paused < 2; has_paused++) {
        ebb_use *use = NULL;
        OK(ebb_use_begin(&(ebb_use_desc){.struct_bytes = sizeof(ebb_use_desc)}, &use));
        ck_assert_uint_eq(started_device(0)->space.open_uses, has_paused);
        ebb_use_end(use);
        use_hot(has_paused ? 0 : 8 * CALM_TOUCHES);
        OK(ebb_set_budget(0, 0));
    }
    ebb_op_end();
}

static void begin_paging(void) {
    OK(ebb_move(idle, 0, EBB_CPU));
    written_block(PAGE, 42);
}

START_TEST(a_free_that_waits_for_the_lock_while_paging_begins_keeps_its_contents) {
    machine_start_paging("32MiB", "128MiB");
    idle = written_block(PAGE, 0);
    void *freed = written_block(PAGE, 21), *taker = NULL;
    before_next_lock = begin_paging;
    OK(ebb_free(freed));
    ck_assert_uint_eq(host_bytes_of(idle, PAGE), PAGE);
    machine_settle();
    ebb_stream other = new_stream();
    OK(ebb_alloc(0, 14 * PAGE, other, &taker));
    OK(write_block(taker, 14 * PAGE, 63, other));
    machine_settle();
    OK(check_block(freed, PAGE, 21, NULL));
}

START_TEST(a_prefetch_inside_an_unreported_use_is_accepted) {
    settle_beside_an_idle_block();
    ebb_use *use = NULL;
    OK(ebb_use_begin(&(ebb_use_desc){.struct_bytes = sizeof(ebb_use_desc)}, &use));
    OK(ebb_prefetch(idle, 0, EBB_CUDA));
    ebb_use_end(use);
    drv->swap_clock(drv->now_ns() + SECOND);
    use_hot(1);
    ck_assert_uint_eq(host_bytes_of(idle, 4 * PAGE), 0);
}

START_TEST(pages_move_during_a_capture_that_began_while_settled) {
    settle_beside_an_idle_block();
    OK(ebb_capture_begin(0));
    OK(ebb_move(idle, 0, EBB_CUDA));
    OK(ebb_capture_end(0));
    ck_assert_uint_eq(host_bytes_of(idle, 4 * PAGE), 0);
}

START_TEST(a_job_settles_again_after_a_sleep_that_discards) {
    settle_beside_an_idle_block();
    OK(ebb_sleep(0, NULL, false));
    OK(ebb_wake(0, NULL));
    ebb_on_ops_paused(NULL, NULL);
    ebb_op_begin(&(ebb_op_desc){.struct_bytes = sizeof(ebb_op_desc)}); /* or it would hold everything */
    OK(write_block(hot, PAGE, 21, NULL));
    use_hot(8 * CALM_TOUCHES);
    ebb_op_end();
    ck_assert(!lib.reporting);
}

START_TEST(a_new_start_keeps_nothing_for_a_stream_that_is_gone) {
    settle_beside_an_idle_block();
    ebb_stream stream = new_stream();
    void *block = NULL;
    OK(ebb_alloc(0, 4 * PAGE, stream, &block));
    OK(ebb_free(block));
    delete_stream(stream);
    OK(ebb_set_budget(0, 0));
    use_hot(8 * CALM_TOUCHES);
    ck_assert(paused);
    OK(ebb_set_budget(0, 0));
    use_hot(1);
    ck_assert_uint_eq(started_device(0)->space.freed_pages, 0);
}

static int maps;
static bool moved_meanwhile;

static drv_status map_beside_a_request(drv_address address, size_t bytes, drv_handle handle) {
    if (!maps++) { /* as another thread could */
        OK(ebb_prefetch(hot, 0, EBB_CPU));
        drv->swap_clock(drv->now_ns() + SECOND);
        OK(ebb_prefetch(hot, 0, EBB_CPU));
        moved_meanwhile = host_bytes_of(hot, PAGE);
    }
    return drv->map(address, bytes, handle);
}

/* Or a thread that pages without a pause could keep the settling one there for good. */
START_TEST(no_page_is_hidden_while_the_hidden_ones_are_shown) {
    open_every = 0;
    machine_start_lockstep("32MiB", "128MiB");
    idle = written_block(4 * PAGE, 0);
    OK(ebb_move(idle, 0, EBB_CPU));
    hot = written_block(PAGE, 21);
    OK(ebb_move(idle, 0, EBB_CUDA));
    OK(ebb_move(idle, 0, EBB_CPU));
    ck_assert(page_is_unmapped(page_at(&started_device(0)->space, (drv_address)idle)));
    install_spy();
    spy.map = map_beside_a_request;
    for (int i = 0; i < 2 * CALM_TOUCHES && !maps; i++)
        use_hot(1);
    ck_assert_int_gt(maps, 0);
    ck_assert(!moved_meanwhile);
    OK(ebb_move(hot, 0, EBB_CPU));
}

void add_settling_tests(Suite *suite) {
    TCase *tests = add_case(suite, "settling");
    tcase_add_checked_fixture(tests, NULL, machine_stop);
    tcase_add_test(tests, a_settled_job_reaches_all_its_pages_unreported);
    tcase_add_test(tests, a_kernel_that_needs_a_host_page_has_it_fetched_first);
    tcase_add_test(tests, reading_the_counters_does_not_keep_a_job_from_settling);
    tcase_add_test(tests, a_later_block_is_not_used_by_a_word_on_the_freed_one);
    tcase_add_loop_test(tests, a_kernel_that_streams_has_its_pages_fetched_if_pages_mostly_change, 0, 2);
    tcase_add_test(tests, a_shortage_evicts_again);
    tcase_add_test(tests, a_freed_host_block_gives_up_its_frames);
    tcase_add_test(tests, a_job_that_keeps_waking_the_pager_settles_ever_more_rarely);
    tcase_add_test(tests, a_leftover_in_a_known_kernel_does_not_wake_the_pager);
    tcase_add_loop_test(tests, a_write_to_memory_that_was_freed_before_settling_is_harmless, 0, 2);
    tcase_add_test(tests, a_new_start_remembers_how_far_a_freed_block_reached_under_a_later_one);
    tcase_add_loop_test(tests, a_page_is_not_remapped_under_an_unreported_launch_on_freed_memory, 0, 2);
    tcase_add_test(tests, a_block_that_is_freed_while_settled_keeps_its_contents_from_an_unused_one);
    tcase_add_test(tests, a_block_that_is_freed_while_settled_is_reached_through_a_smaller_later_one);
    tcase_add_test(tests, a_settled_job_lends_frames_once_later_blocks_are_used);
    tcase_add_test(tests, an_op_that_outlasts_a_pause_holds_everything);
    tcase_add_test(tests, a_free_that_waits_for_the_lock_while_paging_begins_keeps_its_contents);
    tcase_add_test(tests, a_prefetch_inside_an_unreported_use_is_accepted);
    tcase_add_test(tests, pages_move_during_a_capture_that_began_while_settled);
    tcase_add_test(tests, a_job_settles_again_after_a_sleep_that_discards);
    tcase_add_test(tests, a_new_start_keeps_nothing_for_a_stream_that_is_gone);
    tcase_add_test(tests, no_page_is_hidden_while_the_hidden_ones_are_shown);
}
