/* Graphs in pieces. With the setting `check`, a piece faults on any page that its use does not name. */
#include "device/library.h"
#include "pager/internal.h"
#include "tests/stderr.h"
#include "tests/takeover/fake_driver.h"
#include "tests/takeover/fake_graphs.h"

enum { WEIGHTS = 12, REPLAYS = 4, SMALL_BYTES = 4096, NODES = 3 * WEIGHTS };
enum { AS_PYTORCH = ABI_INSTANTIATE_AUTO_FREE | ABI_INSTANTIATE_NODE_PRIORITY, DEVICE_LAUNCH = 4 };

static sweep weights[WEIGHTS];
static ebb_stream work_stream;
static ebb_pool *pool;

static void launch_with(sweep kernel, void *parameter) {
    known_kernel = kernel;
    CUDA(cuLaunchKernel(&known_kernel, 1, 1, 1, 1, 1, 1, 0, work_stream, (void *[]){&parameter}, NULL));
}

static void launch(sweep kernel) {
    launch_with(kernel, kernel.block);
}

static sweep reading(sweep written) {
    written.writes = false;
    return written;
}

static sweep allocate(ebb_pool *in, size_t bytes, uint64_t tag) {
    void *block = NULL;
    OK(in ? ebb_pool_alloc(in, bytes, work_stream, &block) : ebb_alloc(0, bytes, work_stream, &block));
    return (sweep){block, bytes, tag, true};
}

static void configure(int seed, const char *budget) {
    sim_options options = sim_defaults();
    options.seed = (uint64_t)seed;
    machine_start(&options, budget, "128MiB");
    OK(ebb_configure("takeover", "off"));
    OK(ebb_configure("closed_kernels", CLOSED_KERNEL_NAME));
    OK(ebb_configure("check", seed % 2 ? "off" : "on"));
    OK(ebb_enable_moves());
}

static void load(bool pages) {
    work_stream = new_stream();
    OK(ebb_pool_create(0, &pool));
    for (int i = 0; i < WEIGHTS; i++)
        launch(weights[i] = allocate(NULL, PAGE, 100 + (uint64_t)i));
    if (pages) /* this waits until the pager runs */
        OK(ebb_move(weights[0].block, 0, EBB_CPU));
}

static void start(int seed) {
    configure(seed, "16MiB");
    load(true);
}

/* Each layer's temporary has the address of the one before, so replays that overlap spoil each other's. */
static void run_layers(int from, int to) {
    for (int i = from; i < to; i++) {
        sweep temporary = allocate(pool, SMALL_BYTES, 1 + (uint64_t)i);
        if (i % 4)
            launch(temporary);
        else
            CUDA(
                cuMemsetD8Async(temporary.block, (unsigned char)temporary.tag, temporary.bytes, work_stream));
        launch(reading(weights[i]));
        launch(reading(temporary));
        OK(ebb_free(temporary.block));
    }
}

static void begin_capture(void) {
    CUDA(cuStreamBeginCapture_v2(work_stream, 0));
}

static void *end_capture(void) {
    void *graph = NULL;
    CUDA(cuStreamEndCapture(work_stream, &graph));
    return graph;
}

static void *capture_layers(void) {
    begin_capture();
    run_layers(0, WEIGHTS);
    return end_capture();
}

/* As PyTorch does, it destroys the graph at once. */
static void *instantiate(void *graph, uint64_t flags) {
    void *executable = NULL;
    CUDA(cuGraphInstantiateWithFlags(&executable, graph, flags));
    CUDA(cuGraphDestroy(graph));
    return executable;
}

/* With 0 pieces, it must be launched whole. */
static void replay(void *executable, int pieces) {
    uint64_t open = stats_of(0).open_launches;
    fake_graphs.launches = fake_graphs.launched_nodes = 0;
    for (int i = 0; i < REPLAYS; i++)
        CUDA(cuGraphLaunch(executable, work_stream));
    machine_settle();
    ck_assert_int_eq(fake_graphs.launches, REPLAYS * (pieces ? pieces : 1));
    ck_assert_uint_eq(stats_of(0).open_launches - open, pieces ? 0 : REPLAYS);
}

