/* The watch with the takeover on, between a program and the simulator. */
#include "ebbtide/trace.h"
#include "tests/stderr.h"
#include "tests/takeover/fake_driver.h"
#include "tests/takeover/fake_graphs.h"
#include "watch/takeover.h"

#include <pthread.h>

enum { QUEUED_CHECKS = 50 };

static void start(int seed, const char *budget, const char *takeover) {
    sim_options options = sim_defaults();
    options.seed = (uint64_t)seed;
    options.devices = 2;
    machine_start(&options, budget, "128MiB");
    OK(ebb_configure("takeover", takeover));
    OK(ebb_configure("closed_kernels", CLOSED_KERNEL_NAME));
}

/* The kernel's one parameter need not be the block that it touches. */
static void launch(sweep kernel, void *parameter, ebb_stream stream) {
    static _Thread_local sweep handle;
    handle = kernel;
    CUDA(cuLaunchKernel(&handle, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&parameter}, NULL));
}

static void launch_known(sweep kernel, ebb_stream stream) {
    known_kernel = kernel;
    CUDA(cuLaunchKernel(&known_kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&kernel.block}, NULL));
}

static void write_on(ebb_stream stream, void *block, uint64_t tag) {
    launch((sweep){block, PAGE, tag, true}, block, stream);
}

static void check_on(ebb_stream stream, void *block, uint64_t tag) {
    for (int i = 0; i < QUEUED_CHECKS; i++)
        launch((sweep){block, PAGE, tag, false}, block, stream);
}

static void *plain(size_t bytes) {
    void *block = NULL;
    CUDA(cuMemAlloc_v2(&block, bytes));
    return block;
}

static void *ordered(size_t bytes, ebb_stream stream) {
    void *block = NULL;
    CUDA(cuMemAllocAsync(&block, bytes, stream));
    return block;
}

static void discard_capture(ebb_stream stream) {
    void *graph = NULL;
    CUDA(cuStreamEndCapture(stream, &graph));
    CUDA(cuGraphDestroy(graph));
}

static uint64_t live_blocks(void) {
    return stats_of(0).blocks[EBB_SIZES_ALL].current;
}

static uint64_t attribute_of(void *pointer, int attribute) {
    uint64_t answer = 0;
    CUDA(cuPointerGetAttribute(&answer, attribute, pointer));
    return answer;
}

static uint64_t pool_attribute(void *pool, int attribute) {
    uint64_t answer = 0;
    CUDA(cuMemPoolGetAttribute(pool, attribute, &answer));
    return answer;
}

enum { BLOCKS = 12, STREAMS = 3 };

/* Allocates, writes, checks and frees at random. So many of eight kernels are known ones. */
static void churn(sweep *blocks, size_t count, const ebb_stream *streams, unsigned random, int known) {
    for (uint64_t step = 400 * (uint64_t)random, end = step + 400; step < end; step++) {
        size_t index = (size_t)rand_r(&random) % count;
        sweep *b = &blocks[index];
        ebb_stream stream = streams[index % STREAMS];
        if (b->block && rand_r(&random) % 8 == 0) {
            CUDA(rand_r(&random) % 2 && index % 2 ? cuMemFree_v2(b->block)
                                                  : cuMemFreeAsync(b->block, stream));
            b->block = NULL;
            continue;
        }
        b->writes = !b->block || rand_r(&random) % 4 == 0;
        b->tag = b->writes ? step : b->tag;
        if (!b->block) {
            b->bytes = PAGE / 2 + (size_t)rand_r(&random) % PAGE;
            b->block = index % 2 ? plain(b->bytes) : ordered(b->bytes, stream);
        }
        if (rand_r(&random) % 8 < known)
            launch_known(*b, stream);
        else
            launch(*b, blocks[(size_t)rand_r(&random) % count].block, stream);
    }
}

START_TEST(kernels_that_hide_their_pointers_are_right_while_pages_move) {
    start(_i, "12MiB", "on");
    ebb_stream streams[STREAMS] = {NULL, new_stream(), new_stream()};
    churn((sweep[BLOCKS]){0}, BLOCKS, streams, (unsigned)_i, 3 * (_i % 3));
    ck_assert_uint_gt(stats_of(0).bytes_to_device, 10 * PAGE);
    ck_assert_int_eq(fake.allocations + fake.frees, 0);
}

static atomic_int working;

/* An odd seed has a context of its own. */
static void *work(void *seed) {
    void *context = NULL;
    sim_set_device(0);
    if (*(unsigned *)seed % 2)
        CUDA(cuCtxCreate_v2(&context, 0, 0));
    working++;
    ebb_stream streams[STREAMS];
    for (int i = 0; i < STREAMS; i++)
        streams[i] = new_stream();
    churn((sweep[BLOCKS]){0}, BLOCKS / 2, streams, *(unsigned *)seed, 4);
    for (int i = 0; i < STREAMS; i++)
        CUDA(cuStreamDestroy_v2(streams[i]));
    working--;
    return context;
}

static void finish(pthread_t thread) {
    void *context = NULL;
    ck_assert_int_eq(pthread_join(thread, &context), 0);
    if (context)
        CUDA(cuCtxDestroy_v2(context));
}

