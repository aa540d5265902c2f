/* Ops pause while pages move, if every launch is self-contained. Time is virtual. */
#include "device/thread.h"
#include "ebbtide/trace.h"
#include "policy/tuning.h"
#include "tests/machine.h"
#include "tests/packing_job.h"
#include "tests/suites.h"

/* A loop over the blocks keeps pages moving, so the pager never settles. */
enum { BLOCKS = 20, TRIAL = 2 * SCOPE_TRIAL_LAUNCHES };

static int paused, pauses;
static sweep blocks[BLOCKS], small;

typedef struct launch {
    sweep kernel;
    const void *words[2]; /* its arguments */
    bool self_contained, live_only;
} launch;

static void note_pause(int now_paused, void *context) {
    (void)context;
    paused = now_paused;
    pauses += paused;
}

static void collect(ebb_use *use, void *context) {
    const launch *l = context;
    ebb_use_set_layout(use, 1);
    ebb_use_scan(use, l->words, sizeof l->words);
    if (l->self_contained)
        ebb_use_set_self_contained(use, l->live_only);
    else if (ebb_use_in_framework_op(use))
        ebb_use_set_complete(use);
}

static void run_use(launch l, unsigned flags) {
    ebb_use_desc desc = {.struct_bytes = sizeof desc, .flags = flags, .collect = collect, .context = &l};
    ebb_use *use = NULL;
    OK(ebb_use_begin(&desc, &use));
    queue_sweep(l.kernel, NULL);
    ebb_use_end(use);
}

static void begin_op(const sweep *operand) {
    ebb_op_begin(&(ebb_op_desc){.struct_bytes = sizeof(ebb_op_desc),
                                .flags = EBB_OP_FRAMEWORK | EBB_OP_EXACT,
                                .operands = &(ebb_range){operand->block, operand->bytes},
                                .operand_count = 1});
}

/* As a framework does, which reports no op while it is paused. */
static void run_op(launch l, unsigned flags) {
    bool reported = !paused;
    if (reported)
        begin_op(&l.kernel);
    run_use(l, flags);
    if (reported)
        ebb_op_end();
}

static launch naming(sweep kernel, const void *padding) {
    return (launch){kernel, {kernel.block, padding}, true, false};
}

/* Most launches are on one small block, since moves take real time too. */
static void run_loop(int launches, const void *padding) {
    enum { LAUNCHES_PER_BLOCK = 64 };
    static unsigned count;
    for (int i = 0; i < launches; i++, count++)
        run_op(
            naming(count % LAUNCHES_PER_BLOCK ? small : blocks[count / LAUNCHES_PER_BLOCK % BLOCKS], padding),
            0);
}

static void start(void) {
    open_every = 0;
    machine_start_lockstep("32MiB", "256MiB");
    ebb_on_ops_paused(note_pause, NULL);
    small = (sweep){written_block(512, 7), 512, 7, false};
    for (uint64_t i = 0; i < BLOCKS; i++)
        blocks[i] = (sweep){written_block(PAGE, 21 * i), PAGE, 21 * i, false};
}

static void start_paused(void) {
    start();
    run_loop(TRIAL, NULL);
    ck_assert(paused && lib.reporting);
}

static sweep on_host(size_t bytes) {
    sweep kernel = {written_block(bytes, 1001), bytes, 1001, false};
    OK(ebb_move(kernel.block, 0, EBB_CPU));
    return kernel;
}

START_TEST(pages_move_with_no_op_and_no_open_launch) {
    start_paused();
    ebb_stats before = stats_of(0);
    run_loop(TRIAL, NULL);
    ck_assert_uint_gt(stats_of(0).bytes_to_device, before.bytes_to_device);
    ck_assert(paused && !stats_of(0).open_launches);
}

/* The second time, the program itself says that it is closed, and counts on the op. */
START_TEST(a_launch_that_needs_its_op_is_open_and_resumes_them) {
    start_paused();
    launch through_table = {.kernel = on_host(PAGE)};
    run_op(through_table, _i ? EBB_USE_COMPLETE : 0);
    ck_assert(!paused && stats_of(0).open_launches == 1);
    run_op(through_table, 0);
    ck_assert_uint_eq(stats_of(0).open_launches, 1);
}

START_TEST(a_rare_need_is_met_by_ever_fewer_open_launches) {
    enum { ROUNDS = 12 };
    start();
    for (int i = 0; i < ROUNDS; i++) {
        run_loop(TRIAL + TRIAL / 2, NULL);
        run_op((launch){.kernel = blocks[0]}, 0);
    }
    ck_assert(pauses == 2 && stats_of(0).open_launches == 2);
}

