/* Launches that wait on the card for pages which are still being fetched. */
#include "device/library.h"
#include "lifecycle/lifecycle.h"
#include "pager/pager.h"
#include "tests/machine.h"
#include "tests/spy.h"
#include "tests/suites.h"

enum { PAGES = 4, BLOCKS = 12 };

#define BLOCK (PAGES * PAGE)

static uint64_t followed_fills(void) {
    device_lock(lib.devices[0]);
    uint64_t count = pager_totals_of(lib.devices[0]->pager)->followed_fills;
    device_unlock(lib.devices[0]);
    return count;
}

/* A verdict for the kernel might leave its pages on the host, so each launch is of a new one. */
static ebb_use_desc new_kernel(void) {
    static uint64_t kernels;
    return (ebb_use_desc){
        .struct_bytes = sizeof(ebb_use_desc), .kernel = ++kernels, .flags = EBB_USE_COMPLETE};
}

static sweep evicted_block(void) {
    sweep kernel = {.block = written_block(BLOCK, 1), .bytes = BLOCK, .tag = 1};
    OK(ebb_move(kernel.block, 0, EBB_CPU));
    return kernel;
}

/* Such a kernel is not lopsided, so its pages are fetched. */
static void launch_on_both(ebb_use_desc desc, sweep first, sweep second) {
    desc.ranges = (ebb_range[]){{first.block, 0}, {second.block, 0}};
    desc.range_count = 2;
    ebb_use *use = NULL;
    OK(ebb_use_begin(&desc, &use));
    queue_sweep(first, desc.stream);
    queue_sweep(second, desc.stream);
    ebb_use_end(use);
}

static void start_slow_link(const char *check) {
    sim_options options = sim_defaults();
    options.timed = true;
    options.devices = 2;
    options.in_bytes_per_s = 1e9;
    machine_start(&options, "64MiB", "64MiB");
    OK(ebb_configure("check", check));
    OK(ebb_enable_moves());
}

START_TEST(a_launch_returns_before_its_pages_have_arrived) {
    start_slow_link("off");
    sweep first = evicted_block(), second = evicted_block();
    launch_on_both(new_kernel(), first, second);
    ck_assert_uint_lt(stats_of(0).bytes_to_device, BLOCK);
    ck_assert_uint_eq(stats_of(0).in_place_bytes, 0);
    ck_assert_uint_eq(followed_fills(), 2 * PAGES);
    launch_on_both(new_kernel(), first, second);
    ck_assert_uint_lt(stats_of(0).bytes_to_device, BLOCK);

    ebb_use_desc elsewhere = new_kernel();
    elsewhere.stream = new_stream();
    launch_on_both(elsewhere, first, second);
    ck_assert_uint_eq(stats_of(0).bytes_to_device, 2 * BLOCK);
    ck_assert_uint_eq(followed_fills(), 2 * PAGES);
    delete_stream(elsewhere.stream);
}

static drv_stream summing;
static drv_event after_sums[2 * PAGES];
static size_t sums, waits;

static drv_status noted_sum(drv_digest *digest, drv_address address, size_t bytes, drv_stream stream) {
    summing = stream;
    return drv->digest_enqueue(digest, address, bytes, stream);
}

static drv_status noted_record(drv_event event, drv_stream stream) {
    if (summing && stream == summing)
        after_sums[sums++ % (2 * PAGES)] = event;
    return drv->event_record(event, stream);
}

static drv_status checked_wait(drv_stream stream, drv_event event) {
    if (!stream)
        waits += memmem(after_sums, sizeof after_sums, (void *)&event, sizeof event) != NULL;
    return drv->stream_wait_event(stream, event);
}

/* A checksum that saw the kernel's writes would pass a stale copy off as clean. */
START_TEST(a_launch_waits_for_the_checksums_too) {
    start_slow_link("off");
    sweep first = evicted_block(), second = evicted_block();
    install_spy();
    spy.digest_enqueue = noted_sum;
    spy.event_record = noted_record;
    spy.stream_wait_event = checked_wait;
    launch_on_both(new_kernel(), first, second);
    ck_assert_uint_eq(waits, 2 * PAGES);
}

enum { OPEN, NO_KERNEL, MAY_BLOCK, BEHIND_A_WAIT, BESIDE_A_STREAM, CHECKED, REASONS };

START_TEST(a_launch_waits_on_the_host_where_that_is_safer) {
    start_slow_link(_i == CHECKED ? "on" : "off");
    sweep first = evicted_block(), second = evicted_block();
    ebb_use_desc desc = new_kernel(), earlier = new_kernel();
    desc.flags = _i == OPEN ? 0 : desc.flags | (_i == MAY_BLOCK ? EBB_USE_MAY_BLOCK : 0);
    desc.kernel = _i == NO_KERNEL ? 0 : desc.kernel;
    earlier.stream = _i == BESIDE_A_STREAM ? new_stream() : NULL;
    earlier.flags |= _i == BEHIND_A_WAIT ? EBB_USE_MAY_BLOCK : 0;
    ebb_use *use = NULL;
    OK(ebb_use_begin(&earlier, &use));
    if (_i != CHECKED)
        DRV_CALL(sim_launch(earlier.stream, NULL, 0, 100 * MILLISECOND, 1, NULL, NULL));
    ebb_use_end(use);
    launch_on_both(desc, first, second);
    ck_assert_uint_eq(stats_of(0).bytes_to_device, 2 * BLOCK);
    ck_assert_uint_eq(followed_fills(), 0);
    if (earlier.stream)
        delete_stream(earlier.stream);
}