START_TEST(threads_and_contexts_share_the_budget) {
    enum { THREADS = 4 };
    start(_i, _i % 4 ? "24MiB" : "128MiB", "on");
    pthread_t threads[THREADS];
    unsigned seeds[THREADS];
    for (int i = 0; i < THREADS; i++) {
        seeds[i] = (unsigned)(THREADS * _i + i);
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, &seeds[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        finish(threads[i]);
    ck_assert_int_eq(stats_of(0).bytes_to_host > 0, _i % 4 != 0);
}

/* The pager's streams are in the primary context, whichever one the program works in. */
START_TEST(a_last_release_leaves_the_pager_to_other_contexts) {
    start(_i, "8MiB", "on");
    fake.keeps_primary = true;
    void *context = NULL, *own = NULL;
    CUDA(cuCtxCreate_v2(&own, 0, 0));
    pthread_t thread;
    unsigned seed = 2 * (unsigned)_i + 1;
    ck_assert_int_eq(pthread_create(&thread, NULL, work, &seed), 0);
    while (!takeover_began)
        sched_yield();
    do {
        CUDA(cuDevicePrimaryCtxRetain(&context, 0));
        CUDA(cuDevicePrimaryCtxRelease_v2(0));
        sched_yield();
    } while (working);
    finish(thread);
    CUDA(cuCtxDestroy_v2(own));
    ck_assert_uint_eq(sim_count().primary_releases, 0);
    CUDA(cuDevicePrimaryCtxRetain(&context, 0));
    CUDA(cuDevicePrimaryCtxRelease_v2(0));
    ck_assert_uint_eq(sim_count().primary_releases, 1);
}

START_TEST(only_a_known_kernel_runs_beside_unmapped_pages) {
    start(0, "8MiB", "on");
    OK(ebb_configure("check", "on"));
    OK(ebb_configure("prefetch", "off")); /* or the first block would be on its way in at the end */
    sweep blocks[6];
    for (uint64_t i = 0; i < 600; i++) {
        sweep *b = &blocks[i % 6];
        *b = (sweep){i < 6 ? plain(PAGE) : b->block, PAGE, i, true};
        launch_known(*b, NULL);
        if (!i) /* this waits until the pager runs */
            OK(ebb_move(b->block, 0, EBB_CPU));
    }
    if (_i)
        launch(blocks[5], blocks[5].block, NULL);
    machine_settle();
    drv_location location;
    ck_assert_int_eq(sim_location(blocks[0].block, &location), _i);
}

START_TEST(a_plain_free_waits_for_every_stream) {
    start(_i, "64MiB", "on");
    ebb_stream first = new_stream(), second = new_stream();
    void *block = plain(PAGE);
    write_on(first, block, 1);
    check_on(first, block, 1);
    CUDA(cuMemFree_v2(block));
    ck_assert_ptr_eq(plain(PAGE), block);
    write_on(second, block, 2);
}

START_TEST(an_ordered_free_gives_the_memory_only_to_work_behind_it) {
    start(_i, "64MiB", "on");
    ebb_stream own = new_stream(), other = new_stream();
    void *block = ordered(PAGE, own);
    write_on(own, block, 1);
    check_on(own, block, 1);
    CUDA(cuMemFreeAsync(block, own));
    write_on(other, plain(PAGE), 2);
    write_on(other, ordered(PAGE, other), 3);
    ck_assert_ptr_eq(ordered(PAGE, own), block);
    machine_settle();
    write_on(other, block, 4);
    check_on(other, block, 4);
    CUDA(cuMemFreeAsync(block, other));
    write_on(own, ordered(PAGE, own), 5);
}

START_TEST(plain_memory_is_zero_although_its_frames_have_served_others) {
    start(_i, "8MiB", "on");
    for (uint64_t i = 0; i < 12; i++) {
        const char *block = plain(PAGE + 100);
        ebb_use *use = NULL;
        OK(ebb_use_begin(&(ebb_use_desc){.struct_bytes = sizeof(ebb_use_desc),
                                         .flags = EBB_USE_QUERY | EBB_USE_EVERYTHING},
                         &use));
        ck_assert(!block[0] && !memcmp(block, block + 1, PAGE + 99));
        ebb_use_end(use);
        write_on(NULL, (void *)block, i);
        if (i % 3 == 0)
            CUDA(cuMemFree_v2((void *)block));
    }
}

/* CuPy's hook frees on the stream that it allocated on. In the second run, a new stream has the handle. */
START_TEST(a_block_may_be_freed_on_its_stream_after_that_was_destroyed) {
    start(0, "64MiB", "on");
    ebb_stream stream = NULL;
    CUDA(cuStreamCreate(&stream, 0));
    void *block = ordered(PAGE, stream);
    write_on(stream, block, 1);
    check_on(stream, block, 1);
    CUDA(cuStreamDestroy_v2(stream));
    if (_i)
        CUDA(cuStreamCreate(&stream, 0));
    CUDA(cuMemFreeAsync(block, stream));
    write_on(NULL, ordered(PAGE, NULL), 2);
    ck_assert_uint_eq(live_blocks(), 1);
    OK(ebb_trim(0));
    ck_assert_uint_eq(stats_of(0).device_frame_bytes.current, PAGE);
}

START_TEST(a_launch_that_ebbtide_refuses_costs_the_job_no_frames) {
    start(0, "16MiB", "on");
    OK(ebb_configure("host_budget", "24MiB"));
    OK(ebb_configure("disk_budget", "128MiB"));
    OK(ebb_configure("disk_dir", TEST_DISK_DIR));
    catch_stderr();
    sweep kernel = {.bytes = PAGE, .writes = true};
    while (++kernel.tag < 32) {
        kernel.block = ordered(PAGE, NULL);
        launch_known(kernel, NULL);
        CUDA(cuCtxSynchronize());
    }
    GIVES(cuLaunchKernel(&kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&kernel.block}, NULL),
          ABI_OUT_OF_MEMORY);
    SAID("was not run");
    ck_assert_ptr_null(strstr(strstr(caught_stderr(), "was not run") + 1, "was not run"));
    ck_assert_uint_eq(stats_of(0).device_frame_bytes.current, 16 * MIB);
}

START_TEST(wrong_calls_get_the_errors_of_the_driver) {
    start(0, "8MiB", "on");
    catch_stderr();
    char *block = plain(1000);
    void *none = NULL;
    GIVES(cuMemAlloc_v2(&none, 0), ABI_INVALID_VALUE);
    GIVES(cuMemAlloc_v2(NULL, 1), ABI_INVALID_VALUE);
    GIVES(cuMemAlloc_v2(&none, GIB), ABI_OUT_OF_MEMORY);
    GIVES(cuMemAllocAsync(&none, SIZE_MAX, NULL), ABI_OUT_OF_MEMORY);
    SAID("Tried to allocate 1.00 GiB");
    ck_assert_uint_eq(pool_attribute(DEFAULT_POOL, ABI_POOL_USED), 0);
    ck_assert_uint_eq(pool_attribute(DEFAULT_POOL, ABI_POOL_USED_HIGH), 0);
    ck_assert_uint_eq(pool_attribute(DEFAULT_POOL, ABI_POOL_RESERVED), 0);
    CUDA(cuMemsetD8Async(block + 1, 0, 999, NULL));
    GIVES(cuMemsetD8Async(block + 1, 0, 1000, NULL), ABI_INVALID_VALUE);
    GIVES(cuMemFree_v2(block + 512), ABI_INVALID_VALUE);
    CUDA(cuMemFree_v2(NULL));
    CUDA(cuMemFree_v2(block));
    GIVES(cuMemFree_v2(block), ABI_INVALID_VALUE);
    GIVES(cuMemFreeAsync(block, NULL), ABI_INVALID_VALUE);
    GIVES(cuPointerGetAttribute(&none, ABI_POINTER_MEMORY_TYPE, block), ABI_INVALID_VALUE);
    ck_assert_ptr_null(none);
}

START_TEST(queries_describe_the_allocation_and_not_its_pages) {
    start(0, "4MiB", "on");
    char *block = plain(5 * PAGE + 1), *pooled = ordered(7, NULL);
    ck_assert_uint_gt(host_bytes_of(block + 4 * PAGE, PAGE), 0);
    char *inside = block + 4 * PAGE + 5;
    void *first = NULL;
    size_t bytes = 0;
    CUDA(cuMemGetAddressRange_v2(&first, &bytes, inside));
    ck_assert(first == block && bytes == 5 * PAGE + 1);
    ck_assert_uint_eq(attribute_of(inside, ABI_POINTER_MEMORY_TYPE), ABI_MEMORY_DEVICE);
    ck_assert_uint_eq(attribute_of(inside, ABI_POINTER_RANGE_START), (uintptr_t)block);
    ck_assert_uint_eq(attribute_of(inside, ABI_POINTER_RANGE_SIZE), bytes);
    ck_assert_uint_eq(attribute_of(inside, ABI_POINTER_CONTEXT), (uintptr_t)PRIMARY);
    ck_assert_uint_eq(attribute_of(pooled, ABI_POINTER_POOL), (uintptr_t)DEFAULT_POOL);
    ck_assert(attribute_of(inside, ABI_POINTER_IPC_CAPABLE) &&
              !attribute_of(pooled, ABI_POINTER_IPC_CAPABLE));
    ck_assert_uint_eq(attribute_of(inside, ABI_POINTER_BUFFER_ID),
                      attribute_of(block, ABI_POINTER_BUFFER_ID));
    ck_assert_uint_ne(attribute_of(inside, ABI_POINTER_BUFFER_ID),
                      attribute_of(pooled, ABI_POINTER_BUFFER_ID));
    CUDA(cuPointerSetAttribute(&(int){1}, ABI_POINTER_SYNC_MEMOPS, block));
    ck_assert(fake.syncs_copies && attribute_of(inside, ABI_POINTER_SYNC_MEMOPS));
}

START_TEST(rows_are_aligned_and_freed_memory_counts_as_free) {
    start(0, "64MiB", "on");
    void *block = NULL;
    size_t pitch = 0, bytes = 0;
    GIVES(cuMemAllocPitch_v2(&block, &pitch, 513, 4096, 3), ABI_INVALID_VALUE);
    GIVES(cuMemAllocPitch_v2(&block, &pitch, SIZE_MAX / 2, 4096, 4), ABI_INVALID_VALUE);
    CUDA(cuMemAllocPitch_v2(&block, &pitch, 513, 4096, 4));
    ck_assert(pitch == 1024 && attribute_of(block, ABI_POINTER_RANGE_SIZE) == 2 * PAGE);
    CUDA(cuMemFree_v2(block));
    CUDA(cuMemGetInfo_v2(&bytes, NULL));
    ck_assert_uint_eq(bytes, 64 * MIB);
}

static size_t free_bytes(void) {
    size_t bytes = 0, total_bytes = 0;
    CUDA(cuMemGetInfo_v2(&bytes, &total_bytes));
    return bytes;
}

START_TEST(a_program_that_sizes_itself_keeps_to_the_budget) {
    start(0, "16MiB", "on");
    size_t bytes = 0, total_bytes = 0;
    CUDA(cuMemGetInfo_v2(&bytes, &total_bytes));
    ck_assert(bytes == 16 * MIB && total_bytes == bytes);
    write_on(NULL, plain(bytes), 1);
    ck_assert_uint_eq(stats_of(0).host_frame_bytes.peak, 0);
    while ((bytes = free_bytes()))
        write_on(NULL, plain(bytes), 2);
    ck_assert_uint_le(stats_of(0).live_bytes[EBB_SIZES_ALL].current, 20 * MIB);
}

START_TEST(a_program_that_checks_before_each_allocation_still_pages) {
    start(0, "16MiB", "on");
    size_t bytes = (size_t)(_i + 1) * PAGE, count = 64 * MIB / bytes;
    void *blocks[32];
    for (size_t i = 0; i < count; i++) {
        ck_assert_uint_ge(free_bytes(), bytes);
        write_on(NULL, blocks[i] = plain(bytes), i);
    }
    for (size_t i = 0; i < count; i++)
        check_on(NULL, blocks[i], i);
    size_t pytorchs_bytes = 0;
    OK(ebb_memory_info(0, &pytorchs_bytes, &bytes));
    ck_assert_uint_eq(free_bytes(), pytorchs_bytes);
}

START_TEST(a_program_that_checks_for_all_at_once_may_count_the_host) {
    start(0, "16MiB", "on");
    OK(ebb_configure("count_host", "on"));
    ck_assert_uint_eq(free_bytes(), (16 + 128) * MIB);
    write_on(NULL, plain(64 * MIB), 1);
}

START_TEST(pools_count_limit_and_trim) {
    start(0, "64MiB", "on");
    abi_pool wanted = {{ABI_ALLOCATION_PINNED, 0, ABI_LOCATION_DEVICE, 0}, .most_bytes = 32 * MIB};
    void *pool = NULL, *large = NULL, *small = NULL, *more = NULL;
    CUDA(cuMemPoolCreate(&pool, &wanted));
    CUDA(cuMemAllocFromPoolAsync(&large, 30 * MIB, pool, NULL));
    GIVES(cuMemAllocFromPoolAsync(&more, 3 * MIB, pool, NULL), ABI_OUT_OF_MEMORY);
    fake.current_pool = pool;
    small = ordered(100, NULL);
    CUDA(cuMemFreeAsync(large, NULL));
    ck_assert_uint_eq(pool_attribute(pool, ABI_POOL_USED), 100);
    ck_assert_uint_eq(pool_attribute(pool, ABI_POOL_USED_HIGH), 30 * MIB + 100);
    ck_assert_uint_eq(pool_attribute(pool, ABI_POOL_RESERVED), 32 * MIB);
    CUDA(cuMemPoolSetAttribute(pool, ABI_POOL_USED_HIGH, &(uint64_t){0}));
    CUDA(cuMemPoolTrimTo(pool, 0));
    ck_assert_uint_eq(pool_attribute(pool, ABI_POOL_USED_HIGH), 100);
    ck_assert_uint_eq(pool_attribute(pool, ABI_POOL_RESERVED), 32 * MIB);
    ck_assert_uint_le(sim_count().device_bytes[0], PAGE);
    CUDA(cuMemPoolDestroy(pool));
    CUDA(cuMemPoolCreate(&pool, &wanted));
    CUDA(cuMemFreeAsync(small, NULL));
    ck_assert_uint_eq(pool_attribute(pool, ABI_POOL_USED), 0);

    wanted.kind.handle_types = 1;
    CUDA(cuMemPoolCreate(&pool, &wanted));
    CUDA(cuMemAllocFromPoolAsync(&more, 100, pool, NULL));
    ck_assert_ptr_eq(more, DRIVERS_OWN);
}

static uint64_t reserved_mib(void) {
    return pool_attribute(DEFAULT_POOL, ABI_POOL_RESERVED) / MIB;
}

static void set_threshold(uint64_t bytes) {
    CUDA(cuMemPoolSetAttribute(DEFAULT_POOL, ABI_POOL_RELEASE_THRESHOLD, &bytes));
}

static void synchronize(int kind) {
    CUDA(kind == 0 ? cuStreamSynchronize(NULL) : kind == 1 ? cuEventSynchronize(NULL) : cuCtxSynchronize());
}

START_TEST(a_pool_reserves_in_steps_until_it_is_trimmed) {
    start(0, "128MiB", "on");
    void *first = ordered(1024, NULL);
    ck_assert_uint_eq(pool_attribute(DEFAULT_POOL, ABI_POOL_RESERVED), 32 * MIB);
    void *second = ordered(2048, NULL);
    ck_assert_uint_eq(pool_attribute(DEFAULT_POOL, ABI_POOL_RESERVED), 32 * MIB);
    ck_assert_uint_eq(pool_attribute(DEFAULT_POOL, ABI_POOL_USED), 3072);
    CUDA(cuMemFreeAsync(ordered(64 * MIB, NULL), NULL));
    CUDA(cuMemFreeAsync(second, NULL));
    ck_assert_uint_eq(pool_attribute(DEFAULT_POOL, ABI_POOL_USED), 1024);
    CUDA(cuMemPoolTrimTo(DEFAULT_POOL, SIZE_MAX));
    ck_assert_uint_eq(reserved_mib(), 96);
    ck_assert_uint_ge(sim_count().device_bytes[0], 64 * MIB);
    CUDA(cuMemPoolTrimTo(DEFAULT_POOL, 33 * MIB));
    ck_assert_uint_eq(reserved_mib(), 64);
    CUDA(cuMemPoolTrimTo(DEFAULT_POOL, 0));
    ck_assert_uint_eq(reserved_mib(), 32);
    CUDA(cuMemFreeAsync(first, NULL));
    CUDA(cuMemPoolTrimTo(DEFAULT_POOL, 0));
    ck_assert_uint_eq(pool_attribute(DEFAULT_POOL, ABI_POOL_RESERVED), 0);
    ck_assert_uint_eq(pool_attribute(DEFAULT_POOL, ABI_POOL_RESERVED_HIGH), 96 * MIB);
    ck_assert_uint_eq(sim_count().device_bytes[0], 0);
}

START_TEST(a_synchronization_releases_what_is_over_the_threshold) {
    start(0, "128MiB", "on");
    set_threshold(UINT64_MAX);
    void *small = ordered(1, NULL);
    CUDA(cuMemFreeAsync(ordered(64 * MIB, NULL), NULL));
    synchronize(_i);
    set_threshold(64 * MIB);
    ck_assert_uint_eq(reserved_mib(), 96);
    synchronize(_i);
    ck_assert_uint_eq(reserved_mib(), 64);
    set_threshold(0);
    synchronize(_i);
    CUDA(cuMemFreeAsync(small, NULL));
    ck_assert_uint_eq(reserved_mib(), 32);
    synchronize(_i);
    ck_assert_uint_eq(reserved_mib(), 0);
    ck_assert_uint_ge(sim_count().device_bytes[0], 64 * MIB);
    CUDA(cuMemPoolTrimTo(DEFAULT_POOL, 0));
    ck_assert_uint_eq(sim_count().device_bytes[0], 0);
}

START_TEST(a_peer_of_a_pool_reaches_its_blocks) {
    start(0, "64MiB", "on");
    void *block = _i ? ordered(PAGE, NULL) : NULL;
    if (block)
        ebb_watch_stand_back();
    CUDA(cuMemPoolSetAccess(DEFAULT_POOL, &(abi_access){ABI_LOCATION_DEVICE, 1, 3}, 1));
    block = block ? block : ordered(PAGE, NULL);
    sim_set_device(1);
    write_on(NULL, block, 1);
    OK(ebb_move(block, 0, EBB_CPU));
    ck_assert_uint_eq(host_bytes_of(block, PAGE), PAGE);
    check_on(NULL, block, 1);
}

START_TEST(a_capture_survives_allocations_and_frees) {
    start(_i, _i % 2 ? "4MiB" : "64MiB", "on");
    ebb_stream captured = new_stream(), other = new_stream();
    void *before = plain(PAGE), *pooled = ordered(PAGE, other);
    write_on(other, before, 1);
    check_on(other, before, 1);
    CUDA(cuStreamBeginCapture_v2(captured, 0));
    ck_assert_ptr_eq(ordered(PAGE, captured), DRIVERS_OWN);
    CUDA(cuMemFreeAsync(DRIVERS_OWN, captured));
    CUDA(cuMemFreeAsync(pooled, captured));
    CUDA(cuMemFree_v2(before));
    void *during = plain(PAGE);
    ck_assert_ptr_ne(during, before);
    write_on(NULL, during, 2);
    discard_capture(captured);
    check_on(NULL, during, 2);
}

/* As after an error in the midst of a capture. */
START_TEST(a_capture_ends_with_its_stream_or_its_context) {
    start(0, "8MiB", "on");
    void *context = NULL;
    CUDA(_i == 1 ? cuCtxCreate_v2(&context, 0, 0) : cuDevicePrimaryCtxRetain(&context, 0));
    ebb_stream captured = _i ? NULL : new_stream();
    if (_i)
        CUDA(cuStreamCreate(&captured, 0));
    CUDA(cuMemFreeAsync(ordered(PAGE, captured), captured));
    CUDA(cuStreamBeginCapture_v2(captured, 0));
    CUDA(_i == 0   ? cuStreamDestroy_v2(captured)
         : _i == 1 ? cuCtxDestroy_v2(context)
                   : cuDevicePrimaryCtxReset_v2(0));
    for (int i = 0; i < 100; i++) /* more than both budgets, unless frees take effect */
        CUDA(cuMemFree_v2(plain(PAGE)));
    OK(ebb_move(plain(PAGE), 0, EBB_CPU));
}

START_TEST(a_stream_that_joined_a_capture_may_be_destroyed_before_its_end) {
    start(_i, "8MiB", "on");
    ebb_stream captured = new_stream(), joined = new_stream();
    void *block = ordered(PAGE, joined);
    write_on(joined, block, 1);
    OK(ebb_move(block, 0, EBB_CPU));
    size_t streams = sim_count().streams;
    CUDA(cuStreamBeginCapture_v2(captured, 0));
    sim_capture_begin(fake.joined = joined);
    CUDA(cuStreamDestroy_v2(joined));
    ck_assert_uint_eq(sim_count().streams, streams); /* Ebbtide may still record an event on it */
    discard_capture(captured);
    ck_assert_uint_eq(sim_count().streams, streams - 1);
    check_on(NULL, block, 1);
    CUDA(cuMemFree_v2(plain(PAGE)));
    OK(ebb_move(block, 0, EBB_CUDA));
    CUDA(cuMemFree_v2(block));
    OK(ebb_trim(0));
}

START_TEST(plain_blocks_end_with_their_context) {
    start(_i, "4MiB", "on");
    void *lasting = plain(PAGE);
    write_on(NULL, lasting, 1);
    drv_context context = sim_context_create(0);
    sim_set_context(context);
    void *pooled = ordered(PAGE, NULL), *doomed = plain(PAGE);
    write_on(NULL, pooled, 2);
    write_on(NULL, doomed, 3);
    GIVES(cuCtxDestroy_v2(PRIMARY), ABI_INVALID_CONTEXT);
    CUDA(cuCtxDestroy_v2(context));
    ck_assert_uint_eq(live_blocks(), 2);
    GIVES(cuMemFree_v2(doomed), ABI_INVALID_VALUE);
    check_on(NULL, lasting, 1);
    check_on(NULL, pooled, 2);
    CUDA(cuMemFree_v2(lasting));
}

START_TEST(a_program_pages_again_after_a_reset) {
    start(_i, "8MiB", "on");
    void *context = NULL, *blocks[8];
    CUDA(cuDevicePrimaryCtxRetain(&context, 0));
    void *pooled = ordered(PAGE, NULL);
    write_on(NULL, pooled, 100);
    for (int round = 0; round < 3; round++) {
        for (uint64_t i = 0; i < 8; i++)
            write_on(NULL, blocks[i] = plain(PAGE), i);
        OK(ebb_move(blocks[7], 0, EBB_CPU));
        OK(ebb_move(blocks[7], 0, EBB_CUDA));
        for (uint64_t i = 0; i < 8; i++)
            check_on(NULL, blocks[i], i);
        CUDA(_i % 2 ? cuDevicePrimaryCtxReset_v2(0) : cuDevicePrimaryCtxRelease_v2(0));
        ck_assert_uint_le(sim_count().device_bytes[0], PAGE);
        ck_assert_uint_eq(live_blocks(), 1);
        CUDA(cuDevicePrimaryCtxRetain(&context, 0));
        check_on(NULL, pooled, 100);
    }
}

START_TEST(a_release_that_ends_nothing_frees_nothing) {
    start(0, "8MiB", "on");
    void *context = NULL, *block = plain(PAGE);
    write_on(NULL, block, 1);
    fake.unseen_retains = 1;
    CUDA(cuDevicePrimaryCtxRetain(&context, 0));
    ebb_stream captured = _i ? new_stream() : NULL;
    if (captured)
        CUDA(cuStreamBeginCapture_v2(captured, 0));
    CUDA(cuDevicePrimaryCtxRelease_v2(0));
    ck_assert_uint_eq(sim_count().primary_releases, !captured); /* it could not have waited for the device */
    if (captured)
        discard_capture(captured);
    check_on(NULL, block, 1);
    CUDA(cuMemFree_v2(block));
}

START_TEST(the_release_of_an_unseen_retain_ends_the_context) {
    start(0, "8MiB", "on");
    write_on(NULL, plain(PAGE), 1);
    fake.unseen_retains = 1;
    CUDA(cuDevicePrimaryCtxRelease_v2(0));
    ck_assert_uint_eq(live_blocks(), 0);
    write_on(NULL, plain(PAGE), 2);
}

START_TEST(legacy_handles_open_and_count) {
    start(0, "8MiB", "on");
    void *block = _i ? ordered(PAGE, NULL) : plain(PAGE), *first = NULL, *second = NULL;
    write_on(NULL, block, 1);
    OK(ebb_move(block, 0, EBB_CPU));
    ebb_share_handle handle = {0};
    GIVES(cuIpcOpenMemHandle_v2(&first, handle, 1), ABI_INVALID_VALUE);
    CUDA(cuIpcGetMemHandle(&handle, block));
    CUDA(cuIpcOpenMemHandle_v2(&first, handle, 1));
    CUDA(cuIpcOpenMemHandle_v2(&second, handle, 1));
    ck_assert(first == second && first != block);
    CUDA(cuIpcCloseMemHandle(first));
    check_on(NULL, first, 1);
    CUDA(cuIpcCloseMemHandle(first));
    GIVES(cuIpcCloseMemHandle(first), ABI_INVALID_VALUE);
}

/* It is too large by itself, or along with an earlier one. */
START_TEST(an_export_that_does_not_fit_says_so_in_one_line) {
    start(0, "8MiB", "on");
    ebb_share_handle handle;
    if (_i)
        CUDA(cuIpcGetMemHandle(&handle, plain(6 * MIB)));
    void *block = plain(_i ? 4 * MIB : 16 * MIB);
    write_on(NULL, block, 1);
    catch_stderr();
    GIVES(cuIpcGetMemHandle(&handle, block), ABI_OUT_OF_MEMORY);
    SAID(_i ? "on the device, and 4.00 MiB cannot" : "on the device, and 16.00 MiB cannot");
    SAID("budget of 8 MiB");
    ck_assert_str_eq(strchr(caught_stderr(), '\n'), "\n");
    check_on(NULL, block, 1);
    CUDA(cuMemFree_v2(block));
}

START_TEST(a_refusal_is_no_worse_for_a_stderr_without_a_reader) {
    start(0, "8MiB", "on");
    int ends[2];
    void *block = NULL;
    ck_assert(!pipe(ends) && !close(ends[0]) && dup2(ends[1], STDERR_FILENO) >= 0);
    (void)signal(SIGPIPE, SIG_DFL);
    GIVES(cuMemAlloc_v2(&block, GIB), ABI_OUT_OF_MEMORY);
}

START_TEST(the_setting_says_who_serves) {
    static const struct {
        const char *value;
        bool before, after;
    } settings[] = {{"off", false, false}, {"on", true, false}, {"all", true, true}};
    start(0, "8MiB", settings[_i].value);
    void *early = plain(1);
    ck_assert_int_eq(ebb_owns(early), settings[_i].before);
    catch_stderr();
    ebb_watch_stand_back();
    ck_assert_int_eq(strstr(caught_stderr(), "--one-budget") != NULL,
                     settings[_i].before != settings[_i].after);
    ck_assert_int_eq(ebb_watch_takes_over(), settings[_i].after);
    ck_assert_int_eq(free_bytes() != CARD_FREE_BYTES, settings[_i].after);
    ck_assert_int_eq(ebb_owns(plain(1)), settings[_i].after);
    ck_assert_int_eq(ebb_owns(ordered(1, NULL)), settings[_i].after);
    CUDA(cuMemFree_v2(early));
}

START_TEST(the_driver_serves_a_card_that_ebbtide_cannot) {
    sim_options options = sim_defaults();
    options.virtual_memory = false;
    machine_start(&options, "auto", "auto");
    OK(ebb_configure("takeover", "on"));
    catch_stderr();
    ck_assert_uint_eq(free_bytes(), CARD_FREE_BYTES);
    ck_assert(plain(1) == DRIVERS_OWN && ordered(1, NULL) == DRIVERS_OWN);
    SAID("virtual memory API");
}

START_TEST(mappings_past_the_budget_are_mentioned_once) {
    enum { HOST = 2 };
    start(0, "8MiB", "on");
    OK(ebb_configure("quiet", "off"));
    catch_stderr();
    for (int round = 0; round < 2; round++) {
        CUDA(cuMemMap(GIB, 4 * MIB, 0, ABI_LOCATION_DEVICE, 0));
        CUDA(cuMemMap(GIB + 4 * MIB, 4 * MIB, 0, ABI_LOCATION_DEVICE, 0));
        CUDA(cuMemUnmap(GIB, 8 * MIB));
    }
    CUDA(cuMemMap(GIB, GIB, 0, HOST, 0));
    ck_assert_str_eq(caught_stderr(), "");
    CUDA(cuMemMap(2 * GIB, 10 * MIB, 0, ABI_LOCATION_DEVICE, 0));
    CUDA(cuMemMap(3 * GIB, 10 * MIB, 0, ABI_LOCATION_DEVICE, 0));
    SAID("mapped 10.00 MiB");
    ck_assert_ptr_null(strstr(caught_stderr(), "20.00"));
}

START_TEST(a_trace_has_kernels_for_ops) {
    start(0, "8MiB", "on");
    OK(ebb_trace_start(NULL));
    void *block = plain(PAGE);
    write_on(NULL, block, 1);
    CUDA(cuMemsetD8Async(block, 0, 1, NULL));
    ebb_op_sample samples[3];
    size_t count = 0;
    OK(ebb_trace_read(samples, sizeof *samples, 3, &count, NULL));
    ck_assert_uint_eq(count, 2);
    ck_assert_str_eq(samples[0].name, KERNEL_NAME);
    ck_assert_str_eq(samples[1].name, "cuMemsetD8Async");
    ck_assert_uint_eq(samples[0].figures.live_bytes, PAGE);
}

static bool the_pool_is_unused(void) {
    return pool_attribute(DEFAULT_POOL, ABI_POOL_USED) == 0;
}

/* The watch has seen no retain. */
START_TEST(the_driver_answers_the_child_of_a_program_that_is_served) {
    start(0, "8MiB", "on");
    ordered(PAGE, NULL);
    ck_assert(holds_in_a_child(the_pool_is_unused));
    ck_assert_uint_eq(pool_attribute(DEFAULT_POOL, ABI_POOL_USED), PAGE);
}

static bool gets_a_thunk(void) {
    return thunks_get_unknown(NULL, "cuMemShuffle");
}

static void *ask_for_thunks(void *unused) {
    do
        (void)gets_a_thunk();
    while (working);
    return unused;
}

START_TEST(a_child_gets_thunks_although_a_thread_of_its_parent_was_getting_one) {
    start(0, "8MiB", "on");
    pthread_t thread;
    working = 1;
    ck_assert_int_eq(pthread_create(&thread, NULL, ask_for_thunks, NULL), 0);
    for (int i = 0; i < 50; i++)
        ck_assert(holds_in_a_child(gets_a_thunk));
    working = 0;
    finish(thread);
}

int main(void) {
    Suite *suite = suite_create("takeover (simulator)");
    TCase *tests = add_case(suite, "takeover");
    tcase_add_checked_fixture(tests, NULL, machine_stop);
    tcase_add_loop_test(tests, kernels_that_hide_their_pointers_are_right_while_pages_move, 0, 12);
    tcase_add_loop_test(tests, threads_and_contexts_share_the_budget, 0, 4);
    tcase_add_loop_test(tests, a_last_release_leaves_the_pager_to_other_contexts, 0, 2);
    tcase_add_loop_test(tests, only_a_known_kernel_runs_beside_unmapped_pages, 0, 2);
    tcase_add_loop_test(tests, a_plain_free_waits_for_every_stream, 0, 4);
    tcase_add_loop_test(tests, an_ordered_free_gives_the_memory_only_to_work_behind_it, 0, 4);
    tcase_add_loop_test(tests, plain_memory_is_zero_although_its_frames_have_served_others, 0, 2);
    tcase_add_loop_test(tests, a_block_may_be_freed_on_its_stream_after_that_was_destroyed, 0, 2);
    tcase_add_test(tests, a_launch_that_ebbtide_refuses_costs_the_job_no_frames);
    tcase_add_test(tests, wrong_calls_get_the_errors_of_the_driver);
    tcase_add_test(tests, queries_describe_the_allocation_and_not_its_pages);
    tcase_add_test(tests, rows_are_aligned_and_freed_memory_counts_as_free);
    tcase_add_test(tests, a_program_that_sizes_itself_keeps_to_the_budget);
    tcase_add_loop_test(tests, a_program_that_checks_before_each_allocation_still_pages, 0, 2);
    tcase_add_test(tests, a_program_that_checks_for_all_at_once_may_count_the_host);
    tcase_add_test(tests, pools_count_limit_and_trim);
    tcase_add_test(tests, a_pool_reserves_in_steps_until_it_is_trimmed);
    tcase_add_loop_test(tests, a_synchronization_releases_what_is_over_the_threshold, 0, 3);
    tcase_add_loop_test(tests, a_peer_of_a_pool_reaches_its_blocks, 0, 2);
    tcase_add_loop_test(tests, a_capture_survives_allocations_and_frees, 0, 4);
    tcase_add_loop_test(tests, a_capture_ends_with_its_stream_or_its_context, 0, 3);
    tcase_add_loop_test(tests, a_stream_that_joined_a_capture_may_be_destroyed_before_its_end, 0, 2);
    tcase_add_loop_test(tests, plain_blocks_end_with_their_context, 0, 4);
    tcase_add_loop_test(tests, a_program_pages_again_after_a_reset, 0, 4);
    tcase_add_loop_test(tests, a_release_that_ends_nothing_frees_nothing, 0, 2);
    tcase_add_test(tests, the_release_of_an_unseen_retain_ends_the_context);
    tcase_add_loop_test(tests, legacy_handles_open_and_count, 0, 2);
    tcase_add_loop_test(tests, an_export_that_does_not_fit_says_so_in_one_line, 0, 2);
    tcase_add_test(tests, a_refusal_is_no_worse_for_a_stderr_without_a_reader);
    tcase_add_loop_test(tests, the_setting_says_who_serves, 0, 3);
    tcase_add_test(tests, the_driver_serves_a_card_that_ebbtide_cannot);
    tcase_add_test(tests, mappings_past_the_budget_are_mentioned_once);
    tcase_add_test(tests, a_trace_has_kernels_for_ops);
#ifdef __SANITIZE_THREAD__ /* it can follow 64 held locks, and jemalloc takes more for a fork */
    (void)the_driver_answers_the_child_of_a_program_that_is_served;
    (void)a_child_gets_thunks_although_a_thread_of_its_parent_was_getting_one;
#else
    tcase_add_test(tests, the_driver_answers_the_child_of_a_program_that_is_served);
    tcase_add_test(tests, a_child_gets_thunks_although_a_thread_of_its_parent_was_getting_one);
#endif
    add_card_tests(suite);
    add_graph_tests(suite);
    return run_suite(suite);
}