static void finish(void *executable) {
    CUDA(cuGraphExecDestroy(executable));
    ck_assert_int_eq(fake_graphs.objects, 0);
}

static void expect_name(const char *name) {
    device *dev = started_device(0);
    device_lock(dev);
    const culprit *last = pager_open_kernels(dev->pager)->last;
    ck_assert_str_eq(last ? last->name : "", name);
    device_unlock(dev);
}

/* A kernel with one operand counts as streaming, and whether that fetches a page depends on timing. */
static void make_kernels_fetch(void) {
    device *dev = started_device(0);
    device_lock(dev);
    for (size_t i = 0; i < KERNEL_SLOTS; i++) {
        dev->pager->policy.kernels->slots[i].strikes = STRIKES;
        dev->pager->policy.kernels->slots[i].verdict = KERNEL_FETCHES;
    }
    device_unlock(dev);
}

START_TEST(a_closed_graph_runs_in_pieces_while_pages_move) {
    start(_i);
    make_kernels_fetch();
    void *executable = instantiate(capture_layers(), AS_PYTORCH);
    ck_assert_int_eq(fake_graphs.objects, 2); /* nothing is cut before a launch */
    uint64_t fetched_bytes = stats_of(0).bytes_to_device;
    replay(executable, WEIGHTS);
    ck_assert_int_eq(fake_graphs.launched_nodes, REPLAYS * NODES);
    ck_assert_uint_eq(fake_graphs.flags, ABI_INSTANTIATE_NODE_PRIORITY);
    ck_assert_int_le(fake_graphs.cloned_nodes, NODES * (1 + 4));
    ck_assert_uint_gt(stats_of(0).bytes_to_device, fetched_bytes);
    finish(executable);
}

START_TEST(replays_write_what_eager_launches_then_read) {
    start(_i);
    begin_capture();
    for (int i = 0; i < WEIGHTS; i++) {
        weights[i].tag += 100;
        launch(weights[i]);
    }
    void *executable = instantiate(end_capture(), 0);
    replay(executable, WEIGHTS);
    for (int i = 0; i < WEIGHTS; i++)
        launch(reading(weights[i]));
    finish(executable);
}

START_TEST(light_nodes_share_a_piece) {
    start(1); /* `check` would give each block a page */
    begin_capture();
    for (int i = 0; i < 6; i++) {
        launch(allocate(NULL, PAGE / 3, 7));
        launch(allocate(pool, PAGE / 2, 8));
    }
    CUDA(cuMemsetD8Async(weights[0].block, 0, 0, work_stream));
    void *executable = instantiate(end_capture(), 0);
    replay(executable, 3);
    finish(executable);
}

/* A kernel may be given a temporary that was freed long before, since its pool keeps the bytes. */
START_TEST(a_piece_names_the_freed_memory_of_its_pool) {
    start(0);
    sweep large = allocate(pool, 2 * PAGE, 5), later = allocate(pool, PAGE, 6);
    launch(large);
    if (_i)
        OK(ebb_free(large.block));
    launch(allocate(pool, 3 * PAGE, 7));
    launch(later);
    begin_capture();
    ebb_op_begin(
        &(ebb_op_desc){.struct_bytes = sizeof(ebb_op_desc), .flags = EBB_OP_COMPLETE | EBB_OP_EXACT});
    launch(reading(large));
    ebb_op_end();
    launch(reading(weights[0]));
    launch(reading(weights[1]));
    void *executable = instantiate(end_capture(), 0);
    if (!_i)
        OK(ebb_free(large.block));
    replay(executable, 2);
    finish(executable);
}

