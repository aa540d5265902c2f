/* Jobs that are larger than the card and the host together, against the time that the disk needs. */
#include "tests/policy/disk.h"

#include <stdio.h>
#include <stdlib.h>

#include "tests/policy/jobs.h"

#define PACKED_SHARE 0.71
#define WORKING_BYTES (512.0 * MIB)
enum { WARM_STEPS = 2, MEASURED_STEPS = 2 };

typedef struct outcome {
    double seconds, read_bytes, written_bytes; /* in a step */
    double peak_bytes, first_written_bytes;
} outcome;

static model net;

static ebb_stats stats_now(void) {
    ebb_stats stats = {.struct_bytes = sizeof stats};
    OK(ebb_get_stats(0, &stats));
    return stats;
}

static void start(double link_gb_per_s, double budget_bytes, double host_bytes) {
    start_packing_to(PACKED_SHARE, link_gb_per_s, budget_bytes);
    configure_bytes("host_budget", host_bytes);
    OK(ebb_configure("disk_budget", "64GiB"));
}

static outcome measure(void (*step)(void), int warm_steps) {
    for (int i = 0; i < warm_steps; i++)
        step();
    double began_s = seconds_when_idle();
    ebb_stats before = stats_now();
    for (int i = 0; i < MEASURED_STEPS; i++)
        step();
    double seconds = seconds_when_idle() - began_s;
    ebb_stats after = stats_now();
    ebb_shutdown();
    sim_stop();
    return (outcome){seconds / MEASURED_STEPS,
                     (double)(after.bytes_from_disk - before.bytes_from_disk) / MEASURED_STEPS,
                     (double)(after.bytes_to_disk - before.bytes_to_disk) / MEASURED_STEPS,
                     (double)after.live_bytes[EBB_SIZES_ALL].peak, (double)before.bytes_to_disk};
}

static void decode(void) {
    infer(&net, 1);
}

static void prompt(void) {
    infer(&net, 4096);
}

static void train(void) {
    forward_backward(&net, 2048);
    optimize(&net);
}

static const struct {
    const char *name;
    void (*step)(void);
    double link_gb_per_s, most_time;
} readers[] = {{"decode", decode, 55, 1.15}, {"decode", decode, 12, 1.15}, {"prompt", prompt, 25, 1.15}};

START_TEST(weights_are_written_once_and_read_at_the_rate_of_the_disk) {
    start(readers[_i].link_gb_per_s, 3 * GIB, 3 * GIB);
    model_init(&net, 32, 4096, 11008, 2);
    outcome o = measure(readers[_i].step, WARM_STEPS);
    double beyond_bytes = PACKED_SHARE * o.peak_bytes - 6.0 * GIB + WORKING_BYTES;
    double time = o.seconds / (beyond_bytes / sim_defaults().disk_read_bytes_per_s);
    printf("simulated %s from the disk, link %.0f GB/s: %.3f s (%.2f), %.2f GiB read a step, %.2f GiB "
           "written in all\n",
           readers[_i].name, readers[_i].link_gb_per_s, o.seconds, time, o.read_bytes / GIB,
           o.first_written_bytes / GIB);
    fflush(stdout);
    ck_assert_double_le(time, readers[_i].most_time);
    ck_assert_double_eq(o.written_bytes, 0);
    ck_assert_double_le(o.first_written_bytes, PACKED_SHARE * o.peak_bytes);
}

/* Each weight is written again, as transformers does. A launch then needs half of the card. */
START_TEST(decoding_soon_forgets_how_it_began) {
    start(55, 3 * GIB, 3 * GIB);
    model_init(&net, 32, 4096, 11008, 2);
    double weight_bytes = (double)stats_now().live_bytes[EBB_SIZES_ALL].current;
    for (size_t n = 0; n < net.layers * MATRICES; n++)
        launch(1, &net.weights[n / MATRICES][n % MATRICES].value, 1, 1, 50000, 1.05);
    for (size_t i = 0; i < 2; i++) { /* the second ends the quarantine of the first */
        tensor result = new_tensor(i ? MIB : 3 * GIB / 2);
        launch(2, &result, 1, 1, 1000000, 25);
        OK(ebb_free(result.pointer));
    }
    outcome o = measure(decode, WARM_STEPS);
    double beyond_bytes = PACKED_SHARE * weight_bytes - 6.0 * GIB + WORKING_BYTES;
    printf("simulated decode from the disk, after a peak: %.3f s, %.2f GiB read a step (%.2f), %.2f GiB "
           "written in all\n",
           o.seconds, o.read_bytes / GIB, o.read_bytes / beyond_bytes, o.first_written_bytes / GIB);
    fflush(stdout);
    ck_assert_double_le(o.read_bytes, 1.05 * beyond_bytes);
    ck_assert_double_eq(o.written_bytes, 0);
}

static tensor workspace;

/* As on a card: each product has a workspace, and a launch has a false pointer to a weight of the layer
 * before. */
