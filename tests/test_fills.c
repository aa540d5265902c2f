/* Launches that wait on the card for pages which are still being fetched. */
#include "device/library.h"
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
    tcase_add_loop_test(tests, kernels_that_follow_fills_see_and_keep_every_byte, 0, 5);
}