START_TEST(a_piece_names_the_operands_of_its_op) {
    start(0);
    begin_capture();
    run_layers(0, 2);
    ebb_op_begin(&(ebb_op_desc){.struct_bytes = sizeof(ebb_op_desc),
                                .flags = EBB_OP_COMPLETE,
                                .operands = &(ebb_range){weights[7].block, 0},
                                .operand_count = 1});
    launch_with(reading(weights[7]), NULL);
    ebb_op_end();
    void *executable = instantiate(end_capture(), 0);
    replay(executable, 3);
    finish(executable);
}

START_TEST(a_piece_holds_only_an_operands_pages_and_its_margins) {
    start(0);
    dense_kernels = true;
    sweep flat = allocate(NULL, 4 * PAGE, 9);
    launch(flat);
    begin_capture();
    ebb_op_begin(&(ebb_op_desc){.struct_bytes = sizeof(ebb_op_desc),
                                .flags = EBB_OP_COMPLETE | EBB_OP_EXACT,
                                .operands = &(ebb_range){flat.block + PAGE, PAGE},
                                .operand_count = 1});
    launch_with(reading(part_of(flat, PAGE - 512, PAGE + 1024)), flat.block + PAGE);
    ebb_op_end();
    void *executable = instantiate(end_capture(), 0);
    replay(executable, 1);
    drv_location location;
    ck_assert(!sim_location(flat.block + 3 * PAGE, &location));
    finish(executable);
}

START_TEST(replays_on_other_streams_wait_for_each_other) {
    start(2 * _i + 1);
    void *executable = instantiate(capture_layers(), 0);
    ebb_stream streams[] = {work_stream, new_stream(), new_stream()};
    for (int i = 0; i < 24; i++) {
        if (i % 4 == 3) /* a launch beside a capture is whole */
            CUDA(cuStreamBeginCapture_v2(streams[(i + 1) % 3], 0));
        fake_graphs.launches = 0;
        CUDA(cuGraphLaunch(executable, streams[i % 3]));
        ck_assert_int_eq(fake_graphs.launches, i % 4 == 3 ? 1 : WEIGHTS);
        void *empty = NULL;
        if (i % 4 == 3) {
            CUDA(cuStreamEndCapture(streams[(i + 1) % 3], &empty));
            CUDA(cuGraphDestroy(empty));
        }
    }
    finish(executable);
}

static void add_open_kernel(void) {
    sweep handle = reading(weights[9]);
    CUDA(cuLaunchKernel(&handle, 1, 1, 1, 1, 1, 1, 0, work_stream, (void *[]){&(void *){NULL}}, NULL));
}

static void add_host_function(void) {
    CUDA(cuLaunchHostFunc(work_stream, NULL, NULL));
}

static void add_unseen_node(void) {
    fake_graphs_capture(work_stream, ABI_NODE_KERNEL, reading(weights[9]), false);
}

static void add_unseen_root(void) {
    fake_graphs_capture(work_stream, ABI_NODE_KERNEL, reading(weights[9]), true);
}

static void add_updatable_kernel(void) {
    abi_launch_attribute attributes[] = {{.id = 1}, {.id = ABI_LAUNCH_DEVICE_UPDATABLE}};
    abi_launch_config config = {.stream = work_stream, .attributes = attributes, .attribute_count = 2};
    known_kernel = reading(weights[9]);
    CUDA(cuLaunchKernelEx(&config, &known_kernel, (void *[]){&known_kernel.block}, NULL));
}

static void add_work_on_another_stream(void) {
    ebb_stream origin = work_stream;
    sim_capture_begin(work_stream = fake.joined = new_stream());
    launch(reading(weights[9]));
    work_stream = origin;
}

static const struct {
    void (*add)(void);
    int after_layers;
    const char *name;
} obstacles[] = {{add_open_kernel, 3, "a graph with " KERNEL_NAME},
                 {add_host_function, 3, "a graph with cuLaunchHostFunc"},
                 {add_unseen_node, 3, "a graph with an unknown node before cuLaunchKernel"},
                 {add_unseen_node, 0, "a graph with an unknown node before cuMemsetD8Async"},
                 {add_unseen_node, WEIGHTS, "a graph that is not just the chain of its captured calls"},
                 {add_unseen_root, WEIGHTS, "a graph that is not just the chain of its captured calls"},
                 {add_updatable_kernel, 3,
                  "a graph that may have been changed by a kernel, since a node is device-updatable"},
                 {add_work_on_another_stream, 3, "a graph with work on several streams"}};

