/* The closing summary against jobs that were measured, in virtual time. */
#include <stdio.h>
#include <stdlib.h>

#include "device/library.h"
#include "policy/kernels.h"
#include "tests/policy/jobs.h"
#include "tests/stderr.h"
#include "tests/suites.h"

enum { LAYERS = 8, WARM_STEPS = 3, STEPS = 4 };

static model net;

static void start(const char *budget, double link_bytes_per_s) {
    sim_options options = sim_defaults();
    options.timed = true;
    options.packed_share = 1; /* packing these gigabytes on the CPU would take minutes */
    options.in_bytes_per_s = options.out_bytes_per_s = link_bytes_per_s;
    options.both_bytes_per_s = 1.7 * link_bytes_per_s;
    ck_assert_ptr_nonnull(sim_start(&options));
    OK(ebb_configure("simulate", "timed"));
    OK(ebb_configure("budget", budget));
    OK(ebb_enable_moves());
    model_init(&net, LAYERS, 4096, 11008, 2);
}

static void stop(void) {
    ebb_shutdown();
    sim_stop();
}

static void decode(void) {
    infer(&net, 1);
}

static void prompt(void) {
    infer(&net, 16384);
}

static void train(void) {
    forward_backward(&net, 2048);
    optimize(&net);
}

static double lost_s(void) {
    ebb_stats stats = {.struct_bytes = sizeof stats};
    OK(ebb_get_counters(0, &stats));
    return (double)stats.lost_ns / 1e9;
}

static const struct {
    void (*step)(void);
    const char *budget;
    double link_bytes_per_s;
} jobs[] = {{decode, "2GiB", 55e9},  {decode, "2GiB", 12e9}, {prompt, "2.5GiB", 55e9},
            {prompt, "2.5GiB", 6e9}, {train, "7GiB", 55e9},  {train, "7GiB", 12e9}};

static double measure(int job, const char *budget, double *estimate_s) {
    start(budget, jobs[job].link_bytes_per_s);
    double began_s = 0, lost_before_s = 0;
    for (int step = -WARM_STEPS; step < STEPS; step++) {
        jobs[job].step();
        double now_s = seconds_when_idle();
        *estimate_s = lost_s() - lost_before_s;
        if (step == -1) {
            began_s = now_s;
            lost_before_s = lost_s();
        }
    }
    double took_s = seconds_when_idle() - began_s;
    stop();
    return took_s;
}

START_TEST(the_estimate_is_within_a_tenth_of_the_paged_time) {
    catch_stderr();
    double estimate_s = 0, resident_s = measure(_i, "auto", &estimate_s);
    ck_assert(estimate_s == 0 && !caught_stderr()[0]);
    double paged_s = measure(_i, jobs[_i].budget, &estimate_s);
    ck_assert_double_eq_tol(estimate_s, paged_s - resident_s, paged_s / 10);
}

/* Every other launch reads a host block in place. The host is the limit in the first job, and the link in the
 * second. */
static const size_t settled_read_bytes[] = {MIB, 8 * MIB};

static double read_again_and_again(const tensor *read, int launches) {
    const driver *drv = sim_current();
    tensor hot = net.weights[0][0].value;
    double began_s = seconds_when_idle();
    for (int i = 0; i < launches; i++) {
        launch(1, &hot, 1, 0, MICROSECOND, 1);
        drv->swap_clock(drv->now_ns() + 20 * MICROSECOND);
        ebb_use *use = NULL;
        OK(ebb_use_begin(&(ebb_use_desc){.struct_bytes = sizeof(ebb_use_desc),
                                         .flags = EBB_USE_ONCE | EBB_USE_COMPLETE,
                                         .ranges = &(ebb_range){read->pointer, read->bytes},
                                         .range_count = 1},
                         &use));
        sim_range touched = {read->pointer, read->bytes};
        REQUIRE(!sim_launch(NULL, &touched, 1, MICROSECOND, 1, NULL, NULL), "%s", drv->last_error());
        ebb_use_end(use);
        if (i % 100 == 0)
            seconds_when_idle();
    }
    return seconds_when_idle() - began_s;
}