START_TEST(ops_go_on_while_they_narrow_words_to_views) {
    start();
    sweep view = part_of(on_host(32 * PAGE), 0, 256);
    for (int i = 0; i < TRIAL; i += 64) {
        run_loop(64, NULL);
        run_op(naming(view, NULL), 0);
    }
    ck_assert_int_eq(pauses, 0);
}

START_TEST(padding_fetches_nothing_while_they_are_paused) {
    start();
    sweep idle = on_host(4 * PAGE);
    begin_op(&idle);
    ebb_op_end();
    run_op(naming(small, small.block), 0); /* it is often a copy of an operand's address */
    run_loop(2 * TRIAL, idle.block);
    ck_assert(paused);
    ck_assert_uint_eq(host_bytes_of(idle.block, idle.bytes), idle.bytes);
}

/* The unused slots of a list hold old addresses. */
START_TEST(a_list_of_live_blocks_gets_no_frames_for_memory_that_was_freed_long_ago) {
    start();
    void *freed = written_block(2 * PAGE, 5);
    OK(ebb_free(freed));
    written_block(3 * PAGE, 6);
    run_op(naming(small, small.block), 0);
    run_loop(TRIAL, NULL);
    size_t before = lib.devices[0]->space.used_pages;
    run_op((launch){small, {small.block, freed}, true, _i}, 0);
    ck_assert(paused);
    ck_assert_int_eq(lib.devices[0]->space.used_pages > before, !_i);
}

static void *made_in_op(size_t bytes) {
    void *block = NULL;
    OK(ebb_alloc(0, bytes, NULL, &block));
    run_op(naming((sweep){block, bytes, 5, true}, NULL), 0);
    return block;
}

START_TEST(a_late_write_outside_any_op_spares_older_blocks) {
    start();
    run_loop(_i * TRIAL, NULL);
    void *freed = made_in_op(3 * PAGE);
    made_in_op(PAGE);
    OK(ebb_free(freed));
    run_op(naming((sweep){made_in_op(4 * PAGE), 4 * PAGE, 5, false}, NULL), 0);
    run_loop(64 * BLOCKS, NULL);
    ck_assert_int_eq(paused, _i);
    run_use(naming((sweep){freed, 3 * PAGE, 84, true}, NULL), 0);
    machine_settle();
    for (size_t i = 0; i < BLOCKS; i++)
        OK(check_block(blocks[i].block, PAGE, blocks[i].tag, NULL));
}

START_TEST(ops_go_on_while_an_operand_would_pass_for_padding) {
    start();
    run_op((launch){small, {blocks[0].block, small.block}, true, false}, 0);
    for (int i = 0; i < TRIAL; i++)
        run_op(naming(i % 8 ? small : blocks[i / 8 % 64 ? 0 : i / 512 % BLOCKS], NULL), 0);
    ck_assert(!paused && lib.reporting);
}

/* The op has missed the one inside it, whose view of the same block is wider. */
START_TEST(an_op_that_outlasts_a_pause_narrows_nothing) {
    start();
    sweep whole = on_host(4 * PAGE), view = part_of(whole, 0, 256);
    begin_op(&view);
    run_loop(TRIAL, NULL);
    ck_assert(paused);
    if (_i)
        ebb_on_ops_paused(note_pause, NULL);
    ck_assert_int_eq(paused, !_i);
    OK(ebb_move(whole.block, 0, EBB_CPU));
    run_use(naming(whole, NULL), 0);
    ebb_op_end();
}

/* The kernels that come back to them may be the ones with false pointers. */
START_TEST(a_trial_lasts_until_the_evicted_pages_have_been_used) {
    start();
    sweep rare[2 * BLOCKS];
    for (size_t i = 0; i < 2 * BLOCKS; i++)
        rare[i] = on_host(PAGE);
    run_loop(TRIAL, NULL);
    ck_assert(!paused);
    for (int i = 0; i < SCOPE_TRIAL_ROUNDS * 2 * BLOCKS; i++)
        run_op(naming(rare[i % (2 * BLOCKS)], NULL), 0);
    ck_assert(paused && lib.reporting);
}

START_TEST(a_pause_ends_for_a_new_trial) {
    start_paused();
    run_loop(SCOPE_PAUSE_RATIO * TRIAL, NULL);
    ck_assert(pauses == 2 && !stats_of(0).open_launches);
}

START_TEST(a_trace_resumes_them) {
    start_paused();
    OK(ebb_trace_start(NULL));
    run_loop(2 * TRIAL, NULL);
    ck_assert(!paused && pauses == 1);
    OK(ebb_trace_stop());
}

