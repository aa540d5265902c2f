/* Drives the C API at random from several threads and streams, under tight budgets, against a plain
 * reference: an array of what each block should hold.
 *
 *     tests/model [OPERATIONS [FIRST_SEED [SEEDS]]]
 *
 * OPERATIONS is for each seed. A seed fixes the set-up, each thread's choices and the simulator's; how the
 * threads interleave is left to the host. SEEDS is a number, or "all", the default, which runs each set-up
 * once without settling and once with it.
 *
 * The steps are in the other model_*.c files. Between them they make every public call, with every flag and
 * setting; scripts/coverage shows what they reach.
 *
 * Each seed runs on a miniature machine, with pages of 16 or 64 KiB, where kernels write and check every byte
 * of a block. It then does a thousandth as much, or one round, on a machine of full size. That one has real
 * mappings and is far slower, so most of its set-ups check only a sample of each block. */
#include <inttypes.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

#include "device/library.h"
#include "ebbtide/jobs.h"
#include "ebbtide/takeover.h"
#include "ebbtide/tensor.h"
#include "ebbtide/trace.h"
#include "tests/model.h"

enum { THREADS = 4, ROUND_OPERATIONS = 500, FULL_SIZE_RATIO = 1000 };
enum { MOST_IN_TRANSIT = 6 }; /* each way */

#define PROMPT_SHARE 0.95
#define STALL_SHARE 0.005

static const setup setups[] = {
    {.budget = 16, .host_budget = 1024, .largest = 20, .roomy = true},
    {.budget = 4, .host_budget = 512, .largest = 6, .roomy = true},
    {.budget = 1024, .host_budget = 0, .largest = 6, .fits = true},
    {.budget = 12, .host_budget = 12, .largest = 6},
    {.budget = 3, .host_budget = 32, .largest = 1, .setting = "packing", .value = "off"},
    {.budget = 16, .host_budget = 1024, .largest = 6, .roomy = true, .setting = "check", .value = "on"},
    {.budget = 8, .host_budget = 512, .largest = 6, .roomy = true, .setting = "prefetch", .value = "off"},
    {.budget = 1, .host_budget = 64, .largest = 3, .setting = "count_host", .value = "on"},
    {.budget = 128, .host_budget = 128, .largest = 20, .setting = "ranks", .value = "2"},
    {.budget = 16, .host_budget = 128, .largest = 6, .setting = "moves", .value = "off"},
    {.budget = 16, .host_budget = 128, .largest = 6, .unreported = true},
    {.budget = 48, .host_budget = 128, .largest = 6, .no_host_handles = true},
    {.budget = 16, .host_budget = 512, .largest = 20, .roomy = true, .timed = true},
    {.budget = 24, .host_budget = 512, .largest = 6, .roomy = true, .setting = "trace", .value = "/dev/null"},
    {.budget = 1024, .host_budget = 0, .largest = 6, .fits = true, .setting = "trace", .value = "/dev/null"},
    {.budget = 16, .host_budget = 128, .largest = 20, .on_board = true},
    {.budget = 4,
     .host_budget = 128,
     .largest = 6,
     .on_board = true,
     .setting = "share_card",
     .value = "off"},
    {.budget = 24, .host_budget = 512, .largest = 2, .roomy = true, .packs = true},
    {.budget = 16, .host_budget = 12, .largest = 2, .packs = true},
    {.budget = 20, .host_budget = 6, .largest = 2, .packs = true, .timed = true},
    {.budget = 24,
     .host_budget = 512,
     .largest = 6,
     .roomy = true,
     .packs = true,
     .setting = "check",
     .value = "on"},
    {.budget = 12, .host_budget = 16, .disk_budget = 400, .largest = 2},
    {.budget = 20, .host_budget = 32, .disk_budget = 24, .largest = 2, .packs = true},
    {.budget = 16, .host_budget = 5, .disk_budget = 400, .largest = 2, .packs = true, .timed = true}};