START_TEST(the_estimate_holds_while_the_pager_is_settled) {
    enum { LAUNCHES = 10000 };
    catch_stderr();
    start("2GiB", 55e9);
    tensor read = new_tensor(settled_read_bytes[_i]);
    read_again_and_again(&read, LAUNCHES);
    double resident_s = read_again_and_again(&read, LAUNCHES);
    OK(ebb_set_placement(EBB_PLACEMENT_CUDA)); /* so that nothing makes way for the next block */
    read = new_tensor(GIB);
    read = (tensor){(char *)read.pointer + GIB / 2, settled_read_bytes[_i]};
    read_again_and_again(&read, LAUNCHES);
    for (int tries = 0; lib.reporting; read_again_and_again(&read, LAUNCHES))
        ck_assert_int_lt(tries++, 16);
    sim_current()->swap_clock(sim_current()->now_ns() + SECOND); /* so that a new stretch begins */
    double lost_before_s = lost_s(), paged_s = read_again_and_again(&read, LAUNCHES);
    ebb_stats stats = {.struct_bytes = sizeof stats};
    OK(ebb_get_counters(0, &stats));
    ck_assert(!lib.reporting && stats.in_place_bytes >= LAUNCHES * read.bytes);
    ck_assert_double_eq_tol(lost_s() - lost_before_s, paged_s - resident_s, paged_s / 10);
    stop();
}

START_TEST(a_run_in_place_counts_by_its_time_with_the_link_to_itself) {
    kernel k = {0};
    kernel_learn(&k, &(run){.took_ns = MILLISECOND, .all_link_ns = 50 * MILLISECOND});
    run in_place = {.took_ns = 16 * MILLISECOND, .host_link_ns = 10 * MILLISECOND, .shared_ns = 1};
    kernel_learn(&k, &in_place);
    ck_assert_uint_eq(kernel_link_bytes(&k, 2 * MIB), 2 * MIB);
    in_place.shared_ns = 0;
    kernel_learn(&k, &in_place);
    ck_assert_uint_eq(kernel_link_bytes(&k, 2 * MIB), 3 * MIB);
}

/* The kernel's one operand is larger than the budget, and it passes over that once, or many times. The
 * host waits for each launch, or queues many. */
static const struct {
    double passes;
    int queued;
} oversized[] = {{1, 1}, {3, 1}, {30, 1}, {1, 50}, {30, 50}, {30, 90}};

START_TEST(the_cost_covers_a_kernel_that_never_fits) {
    enum { LAUNCHES = 100 };
    catch_stderr();
    start("2GiB", 55e9);
    decode();
    tensor operand = new_tensor(3 * GIB);
    double began_s = seconds_when_idle(), lost_before_s = lost_s();
    for (int i = 0; i < LAUNCHES; i++) {
        launch(UINT64_MAX, &operand, 1, 0, MILLISECOND, oversized[_i].passes);
        if ((i + 1) % oversized[_i].queued)
            continue;
        seconds_when_idle();
        lost_s(); /* as a real job's reporter does */
    }
    double paged_s = seconds_when_idle() - began_s, estimate_s = lost_s() - lost_before_s;
    stop();
    ck_assert_ptr_null(strstr(caught_stderr(), "may have lost up to "));
    ck_assert_double_eq_tol(estimate_s, paged_s - LAUNCHES * 1e-3, paged_s / 10);
}

START_TEST(the_job_fits_in_the_budget_that_the_summary_gives) {
    catch_stderr();
    double estimate_s = 0;
    measure(2 * _i, jobs[2 * _i].budget, &estimate_s);
    char budget[32] = "";
    SAID("would fit with --budget ");
    ck_assert_int_eq(sscanf(strstr(caught_stderr(), "--budget "), "--budget %31[^B]", budget), 1);
    size_t said_bytes = strlen(caught_stderr());
    measure(2 * _i, budget, &estimate_s);
    ck_assert_uint_eq(strlen(caught_stderr()), said_bytes);
}