START_TEST(a_graph_stays_whole_unless_all_its_nodes_are_known_and_closed) {
    start(0);
    begin_capture();
    run_layers(0, obstacles[_i].after_layers);
    obstacles[_i].add();
    run_layers(obstacles[_i].after_layers, WEIGHTS);
    void *executable = instantiate(end_capture(), AS_PYTORCH);
    replay(executable, 0);
    expect_name(obstacles[_i].name);
    finish(executable);
}

/* The first node then reads a weight that the capture did not show there. */
START_TEST(an_edited_graph_stays_whole) {
    static const char *const names[] = {"a graph that may have been changed by cuGraphKernelNodeSetParams",
                                        "a graph that was changed by cuGraphExecKernelNodeSetParams",
                                        "a graph that was changed by cuGraphExecUpdate"};
    start(0);
    begin_capture();
    for (int i = 0; i < WEIGHTS; i++)
        launch(reading(weights[i]));
    void *graph = end_capture(), *executable = NULL;
    sweep other = reading(weights[9]);
    if (_i) {
        CUDA(cuGraphInstantiateWithFlags(&executable, graph, 0));
        replay(executable, WEIGHTS);
    }
    CUDA(_i == 1 ? cuGraphExecKernelNodeSetParams_v2(executable, NULL, &other)
                 : cuGraphKernelNodeSetParams_v2(fake_graphs_root(graph), &other));
    if (_i == 2) {
        replay(executable, WEIGHTS); /* an edit of the graph does not reach it */
        CUDA(cuGraphExecUpdate_v2(executable, graph, NULL));
    }
    if (!_i)
        CUDA(cuGraphInstantiateWithFlags(&executable, graph, 0));
    CUDA(cuGraphDestroy(graph));
    replay(executable, 0);
    expect_name(names[_i]);
    finish(executable);
}

START_TEST(so_do_a_clone_and_a_graph_for_the_device) {
    start(0);
    void *graph = capture_layers(), *clone = NULL;
    CUDA(cuGraphClone(&clone, graph));
    void *of_clone = instantiate(clone, 0), *for_device = instantiate(graph, DEVICE_LAUNCH);
    replay(of_clone, 0);
    replay(for_device, 0);
    expect_name("a graph with unusual flags of instantiation");
    CUDA(cuGraphExecDestroy(of_clone));
    finish(for_device);
}

START_TEST(a_graph_may_be_instantiated_twice) {
    start(0);
    void *graph = capture_layers(), *first = NULL;
    CUDA(cuGraphInstantiateWithFlags(&first, graph, 0));
    void *second = instantiate(graph, 0);
    replay(first, WEIGHTS);
    CUDA(cuGraphExecDestroy(first));
    replay(second, WEIGHTS);
    finish(second);
}

START_TEST(a_job_that_fits_or_does_not_pack_prepares_nothing) {
    configure(1, _i ? "16MiB" : "64MiB");
    OK(ebb_configure("packing", _i ? "off" : "on"));
    load(_i);
    void *executable = instantiate(capture_layers(), AS_PYTORCH);
    CUDA(cuGraphLaunch(executable, work_stream));
    ck_assert_int_eq(fake_graphs.launches, 1);
    ck_assert_int_eq(fake_graphs.objects, 1);
    OK(ebb_move(weights[0].block, 0, EBB_CPU));
    replay(executable, 0);
    expect_name(_i ? "" : "a graph that is a clone or was not captured while the job paged");
    finish(executable);
}