enum { SETUPS = sizeof setups / sizeof *setups };

/* Over all seeds, each of which has a process of its own. */
typedef struct totals {
    uint64_t operations, fetches, copies_to_host, unchanged_pages, refusals, settlings, pauses, mapped_ahead,
        abandoned, followed, recalled, packs, unpacks, stored, compacting, bytes_to_disk, bytes_from_disk;
} totals;

world model;

static totals *shared_totals;
static uint64_t operations = 20000;
static _Atomic unsigned ops_needed;

/* The kinds of stream take turns: a created one, the thread's own, and each of these in another context. */
static void open_own_stream(worker *me) {
    uint64_t kind = draw(me, 4);
    me->context = kind >= 2 ? sim_context_create(0) : NULL;
    if (me->context)
        sim_set_context(me->context);
    me->stream = kind == 1 ? DRV_STREAM_PER_THREAD : kind == 2 ? NULL : new_stream();
    sim_set_device(0);
}

/* A caller whose clock is behind would take work for complete that is still running by its own time. The
 * simulator faults on that only if an unmap falls into the same few microseconds. */
static void compare_clocks(void) {
    const device *dev = started_device(0);
    REQUIRE(!dev || dev->space.polled_ns <= drv->now_ns(), "the caller's clock is behind a complete fence");
}

static void *work(void *context) {
    worker *me = context;
    sim_set_device(0);
    open_own_stream(me);
    for (int i = 0; i < ROUND_OPERATIONS; i++) {
        uint64_t choice = draw(me, 500);
        (model.setup->disk_budget ? act_with_disk
         : choice < 2             ? act_on_device
         : choice < 5             ? act_alone
         : choice < 15            ? act_after_free
                                  : act_on_slot)(me);
        if (model.settles && draw(me, 40) == 0)
            settle_by_force();
        if (draw(me, 16) == 0)
            pause_ops_by_force();
        if (draw(me, 4) == 0)
            map_ahead_by_force();
        if (model.miniature ? draw(me, model.setup->packs ? 2 : 50) == 0 : draw(me, 500) == 0)
            pack_by_force(me);
        if (model.copies && draw(me, 8) == 0) /* only the simulator counts an abandoned copy */
            abandon_by_force();
        if (model.setup->timed)
            compare_clocks();
    }
    if (!drv_is_default_stream(me->stream))
        delete_stream(me->stream);
    if (me->context)
        delete_context(me->context);
    return NULL;
}

static void compare_counters(void) {
    uint64_t blocks = 0, bytes = 0, by_state[EBB_STATE_COUNT] = {0};
    for (const slot *s = model.slots; s < model.slots + SLOTS; s++) {
        blocks += s->pointer != NULL;
        bytes += s->pointer ? s->bytes : 0;
        by_state[s->state] += s->pointer ? s->bytes : 0;
    }
    ebb_stats stats = stats_of(0);
    REQUIRE(stats.blocks[EBB_SIZES_ALL].current == blocks, "the count of blocks is wrong");
    REQUIRE(stats.live_bytes[EBB_SIZES_ALL].current == bytes, "live bytes are wrong");
    REQUIRE(stats.total_mem[EBB_CPU] + stats.total_mem[EBB_CUDA] == bytes, "total_mem is wrong");
    REQUIRE(stats.total_mem[EBB_CUDA] <= model.setup->budget * model.page_bytes +
                                             stats.packed_raw_bytes[EBB_CUDA] - stats.store_bytes[EBB_CUDA],
            "more is on the device than fits there");
    for (int state = 0; state < EBB_STATE_COUNT; state++)
        REQUIRE(stats.state_mem[EBB_CPU][state] + stats.state_mem[EBB_CUDA][state] == by_state[state],
                "state_mem is wrong for state %d", state);
    ebb_tensor_counters tensors = {.struct_bytes = sizeof tensors};
    OK(ebb_tensor_get_counters(&tensors));
    REQUIRE(!tensors.total_number && !tensors.total_mem[EBB_CPU] && !tensors.total_mem[EBB_CUDA],
            "tensors that are gone are still counted");
    sim_counts counts = sim_count();
    REQUIRE(counts.peak_device_bytes[0] <= model.setup->budget * model.page_bytes,
            "device frames exceeded their budget");
    REQUIRE(counts.peak_host_bytes <= model.setup->host_budget * model.page_bytes,
            "host frames exceeded their budget");
}