static void decode_with_clutter(void) {
    for (size_t n = 0; n < net.layers * MATRICES; n++) {
        tensor weight = net.weights[n / MATRICES][n % MATRICES].value;
        launch(1 + n % MATRICES, (tensor[]){weight, workspace}, 2, 1, 30000, 25);
        if (n % MATRICES == 4 && n > MATRICES)
            launch(1 + MATRICES, &net.weights[n / MATRICES - 1][5].value, 1, 0, 5000, 25);
        for (size_t i = 0; i < 8; i++)
            launch(2 + MATRICES, &workspace, 1, 1, 5000, 25);
    }
}

START_TEST(the_disk_stays_busy_beside_large_launches_and_hot_pages) {
    start(55, 3 * GIB, 3 * GIB);
    model_init(&net, 32, 4096, 11008, 2);
    workspace = new_tensor(32 * MIB);
    outcome o = measure(decode_with_clutter, WARM_STEPS);
    double beyond_bytes = PACKED_SHARE * o.peak_bytes - 6.0 * GIB + WORKING_BYTES;
    double busy = o.read_bytes / sim_defaults().disk_read_bytes_per_s / o.seconds;
    printf(
        "simulated decode from the disk, with clutter: %.3f s, %.2f GiB read a step (%.2f), busy for %.2f\n",
        o.seconds, o.read_bytes / GIB, o.read_bytes / beyond_bytes, busy);
    fflush(stdout);
    ck_assert_double_le(o.read_bytes, 1.05 * beyond_bytes);
    ck_assert_double_ge(busy, 0.97);
}

/* Each step takes the weights in a new order, so the forecast is wrong about most weights. */
static void decode_shuffled(void) {
    static unsigned seed;
    for (size_t i = net.layers * MATRICES; i > 1; i--) {
        size_t other = (size_t)rand_r(&seed) % i;
        parameter *a = &net.weights[(i - 1) / MATRICES][(i - 1) % MATRICES];
        parameter *b = &net.weights[other / MATRICES][other % MATRICES], kept = *a;
        *a = *b;
        *b = kept;
    }
    decode();
}

START_TEST(a_wrong_forecast_wastes_few_reads) {
    start(55, 3 * GIB, 3 * GIB);
    model_init(&net, 32, 4096, 4096, 4);
    outcome o = measure(decode_shuffled, WARM_STEPS);
    double beyond_bytes = PACKED_SHARE * o.peak_bytes - 6.0 * GIB + WORKING_BYTES;
    printf("simulated decode from the disk, in no order: %.3f s, %.2f GiB read a step (%.2f)\n", o.seconds,
           o.read_bytes / GIB, o.read_bytes / beyond_bytes);
    fflush(stdout);
    ck_assert_double_le(o.read_bytes, 1.15 * beyond_bytes);
}

START_TEST(a_model_that_is_idle_makes_way) {
    static model idle;
    start(55, 2 * GIB, 2 * GIB);
    model_init(&net, 8, 4096, 11008, 2);
    model_init(&idle, 12, 4096, 11008, 2);
    for (int i = 0; i < 4; i++)
        infer(&idle, 1);
    ck_assert_double_eq(measure(decode, 48).read_bytes, 0);
}

/* The bound is for a fifth of the state, which is read and written once in each step. */
START_TEST(training_stays_near_the_time_of_the_disk) {
    const sim_options rates = sim_defaults();
    start(25, 0, 0);
    model_init(&net, 12, 2048, 5632, 4);
    double peak_bytes = measure(train, 0).peak_bytes;
    start(25, peak_bytes * (_i ? 0.25 : 0.4), peak_bytes * (_i ? 0.25 : 0.4));
    model_init(&net, 12, 2048, 5632, 4);
    outcome o = measure(train, 5);
    double beyond_bytes =
        _i ? (PACKED_SHARE - 0.5) * peak_bytes + WORKING_BYTES : PACKED_SHARE * peak_bytes / 5;
    double time = o.seconds /
                  (beyond_bytes / rates.disk_read_bytes_per_s + beyond_bytes / rates.disk_write_bytes_per_s);
    printf("simulated training with %s beyond the memory: %.3f s (%.2f), %.2f GiB read and %.2f GiB written "
           "a step of %.1f\n",
           _i ? "half" : "a fifth", o.seconds, time, o.read_bytes / GIB, o.written_bytes / GIB,
           peak_bytes / GIB);
    fflush(stdout);
    ck_assert_double_le(time, _i ? 1.15 : 0.3);
}

void add_disk_tests(Suite *suite) {
    TCase *tests = add_case(suite, "disk");
    tcase_add_loop_test(tests, weights_are_written_once_and_read_at_the_rate_of_the_disk, 0,
                        sizeof readers / sizeof *readers);
    tcase_add_test(tests, decoding_soon_forgets_how_it_began);
    tcase_add_test(tests, the_disk_stays_busy_beside_large_launches_and_hot_pages);
    tcase_add_test(tests, a_wrong_forecast_wastes_few_reads);
    tcase_add_test(tests, a_model_that_is_idle_makes_way);
    tcase_add_loop_test(tests, training_stays_near_the_time_of_the_disk, 0, 2);
}