START_TEST(the_summary_has_the_peaks_from_before_a_reset) {
    catch_stderr();
    start("2GiB", 55e9);
    OK(ebb_free(new_tensor(3 * GIB).pointer));
    OK(ebb_trim(0));
    ebb_stats before = {.struct_bytes = sizeof before}, after = before;
    OK(ebb_get_counters(0, &before));
    OK(ebb_reset_peaks(0));
    OK(ebb_get_counters(0, &after));
    ck_assert_uint_lt(after.host_frame_bytes.peak, before.host_frame_bytes.peak - GIB);
    stop();
    char peaks[128];
    snprintf(peaks, sizeof peaks, "2.00 GiB on the device and %s on the host",
             format_size(before.host_frame_bytes.peak).text);
    SAID(peaks);
}

/* As in a program that ends with cudaDeviceReset. Its last second counts too. */
START_TEST(the_cost_outlasts_the_primary_context) {
    catch_stderr();
    start("2GiB", 55e9);
    for (int step = 0; step < STEPS; step++)
        decode();
    double before_s = lost_s();
    OK(ebb_primary_release(0));
    ck_assert(before_s > 0 && lost_s() >= before_s);
    stop();
    SAID("paging cost about");
}

/* A training job in MiB, beside the model's 3088 MiB of weights. */
typedef struct shape {
    size_t layer, logits, gradients, temporaries, evaluation; /* `layer` is what each of SHAPE_LAYERS keeps */
    bool checkpoints, can_fuse, fuses;
} shape;

enum { SHAPE_LAYERS = 32, LAYERS_A_CHECKPOINT = 4 };

static void *allocate_in(ebb_phase phase, unsigned flags, size_t mib) {
    ebb_op_begin(&(ebb_op_desc){.struct_bytes = sizeof(ebb_op_desc), .phase = phase, .flags = flags});
    void *pointer = new_tensor(mib * MIB).pointer;
    ebb_op_end();
    return pointer;
}

static void step_in_shape(const shape *s) {
    void *kept[SHAPE_LAYERS], *gradients[SHAPE_LAYERS];
    for (int i = 0; i < SHAPE_LAYERS; i++)
        kept[i] =
            s->checkpoints && i % LAYERS_A_CHECKPOINT ? NULL : allocate_in(EBB_PHASE_FORWARD, 0, s->layer);
    void *logits = allocate_in(EBB_PHASE_FORWARD, 0, s->logits);
    OK(ebb_free(allocate_in(EBB_PHASE_BACKWARD, 0, 1)));
    OK(ebb_free(logits));
    for (int i = SHAPE_LAYERS; i-- > 0;) {
        for (int j = i; !kept[j]; j--)
            kept[j] = allocate_in(EBB_PHASE_BACKWARD, EBB_OP_RECOMPUTES, s->layer);
        gradients[i] = allocate_in(EBB_PHASE_BACKWARD, 0, s->gradients / SHAPE_LAYERS);
        OK(ebb_free(kept[i]));
    }
    OK(ebb_free(allocate_in(EBB_PHASE_OPTIMIZER, s->can_fuse && !s->fuses ? EBB_OP_FUSABLE : 0,
                            s->fuses ? 1 : s->temporaries + 1)));
    for (int i = 0; i < SHAPE_LAYERS; i++)
        OK(ebb_free(gradients[i]));
    OK(ebb_free(allocate_in(EBB_PHASE_OTHER, 0, s->evaluation)));
}

static double peak_gib_of(const shape *s) {
    catch_stderr();
    start("2GiB", 55e9);
    for (int step = 0; step < STEPS; step++)
        step_in_shape(s);
    ebb_stats stats = {.struct_bytes = sizeof stats};
    OK(ebb_get_counters(0, &stats));
    stop();
    return (double)stats.live_bytes[EBB_SIZES_ALL].peak / GIB;
}

#define FUSE "less, give the optimizer fused=True."
#define CHECKPOINT "less, use gradient checkpointing."

static const struct {
    shape shape;
    const char *advice;
} advised[] = {{{.layer = 4, .temporaries = 1500, .can_fuse = true}, FUSE},
               {{.layer = 32, .temporaries = 3000, .can_fuse = true}, FUSE},
               {{.layer = 128}, CHECKPOINT},
               {{.layer = 128, .logits = 512}, CHECKPOINT},
               {{.layer = 128, .gradients = 2048}, CHECKPOINT}};

