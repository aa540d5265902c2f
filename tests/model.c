/* Drives the C API at random from several threads and streams, under tight budgets, against a plain
 * reference: an array of what each block should hold.
 *
 *     tests/model [OPERATIONS [FIRST_SEED [SEEDS]]]
 *
 * OPERATIONS is for each seed. A seed fixes the set-up, each thread's choices and the simulator's; how the
 * threads interleave is left to the host.
 *
 * Each seed runs on a miniature machine, with pages of 16 or 64 KiB, where kernels write and check every byte
 * of a block. It then does a thousandth as much, or one round, on a machine of full size. That one has real
 * mappings and is far slower, so most of its set-ups check only a sample of each block. */
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

#include "tests/machine.h"

enum { THREADS = 4, STREAMS = 4, SLOTS = 96, ROUND_OPERATIONS = 500, FULL_SIZE_RATIO = 1000 };
enum { MOST_IN_TRANSIT = 6 }; /* each way */

#define PROMPT_SHARE 0.95
#define STALL_SHARE 0.005

/* Sizes are in pages. */
typedef struct setup {
    size_t budget, host_budget, largest;
    bool check, no_prefetch;
} setup;

static const setup setups[] = {{.budget = 16, .host_budget = 128, .largest = 20},
                               {.budget = 4, .host_budget = 128, .largest = 6},
                               {.budget = 12, .host_budget = 12, .largest = 6},
                               {.budget = 3, .host_budget = 32, .largest = 1},
                               {.budget = 16, .host_budget = 256, .largest = 6, .check = true},
                               {.budget = 8, .host_budget = 128, .largest = 6, .no_prefetch = true},
                               {.budget = 1, .host_budget = 64, .largest = 3},
                               {.budget = 128, .host_budget = 128, .largest = 20}};
enum { SETUPS = sizeof setups / sizeof *setups };

/* Over all seeds, each of which has a process of its own. */
typedef struct totals {
    uint64_t operations, fetches, copied_evictions, unchanged_pages, refusals;
} totals;

typedef struct slot {
    pthread_mutex_t mutex;
    void *pointer;
    size_t bytes;
    uint64_t tag;
    ebb_state state;
    ebb_stream own, last;
} slot;

typedef struct worker {
    pthread_t thread;
    uint64_t random;
    drv_event event;
} worker;

static totals *shared_totals;
static const setup *chosen;
static size_t page_bytes;
static slot slots[SLOTS];
static ebb_stream streams[STREAMS];
static _Atomic uint64_t last_tag;
static uint64_t operations = 20000;

static uint64_t draw(worker *me, uint64_t bound) {
    me->random = me->random * 6364136223846793005u + 1442695040888963407u;
    return (me->random >> 24) % bound;
}

static size_t draw_size(worker *me) {
    uint64_t kind = draw(me, 100);
    size_t most = kind < 50
                      ? page_bytes / 32
                      : (kind < 85 ? page_bytes / 2 : chosen->largest * page_bytes / (kind < 99 ? 4 : 1));
    return 1 + draw(me, most);
}

/* For calls that other threads' pins and uses, or full budgets, may rightly refuse. */
static bool allowed(ebb_status status) {
    REQUIRE(status == EBB_OK || status == EBB_ERROR_OUT_OF_MEMORY || status == EBB_ERROR_INVALID_STATE,
            "%s: %s", ebb_status_name(status), ebb_last_error());
    return status == EBB_OK;
}

/* Mostly the block's last stream; otherwise another, ordered after that one as a runtime would. */
static ebb_stream draw_stream(worker *me, slot *s) {
    ebb_stream next = draw(me, 4) ? s->last : streams[draw(me, STREAMS)];
    if (next != s->last) {
        drv_saved saved;
        DRV(enter(0, &saved));
        DRV(event_record(me->event, s->last));
        DRV(stream_wait_event(next, me->event));
        drv->leave(&saved);
        OK(ebb_record_stream(s->pointer, next));
    }
    return s->last = next;
}

static void fill_slot(worker *me, slot *s) {
    s->bytes = draw_size(me);
    s->own = s->last = streams[draw(me, STREAMS)];
    s->state = EBB_HOLD;
    ebb_status status = ebb_alloc(0, s->bytes, s->own, &s->pointer);
    REQUIRE(status == EBB_OK || (status == EBB_ERROR_OUT_OF_MEMORY && !s->pointer), "%s", ebb_last_error());
    if (s->pointer)
        OK(write_block(s->pointer, s->bytes, s->tag = ++last_tag, s->own));
}