START_TEST(a_capture_resumes_them) {
    start_paused();
    OK(ebb_capture_begin(0));
    ck_assert(!paused);
    OK(ebb_capture_end(0));
}

START_TEST(a_declaration_resumes_them_and_holds_for_as_long_as_it_is_open) {
    start_paused();
    ebb_op_begin(&(ebb_op_desc){.struct_bytes = sizeof(ebb_op_desc),
                                .flags = EBB_OP_COMPLETE | EBB_OP_TABLES,
                                .operands = &(ebb_range){blocks[0].block, 0},
                                .operand_count = 1});
    for (int i = 0; i < 2; i++) {
        run_use((launch){.kernel = blocks[0]}, 0);
        run_loop(64, NULL);
    }
    ebb_op_end();
    ck_assert(pauses == 1 && !stats_of(0).open_launches);
}

START_TEST(a_collective_after_a_pause_may_launch_the_kernel_of_one_that_was_missed) {
    start_paused();
    run_op((launch){.kernel = small}, 0);
    ebb_op_begin(
        &(ebb_op_desc){.struct_bytes = sizeof(ebb_op_desc), .flags = EBB_OP_DEFERS | EBB_OP_FRAMEWORK});
    run_use((launch){.kernel = blocks[0]}, 0);
    ebb_op_end();
    ck_assert_uint_eq(stats_of(0).open_launches, 2);
}

/* One launch in `every` is on a weight. */
static void run_model(int launches, int every, bool trains) {
    for (int i = 0; i < launches; i++) {
        sweep *weight = &weights[(size_t)(i / every) % weight_count], kernel = i % every ? small : *weight;
        if ((kernel.writes = trains && i % every == 0))
            kernel.tag = weight->tag = packing_tag((uint64_t)i);
        run_op(naming(kernel, NULL), 0);
    }
}

static void pause_in_training(size_t weight_pages) {
    open_every = 0;
    job_start();
    ebb_on_ops_paused(note_pause, NULL);
    small = (sweep){written_block(512, 7), 512, 7, false};
    add_weights(weight_pages);
    run_model(TRIAL, 16, true);
    ck_assert(paused && lib.reporting);
}

START_TEST(allocations_that_near_the_disk_resume_them) {
    job_configure(true, 16, 48);
    job_configure_disk(256);
    pause_in_training(24);
    for (int i = 0; i < 50; i++)
        OK(ebb_alloc(0, TINY_PAGE, NULL, &(void *){0}));
    run_op((launch){.kernel = weights[0]}, 0);
    ck_assert(stats_of(0).bytes_to_disk && !stats_of(0).open_launches);
}

START_TEST(packing_starts_during_a_pause) {
    job_configure(true, 64, 256);
    pause_in_training(80);
    ck_assert_uint_eq(stats_of(0).bytes_packed, 0);
    run_model(TRIAL / 4, 1, false);
    ck_assert(paused && stats_of(0).bytes_packed);
}

void add_scope_tests(Suite *suite) {
    TCase *tests = add_lockstep_case(suite, "scopes");
    tcase_add_checked_fixture(tests, NULL, machine_stop);
    tcase_add_test(tests, pages_move_with_no_op_and_no_open_launch);
    tcase_add_loop_test(tests, a_launch_that_needs_its_op_is_open_and_resumes_them, 0, 2);
    tcase_add_test(tests, a_rare_need_is_met_by_ever_fewer_open_launches);
    tcase_add_test(tests, ops_go_on_while_they_narrow_words_to_views);
    tcase_add_test(tests, padding_fetches_nothing_while_they_are_paused);
    tcase_add_loop_test(tests, an_op_that_outlasts_a_pause_narrows_nothing, 0, 2);
    tcase_add_loop_test(tests, a_list_of_live_blocks_gets_no_frames_for_memory_that_was_freed_long_ago, 0, 2);
    tcase_add_loop_test(tests, a_late_write_outside_any_op_spares_older_blocks, 0, 2);
    tcase_add_test(tests, ops_go_on_while_an_operand_would_pass_for_padding);
    tcase_add_test(tests, a_trial_lasts_until_the_evicted_pages_have_been_used);
    tcase_add_test(tests, a_pause_ends_for_a_new_trial);
    tcase_add_test(tests, a_trace_resumes_them);
    tcase_add_test(tests, a_capture_resumes_them);
    tcase_add_test(tests, a_declaration_resumes_them_and_holds_for_as_long_as_it_is_open);
    tcase_add_test(tests, a_collective_after_a_pause_may_launch_the_kernel_of_one_that_was_missed);
    tcase_add_test(tests, allocations_that_near_the_disk_resume_them);
    tcase_add_test(tests, packing_starts_during_a_pause);
}