/* Each such call fails in turn, until none is left to fail. */
START_TEST(a_graph_that_cannot_be_cut_runs_whole) {
    static const char *const calls[] = {"cuGraphClone", "cuGraphDestroyNode", "cuGraphInstantiate",
                                        "cuGraphUpload", "cuEventCreate"};
    start(1);
    for (int successes = 0; !fake_graphs.failing; successes++) {
        begin_capture();
        run_layers(0, 5);
        void *executable = instantiate(end_capture(), 0);
        fake_graphs.failing = calls[_i];
        fake_graphs.successes = successes;
        CUDA(cuGraphLaunch(executable, work_stream));
        ck_assert(successes || !fake_graphs.failing);
        replay(executable, fake_graphs.failing ? 5 : 0);
        ck_assert_int_eq(fake_graphs.launched_nodes, REPLAYS * 15);
        finish(executable);
    }
}

START_TEST(a_failure_in_a_series_ends_it) {
    start(0);
    catch_stderr();
    void *executable = instantiate(capture_layers(), 0);
    fake_graphs.failing = "cuGraphLaunch";
    fake_graphs.successes = 5;
    GIVES(cuGraphLaunch(executable, work_stream), ABI_NOT_SUPPORTED);
    ck_assert_int_eq(fake_graphs.launches, 5);
    SAID("cuGraphLaunch failed after 5 of a graph's 12 pieces were queued");
    replay(executable, WEIGHTS);
    finish(executable);
}

/* An open query would map every page, and unpack them all. */
START_TEST(instantiation_maps_only_what_the_copies_need) {
    start(0);
    begin_capture();
    CUDA(cuMemsetD8Async(weights[3].block, (unsigned char)weights[3].tag, PAGE, work_stream));
    run_layers(0, WEIGHTS);
    void *graph = end_capture();
    launch(reading(weights[0]));
    void *executable = instantiate(graph, 0);
    drv_location location;
    ck_assert(sim_location(weights[3].block, &location));
    ck_assert(!sim_location(weights[5].block, &location));
    launch(reading(weights[0]));
    replay(executable, WEIGHTS + 1);
    finish(executable);
}

START_TEST(pieces_end_before_their_context) {
    start(1);
    void *executable = instantiate(capture_layers(), 0);
    replay(executable, WEIGHTS);
    GIVES(cuCtxDestroy_v2(PRIMARY), ABI_INVALID_CONTEXT);
    ck_assert_int_eq(fake_graphs.objects, 1);
    CUDA(cuGraphLaunch(executable, work_stream));
    finish(executable);
}

void add_graph_tests(Suite *suite) {
    TCase *tests = add_case(suite, "graphs");
    tcase_add_checked_fixture(tests, NULL, machine_stop);
    tcase_add_loop_test(tests, a_closed_graph_runs_in_pieces_while_pages_move, 0, 4);
    tcase_add_loop_test(tests, replays_write_what_eager_launches_then_read, 0, 4);
    tcase_add_test(tests, light_nodes_share_a_piece);
    tcase_add_loop_test(tests, a_piece_names_the_freed_memory_of_its_pool, 0, 2);
    tcase_add_test(tests, a_piece_names_the_operands_of_its_op);
    tcase_add_test(tests, a_piece_holds_only_an_operands_pages_and_its_margins);
    tcase_add_loop_test(tests, replays_on_other_streams_wait_for_each_other, 0, 4);
    tcase_add_loop_test(tests, a_graph_stays_whole_unless_all_its_nodes_are_known_and_closed, 0,
                        sizeof obstacles / sizeof *obstacles);
    tcase_add_loop_test(tests, an_edited_graph_stays_whole, 0, 3);
    tcase_add_test(tests, so_do_a_clone_and_a_graph_for_the_device);
    tcase_add_test(tests, a_graph_may_be_instantiated_twice);
    tcase_add_loop_test(tests, a_job_that_fits_or_does_not_pack_prepares_nothing, 0, 2);
    tcase_add_loop_test(tests, a_graph_that_cannot_be_cut_runs_whole, 0, 5);
    tcase_add_test(tests, a_failure_in_a_series_ends_it);
    tcase_add_test(tests, instantiation_maps_only_what_the_copies_need);
    tcase_add_test(tests, pieces_end_before_their_context);
}