static void act_on_block(worker *me, slot *s) {
    uint64_t choice = draw(me, 100);
    if (choice < 45) {
        OK(check_block(s->pointer, s->bytes, s->tag, draw_stream(me, s)));
    } else if (choice < 60) {
        OK(write_block(s->pointer, s->bytes, s->tag = ++last_tag, draw_stream(me, s)));
    } else if (choice < 85) {
        OK(check_block(s->pointer, s->bytes, s->tag, draw_stream(me, s)));
        OK(ebb_free(s->pointer));
        s->pointer = NULL;
    } else if (choice < 91) {
        s->state = EBB_HOLD + draw(me, 3);
        OK(ebb_set_state(s->pointer, s->state));
    } else if (choice < 96) {
        allowed(ebb_prefetch(s->pointer, 0, draw(me, 2)));
    } else if (choice < 97) {
        allowed(ebb_move(s->pointer, 0, draw(me, 2)));
    } else if (choice < 98) {
        OK(ebb_set_state(s->pointer, EBB_COMPUTE));
        OK(check_block(s->pointer, s->bytes, s->tag, draw_stream(me, s)));
        OK(ebb_set_state(s->pointer, s->state));
    } else if (allowed(ebb_pin(s->pointer))) {
        size_t host_bytes = host_bytes_of(s->pointer, s->bytes);
        OK(check_block(s->pointer, s->bytes, s->tag, draw_stream(me, s)));
        REQUIRE(host_bytes_of(s->pointer, s->bytes) == host_bytes, "a pinned block moved");
        OK(ebb_unpin(s->pointer));
    }
}

static void act_on_device(worker *me) {
    switch (draw(me, 4)) {
    case 0:
        allowed(ebb_sleep(0, NULL, true));
        break;
    case 1:
        allowed(ebb_wake(0, NULL));
        break;
    default:
        OK(ebb_trim(0));
    }
}

static void *work(void *context) {
    worker *me = context;
    sim_set_device(0);
    slot *s = NULL;
    for (int i = 0; i < ROUND_OPERATIONS; i++) {
        if (draw(me, 500) == 0) {
            act_on_device(me);
            continue;
        }
        /* Staying with a block puts its uses, and its free, right behind work that is still queued. */
        if (!s || draw(me, 3) == 0)
            s = &slots[draw(me, SLOTS)];
        pthread_mutex_lock(&s->mutex);
        (s->pointer ? act_on_block : fill_slot)(me, s);
        pthread_mutex_unlock(&s->mutex);
    }
    return NULL;
}

static void compare_counters(void) {
    uint64_t blocks = 0, bytes = 0, by_state[EBB_STATE_COUNT] = {0};
    for (const slot *s = slots; s < slots + SLOTS; s++) {
        blocks += s->pointer != NULL;
        bytes += s->pointer ? s->bytes : 0;
        by_state[s->state] += s->pointer ? s->bytes : 0;
    }
    ebb_stats stats = stats_of(0);
    REQUIRE(stats.blocks[EBB_SIZES_ALL].current == blocks, "the count of blocks is wrong");
    REQUIRE(stats.live_bytes[EBB_SIZES_ALL].current == bytes, "live bytes are wrong");
    REQUIRE(stats.total_mem[EBB_CPU] + stats.total_mem[EBB_CUDA] == bytes, "total_mem is wrong");
    REQUIRE(stats.total_mem[EBB_CUDA] <= chosen->budget * page_bytes,
            "more is on the device than fits there");
    for (int state = 0; state < EBB_STATE_COUNT; state++)
        REQUIRE(stats.state_mem[EBB_CPU][state] + stats.state_mem[EBB_CUDA][state] == by_state[state],
                "state_mem is wrong for state %d", state);
    sim_counts counts = sim_count();
    REQUIRE(counts.peak_device_bytes[0] <= chosen->budget * page_bytes,
            "device frames exceeded their budget");
    REQUIRE(counts.peak_host_bytes <= chosen->host_budget * page_bytes, "host frames exceeded their budget");
}