START_TEST(a_peer_gets_access_to_pages_that_are_being_filled) {
    start_slow_link("off");
    sweep first = evicted_block(), second = evicted_block();
    launch_on_both(new_kernel(), first, second);
    ck_assert_uint_lt(stats_of(0).bytes_to_device, BLOCK);
    OK(ebb_enable_peer_access(0, 1));
    sim_set_device(1);
    OK(check_block(second.block, BLOCK, second.tag, NULL));
    sim_set_device(0);
}

static uint64_t gate_opens_ns;

/* The later copies wait for the first. */
static drv_status copy_behind_a_gate(drv_address to, drv_address from, size_t bytes, drv_stream on) {
    spy.copy = drv->copy;
    DRV_CALL(sim_launch(on, NULL, 0, excess(gate_opens_ns, drv->now_ns()), 1, NULL, NULL));
    return drv->copy(to, from, bytes, on);
}

static void hold_up_copies(uint64_t ns) {
    gate_opens_ns = drv->now_ns() + ns;
    install_spy();
    spy.copy = copy_behind_a_gate;
}

START_TEST(a_fill_that_is_stuck_lets_other_moves_be_abandoned) {
    start_slow_link("off");
    sweep first = evicted_block(), second = evicted_block();
    hold_up_copies(10 * SECOND);
    launch_on_both(new_kernel(), first, first);
    ck_assert_uint_eq(followed_fills(), PAGES);
    ebb_use_desc desc = new_kernel();
    desc.kernel = 0;
    launch_on_both(desc, second, second);
    ck_assert_uint_lt(drv->now_ns(), gate_opens_ns - 8 * SECOND);
}

START_TEST(a_fill_that_is_seen_to_be_stuck_is_not_followed) {
    start_slow_link("off");
    sweep first = evicted_block();
    hold_up_copies(10 * SECOND);
    OK(ebb_prefetch(first.block, 0, EBB_CUDA));
    for (int i = 0; i < 2; i++) {
        drv->swap_clock(drv->now_ns() + SECOND / 2);
        stats_of(0);
    }
    launch_on_both(new_kernel(), first, first);
    ck_assert_uint_eq(followed_fills(), 0);
    ck_assert_uint_lt(drv->now_ns(), gate_opens_ns - 7 * SECOND);
}

/* Such a use holds nothing, and would read what the frames held before. */
START_TEST(a_use_at_exit_waits_for_the_fills_or_fails) {
    start_slow_link("off");
    sweep first = evicted_block();
    hold_up_copies(_i ? 100 * SECOND : 5 * SECOND);
    launch_on_both(new_kernel(), first, first);
    ebb_use_desc desc = new_kernel();
    desc.stream = new_stream();
    devices_quit(2 * SECOND);
    lib.exiting = true;
    ebb_use *use = NULL;
    ebb_status status = ebb_use_begin(&desc, &use);
    ck_assert_int_eq(status, _i ? EBB_ERROR_INVALID_STATE : EBB_OK);
    ck_assert_int_eq(drv->now_ns() >= gate_opens_ns, !_i);
    lib.exiting = false;
    delete_stream(desc.stream);
}

/* Streams advance in random order, so a kernel that did not wait for a fill would show. */
START_TEST(kernels_that_follow_fills_see_and_keep_every_byte) {
    static const char *const failing[] = {NULL, "stream_wait_event", "map", "set_access", "event_record"};
    sim_options options = sim_defaults();
    options.seed = (uint64_t)_i;
    machine_start(&options, "48MiB", "128MiB");
    OK(ebb_enable_moves());
    sweep blocks[BLOCKS];
    for (uint64_t i = 0; i < BLOCKS; i++)
        blocks[i] = (sweep){.block = written_block(BLOCK, i), .bytes = BLOCK, .tag = i};
    for (uint64_t step = 0; step < 8 * BLOCKS || followed_fills() < BLOCKS; step++) {
        ck_assert_uint_lt(step, 1000 * BLOCKS);
        sweep *read = &blocks[step * 5 % BLOCKS], *other = &blocks[(step * 5 + 1) % BLOCKS];
        if (failing[_i % 5] && step % 2)
            sim_fail_call(failing[_i % 5], 1 + step % 7, DRV_FAILED);
        launch_on_both(new_kernel(), *read, *other);
        if (step % 7 < 3) {
            read->tag += BLOCKS;
            launch_on_both(new_kernel(), (sweep){read->block, BLOCK, read->tag, true}, *other);
        }
    }
    sim_fail_call(NULL, 0, DRV_OK);
}

void add_fill_tests(Suite *suite) {
    TCase *tests = add_case(suite, "fills");
    tcase_add_checked_fixture(tests, NULL, machine_stop);
    tcase_add_test(tests, a_launch_returns_before_its_pages_have_arrived);
    tcase_add_test(tests, a_launch_waits_for_the_checksums_too);
    tcase_add_loop_test(tests, a_launch_waits_on_the_host_where_that_is_safer, 0, REASONS);
    tcase_add_test(tests, a_peer_gets_access_to_pages_that_are_being_filled);
    tcase_add_test(tests, a_fill_that_is_stuck_lets_other_moves_be_abandoned);
    tcase_add_test(tests, a_fill_that_is_seen_to_be_stuck_is_not_followed);
    tcase_add_loop_test(tests, a_use_at_exit_waits_for_the_fills_or_fails, 0, 2);
    tcase_add_loop_test(tests, kernels_that_follow_fills_see_and_keep_every_byte, 0, 5);
}