START_TEST(following_the_advice_saves_what_it_says_and_ends_it) {
    shape job = advised[_i].shape;
    double before_gib = peak_gib_of(&job);
    SAID(advised[_i].advice);
    char *unit = NULL;
    double promised_gib = strtod(strstr(caught_stderr(), "up to about ") + strlen("up to about "), &unit);
    ck_assert(!strncmp(unit, " GiB", 4));
    job.fuses = job.can_fuse;
    job.checkpoints = !job.can_fuse;
    double saved_gib = before_gib - peak_gib_of(&job);
    ck_assert_double_le(saved_gib, 1.05 * promised_gib);
    ck_assert_double_ge(saved_gib, promised_gib * 2 / 3); /* a quarter of the layers stay as checkpoints */
    ck_assert_ptr_null(strstr(caught_stderr(), advised[_i].advice));
}

static const shape beyond_advice[] = {{.layer = 512, .checkpoints = true},
                                      {.layer = 4, .logits = 3000},
                                      {.layer = 64, .gradients = 2048},
                                      {.layer = 4, .temporaries = 3000},
                                      {.layer = 44, .temporaries = 1500, .can_fuse = true},
                                      {.layer = 128, .evaluation = 4000},
                                      {.layer = 4, .temporaries = 100, .can_fuse = true},
                                      {.layer = 1, .evaluation = 1500}};

START_TEST(no_advice_is_given_that_the_figures_do_not_prove) {
    peak_gib_of(&beyond_advice[_i]);
    SAID("would fit with --budget");
    ck_assert_ptr_null(strstr(caught_stderr(), "To need"));
}

START_TEST(a_job_that_ran_out_of_memory_is_promised_no_budget) {
    catch_stderr();
    start("2GiB", 55e9);
    void *pointer = NULL;
    EXPECT(ebb_alloc(0, 200 * GIB, NULL, &pointer), EBB_ERROR_OUT_OF_MEMORY);
    OK(ebb_reset_totals(0));
    stop();
    SAID("ran out of memory when it asked for 200.00 GiB beside the 3.02 GiB that it held");
    ck_assert(!strstr(caught_stderr(), "would fit") && !strstr(caught_stderr(), "stalled"));
}

/* As a memory fraction does, which no flag overrides. */
START_TEST(a_job_that_lowers_its_own_budget_is_not_told_to_use_the_flag) {
    catch_stderr();
    start("8GiB", 55e9);
    OK(ebb_set_budget(0, 2 * GIB));
    decode();
    stop();
    SAID("but has set its own budget to 2.00 GiB");
}

void add_summary_tests(Suite *suite) {
    TCase *tests = add_lockstep_case(suite, "summary");
    tcase_add_loop_test(tests, the_estimate_is_within_a_tenth_of_the_paged_time, 0,
                        sizeof jobs / sizeof *jobs);
    tcase_add_loop_test(tests, the_estimate_holds_while_the_pager_is_settled, 0, 2);
    tcase_add_test(tests, a_run_in_place_counts_by_its_time_with_the_link_to_itself);
    tcase_add_loop_test(tests, the_cost_covers_a_kernel_that_never_fits, 0,
                        sizeof oversized / sizeof *oversized);
    tcase_add_loop_test(tests, the_job_fits_in_the_budget_that_the_summary_gives, 0, 3);
    tcase_add_test(tests, the_summary_has_the_peaks_from_before_a_reset);
    tcase_add_test(tests, the_cost_outlasts_the_primary_context);
    tcase_add_loop_test(tests, following_the_advice_saves_what_it_says_and_ends_it, 0,
                        sizeof advised / sizeof *advised);
    tcase_add_loop_test(tests, no_advice_is_given_that_the_figures_do_not_prove, 0,
                        sizeof beyond_advice / sizeof *beyond_advice);
    tcase_add_test(tests, a_job_that_ran_out_of_memory_is_promised_no_budget);
    tcase_add_test(tests, a_job_that_lowers_its_own_budget_is_not_told_to_use_the_flag);
}