/* The pager goes on meanwhile, and counts a copy later than the simulator does. */
static void compare_traffic(void) {
    sim_counts before = sim_count();
    ebb_stats stats = stats_of(0);
    sim_counts after = sim_count();
    uint64_t uncounted_bytes = MOST_IN_TRANSIT * model.page_bytes;
    REQUIRE(before.bytes_to_host <= stats.bytes_to_host + uncounted_bytes &&
                stats.bytes_to_host <= after.bytes_to_host,
            "bytes_to_host is wrong");
    REQUIRE(before.bytes_to_device <= stats.bytes_to_device + uncounted_bytes &&
                stats.bytes_to_device <= after.bytes_to_device,
            "bytes_to_device is wrong");
}

static void configure_pages(const char *name, size_t pages) {
    char text[32];
    uint64_t bytes = 0;
    snprintf(text, sizeof text, "%zu KiB", pages * model.page_bytes >> 10);
    OK(ebb_parse_size(text, &bytes));
    REQUIRE(bytes == pages * model.page_bytes, "%s is read wrongly", text);
    OK(ebb_configure(name, text));
}

static void count_need(void *counter) {
    ++*(_Atomic unsigned *)counter;
}

static void note_pause(int paused, void *last) {
    REQUIRE(paused != *(int *)last, "ops were paused or resumed twice in a row");
    *(int *)last = paused;
}

static void start_machine(uint64_t seed) {
    sim_options options = sim_defaults();
    options.seed = seed;
    options.devices = 2;
    options.card_bytes = model.miniature ? 256 * MIB : 2048 * model.page_bytes;
    options.miniature = model.miniature;
    options.timed = model.setup->timed;
    options.host_handles = !model.setup->no_host_handles;
    options.stall_share = STALL_SHARE;
    if (model.miniature) {
        options.prompt_share = PROMPT_SHARE;
        /* Keeps the tables of pages small. The devices take 4 and 2 GiB, and host frames the rest. */
        options.address_bytes = 8 * GIB - MIB;
    }
    machine_start(&options, "auto", "auto");
}

static void admit_peer(void) {
    OK(ebb_enable_peer_access(0, 1));
    model.has_peer = true;
}