/* The pager goes on meanwhile, and counts a copy later than the simulator does. */
static void compare_traffic(void) {
    sim_counts before = sim_count();
    ebb_stats stats = stats_of(0);
    sim_counts after = sim_count();
    uint64_t uncounted_bytes = MOST_IN_TRANSIT * page_bytes;
    REQUIRE(before.bytes_to_host <= stats.bytes_to_host + uncounted_bytes &&
                stats.bytes_to_host <= after.bytes_to_host,
            "bytes_to_host is wrong");
    REQUIRE(before.bytes_to_device <= stats.bytes_to_device + uncounted_bytes &&
                stats.bytes_to_device <= after.bytes_to_device,
            "bytes_to_device is wrong");
}

static void configure_pages(const char *name, size_t pages) {
    char bytes[32];
    snprintf(bytes, sizeof bytes, "%zu", pages * page_bytes);
    OK(ebb_configure(name, bytes));
}

static void start(uint64_t seed, bool miniature) {
    chosen = &setups[seed % SETUPS];
    dense_kernels = miniature || chosen->largest == 1;
    incomplete_every = (unsigned[]){0, 50, 1}[seed % 3];
    sim_options options = sim_defaults();
    options.seed = seed;
    options.card_bytes = miniature ? 128 * MIB : GIB;
    options.miniature = miniature;
    options.stall_share = STALL_SHARE;
    if (miniature) {
        options.prompt_share = PROMPT_SHARE;
        options.address_bytes = 3 * GIB; /* keeps the table of pages at its usual size */
    }
    machine_start(&options, "auto", "auto");
    /* Small blocks get heaps of their own only with pages of 64 KiB or more. */
    page_bytes = miniature ? (seed % 5 ? 1 : 4) * SIM_MINIATURE_BYTES : PAGE;
    configure_pages("page_size", 1);
    configure_pages("budget", chosen->budget);
    configure_pages("host_budget", chosen->host_budget);
    OK(ebb_configure("check", chosen->check ? "on" : "off"));
    OK(ebb_configure("prefetch", chosen->no_prefetch ? "off" : "on"));
    OK(ebb_enable_moves());
    for (int i = 1; i < STREAMS; i++)
        streams[i] = new_stream();
    for (int i = 0; i < SLOTS; i++)
        pthread_mutex_init(&slots[i].mutex, NULL);
}

static void run_round(worker *workers) {
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0, "no thread");
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    compare_counters();
    compare_traffic();
}

static void add_to(totals *sum, uint64_t done) {
    ebb_stats stats = stats_of(0);
    sim_counts counts = sim_count();
    sum->operations += done;
    sum->fetches += counts.copies_to_device;
    sum->copied_evictions += counts.copies_to_host;
    sum->unchanged_pages += stats.unchanged_bytes / page_bytes;
    sum->refusals += stats.out_of_memory_count;
}

static void run_seed(uint64_t seed, bool miniature, uint64_t wanted) {
    start(seed, miniature);
    worker workers[THREADS];
    drv_saved saved;
    DRV(enter(0, &saved));
    for (int i = 0; i < THREADS; i++) {
        workers[i].random = seed * THREADS + i;
        DRV(event_create(false, &workers[i].event));
    }
    uint64_t done = 0;
    for (; done < wanted; done += (uint64_t)THREADS * ROUND_OPERATIONS)
        run_round(workers);
    for (slot *s = slots; s < slots + SLOTS; s++) {
        if (s->pointer)
            OK(check_block(s->pointer, s->bytes, s->tag, s->last));
        OK(ebb_free(s->pointer));
    }
    for (int i = 0; i < THREADS; i++)
        DRV(event_destroy(workers[i].event));
    drv->leave(&saved);
    add_to(&shared_totals[miniature], done);
    machine_stop();
}

START_TEST(miniature_machine) {
    run_seed((uint64_t)_i, true, operations);
}

START_TEST(full_size_machine) {
    run_seed((uint64_t)_i, false, operations / FULL_SIZE_RATIO + 1);
}

/* An eviction without a copy is counted in bytes, and covers a page at most. */
static void print_totals(const char *machine, const totals *sum) {
    printf(
        "%s: %" PRIu64 " operations, %" PRIu64 " fetches, %" PRIu64
        " evictions with a copy and at least %" PRIu64 " without, %" PRIu64 " refusals for lack of memory\n",
        machine, sum->operations, sum->fetches, sum->copied_evictions, sum->unchanged_pages, sum->refusals);
}

int main(int argc, char **argv) {
    operations = argc > 1 ? strtoull(argv[1], NULL, 10) : operations;
    int first = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    int seeds = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 3 * SETUPS;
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