static void start(uint64_t seed, bool miniature) {
    const setup *chosen = &setups[seed % SETUPS];
    /* Small heaps and short pages need pages of several granules. At full size, those are slow to move. */
    size_t granules = miniature ? (seed % 5 ? 1 : 4) : chosen->fits ? 8 : 1;
    model = (world){.setup = chosen,
                    .miniature = miniature,
                    .copies = seed % 2,
                    .settles = seed / SETUPS % 2,
                    .hides_pointers = seed % 7 == 1 && !chosen->packs,
                    .forgives = seed % 4 < 3,
                    .page_bytes = granules * (miniature ? SIM_MINIATURE_BYTES : PAGE)};
    dense_kernels = miniature || chosen->largest == 1;
    open_every = chosen->disk_budget ? 0
                 : chosen->packs     ? (unsigned[]){0, 500}[seed % 2]
                                     : (unsigned[]){0, 50, 1}[seed % 3];
    contents_pack = true;
    start_machine(seed);
    configure_pages("page_size", 1);
    configure_pages("budget", chosen->budget);
    configure_pages("host_budget", chosen->host_budget);
    configure_pages("disk_budget", chosen->disk_budget);
    OK(ebb_configure("disk_dir", chosen->disk_budget ? TEST_DISK_DIR : ""));
    if (chosen->setting)
        OK(ebb_configure(chosen->setting, chosen->value));
    if (chosen->on_board) {
        join_board();
        OK(ebb_configure("quiet", model.settles ? "on" : "off"));
    }
    /* No pager settles under a trace. */
    model.trace_comes_and_goes = model.settles && chosen->setting && !strcmp(chosen->setting, "trace");
    if (model.trace_comes_and_goes)
        OK(ebb_configure("trace_steps", TRACED_STEPS));
    ebb_takeover takeover = EBB_TAKEOVER_OFF;
    OK(ebb_configure("takeover", "all")); /* only the watch acts on it */
    OK(ebb_get_takeover(&takeover));
    REQUIRE(takeover == EBB_TAKEOVER_ALL, "the takeover is read wrongly");
    OK(ebb_configure("closed_kernels", "sweep_*"));
    REQUIRE(ebb_is_closed_kernel("sweep_rows"), "the closed kernels are read wrongly");
    ebb_note_own_mappings(0, model.page_bytes);
    if (model.forgives) {
        ebb_forgive_overreads();
        ebb_note_foreign_kernel();
    }
    ebb_check_variables();
    REFUSED(ebb_find_disk_dir("pages", NULL, 0), EBB_ERROR_INVALID_ARGUMENT, "full path");
    OK(ebb_note_peer_access(0, 0)); /* a real peer would outlast this run */
    OK(ebb_init());
    if (!chosen->unreported)
        OK(ebb_enable_moves());
    if (seed % 4 == 3)
        ebb_on_ops_needed(count_need, &ops_needed);
    static int paused;
    if (seed % 3)
        ebb_on_ops_paused(note_pause, memset(&paused, 0, sizeof paused));
    int devices = 0;
    OK(ebb_device_count(&devices));
    REQUIRE(devices == 2 && ebb_is_simulated() && !ebb_device_started(0) && *ebb_version(), "a wrong start");
    for (int i = 1; i < STREAMS - 1; i++)
        model.streams[i] = new_stream();
    ebb_set_primary_only(1);
    for (int i = 0; i < 2 && seed % 2; i++) /* the second takes the warm path */
        OK(ebb_free(written_block(1, new_tag())));
    ebb_set_primary_only(0);
    sim_set_context(model.context = sim_context_create(0));
    model.streams[STREAMS - 1] = new_stream();
    sim_set_device(0);
    model.peer_stream = new_stream_on(1);
    if (seed % 5 < 2 && !chosen->packs && !chosen->disk_budget)
        admit_peer();
    pthread_rwlock_init(&model.freed_memory, NULL);
    for (int i = 0; i < SLOTS; i++)
        pthread_mutex_init(&model.slots[i].mutex, NULL);
}

/* A pager settles only inside the one open visit. */
static void require_no_visit(void) {
    device *dev = started_device(0);
    device_lock(dev);
    REQUIRE(!dev->visits, "%u visits are open with no caller", dev->visits);
    device_unlock(dev);
}

/* The streams that were created in it end with it, and their blocks go on on the default one. */
static void reset_primary_context(void) {
    OK(ebb_primary_release(0));
    for (int i = 1; i < STREAMS - 1; i++) {
        for (slot *s = model.slots; s < model.slots + SLOTS; s++)
            if (s->pointer && s->last == model.streams[i])
                OK(ebb_record_stream(s->pointer, s->last = NULL));
        destroy_stream(model.streams[i]);
        model.streams[i] = new_stream();
    }
}

/* Virtual time has one caller at a time, and a pager seldom finds a moment to settle among several. */
static void run_round(worker *workers) {
    bool in_turn = model.setup->timed || (model.settles && draw(workers, 2));
    for (int i = 0; i < THREADS; i++) {
        REQUIRE(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0, "no thread");
        if (in_turn)
            pthread_join(workers[i].thread, NULL);
    }
    for (int i = 0; i < THREADS && !in_turn; i++)
        pthread_join(workers[i].thread, NULL);
    compare_counters();
    draw_survey_size(workers);
    (model.setup->on_board ? require_listed : require_no_visit)();
    if (!model.copies)
        compare_traffic();
    ebb_stats stats = stats_of(0);
    model.moving = stats.bytes_to_host > 0;
    REQUIRE(!model.setup->fits || !stats.peak_pinned_host_bytes, "a job that fits has paged");
    REQUIRE(ops_needed <= 1, "ops were asked for twice");
    if (model.setup->roomy && draw(workers, 3) == 0)
        discard_and_rewrite(workers);
    if (draw(workers, 8) == 0)
        reset_primary_context();
}

static void run_round_beside_a_request(worker *workers) {
    pthread_t thread;
    size_t share_pages = model.setup->budget / 2 + draw(workers, model.setup->budget / 2);
    REQUIRE(pthread_create(&thread, NULL, ask_for_room, &share_pages) == 0, "no thread");
    run_round(workers);
    pthread_join(thread, NULL);
}

/* The switches that cannot be turned back come while the last round runs. */
static void *switch_moves(void *context) {
    uint64_t choice = *(uint64_t *)context;
    if (!model.setup->timed)
        ebb_say_summary();
    if (model.setup->unreported)
        OK(ebb_enable_moves());
    else if (choice == 0 && model.setup->disk_budget)
        allowed(ebb_try_stop_moves("the test ends"));
    else if (choice == 0)
        ebb_stop_moves("the test ends");
    else if (choice == 1)
        admit_peer();
    return NULL;
}

static void run_last_round(worker *workers) {
    pthread_t thread;
    uint64_t choice = draw(workers, 4);
    static setup last; /* once pages stay where they are, a full device is a shortage */
    last = *model.setup;
    last.roomy = false;
    model.setup = &last;
    REQUIRE(pthread_create(&thread, NULL, switch_moves, &choice) == 0, "no thread");
    if (model.setup->timed)
        pthread_join(thread, NULL);
    run_round(workers);
    if (!model.setup->timed)
        pthread_join(thread, NULL);
}

static void restart_trace(void) {
    ebb_op_sample sample;
    size_t count = 0;
    uint64_t dropped = 0;
    OK(ebb_trace_read(&sample, sizeof sample, 1, &count, &dropped));
    REQUIRE(count == 1 && !strcmp(sample.name, "op"), "no op was sampled");
    OK(ebb_trace_stop());
    OK(ebb_trace_start(NULL));
}

static void add_to(totals *sum, uint64_t done) {
    ebb_stats stats = stats_of(0);
    sim_counts counts = sim_count();
    sum->operations += done;
    sum->fetches += counts.copies_to_device;
    sum->copies_to_host += counts.copies_to_host;
    sum->unchanged_pages += stats.unchanged_bytes / model.page_bytes;
    sum->settlings += model.times_settled;
    sum->pauses += model.times_paused;
    sum->mapped_ahead += model.mapped_ahead;
    sum->abandoned += model.abandoned;
    device_lock(lib.devices[0]);
    sum->followed += pager_totals_of(lib.devices[0]->pager)->followed_fills;
    sum->recalled += pager_totals_of(lib.devices[0]->pager)->recalled_evictions;
    device_unlock(lib.devices[0]);
    sum->packs += counts.packs;
    sum->unpacks += counts.unpacks;
    sum->stored += model.times_stored;
    sum->compacting += model.times_compacting;
    sum->bytes_to_disk += stats.bytes_to_disk;
    sum->bytes_from_disk += stats.bytes_from_disk;
    sum->refusals += stats.out_of_memory_count;
}

static void run_seed(uint64_t seed, bool miniature, uint64_t wanted) {
    start(seed, miniature);
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++)
        workers[i] = (worker){.random = seed * THREADS + i};
    uint64_t done = 0;
    for (; done < wanted; done += (uint64_t)THREADS * ROUND_OPERATIONS)
        (model.setup->on_board && done && draw(workers, 4) == 0 ? run_round_beside_a_request
                                                                : run_round)(workers);
    if (ebb_trace_active() && !model.trace_comes_and_goes)
        restart_trace();
    if (miniature)
        run_last_round(workers);
    for (slot *s = model.slots; s < model.slots + SLOTS; s++) {
        if (s->pointer)
            OK(check_block(s->pointer, s->bytes, s->tag, s->last));
        OK(ebb_free(s->pointer));
    }
    delete_stream(model.streams[STREAMS - 1]);
    delete_context(model.context);
    ebb_tensor_reset_counters();
    add_to(&shared_totals[miniature], done);
    machine_stop();
    if (model.setup->on_board)
        leave_board();
}

START_TEST(miniature_machine) {
    run_seed((uint64_t)_i, true, operations);
}

/* Packing each page that goes to the disk would take too long at this size. */
START_TEST(full_size_machine) {
    if (!setups[_i % SETUPS].disk_budget)
        run_seed((uint64_t)_i, false, operations / FULL_SIZE_RATIO + 1);
}

/* An eviction without a copy is counted in bytes, and covers a page at most. */
static void print_totals(const char *machine, const totals *sum) {
    printf("%s: %" PRIu64 " operations, %" PRIu64 " fetches, %" PRIu64
           " copies to the host and at least %" PRIu64 " evictions without, %" PRIu64
           " refusals for lack of memory, %" PRIu64 " settlings, %" PRIu64 " pages mapped ahead, %" PRIu64
           " moves abandoned, %" PRIu64 " fills followed, %" PRIu64 " evictions recalled\n",
           machine, sum->operations, sum->fetches, sum->copies_to_host, sum->unchanged_pages, sum->refusals,
           sum->settlings, sum->mapped_ahead, sum->abandoned, sum->followed, sum->recalled);
    printf("  ops were paused %" PRIu64 " times while pages could move\n", sum->pauses);
    printf("  %" PRIu64 " packs and %" PRIu64 " unpacks; the device's store was seen in use %" PRIu64
           " times, and a compaction %" PRIu64 " times\n",
           sum->packs, sum->unpacks, sum->stored, sum->compacting);
    printf("  %" PRIu64 " MiB written to the disk, and %" PRIu64 " MiB read\n", sum->bytes_to_disk / MIB,
           sum->bytes_from_disk / MIB);
}

int main(int argc, char **argv) {
    operations = argc > 1 ? strtoull(argv[1], NULL, 10) : operations;
    int first = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    int seeds = argc <= 3 || !strcmp(argv[3], "all") ? 2 * SETUPS : (int)strtol(argv[3], NULL, 10);
    shared_totals = mmap(NULL, 2 * sizeof(totals), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared_totals == MAP_FAILED) {
        perror("mmap");
        return EXIT_FAILURE;
    }
    /* Only for speed: a thread that is woken would preempt its waker, to find that it still has the lock. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    Suite *suite = suite_create("model (simulator)");
    TCase *miniature = add_case(suite, "miniature"), *full_size = add_case(suite, "full-size");
    tcase_set_timeout(miniature, 120 + (double)operations / 2000);
    tcase_set_timeout(full_size, 120 + (double)operations / FULL_SIZE_RATIO / 100);
    tcase_add_loop_test(miniature, miniature_machine, first, first + seeds);
    tcase_add_loop_test(full_size, full_size_machine, first, first + seeds);
    int status = run_suite(suite);
    print_totals("miniature", &shared_totals[true]);
    print_totals("full-size", &shared_totals[false]);
    return status;
}
