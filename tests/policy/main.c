/* The paging policy against what a job has to move at the least. Time is virtual, so nothing here depends on
 * the machine. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/policy/disk.h"
#include "tests/policy/jobs.h"
#include "tests/policy/loops.h"
#include "tests/policy/serving.h"

typedef struct scenario {
    const char *name;
    void (*step)(model *m, int number);
    size_t layers, width, inner, weight_bytes;
    double budget_share; /* of the resident peak */
    double link_gb_per_s;
    double most_traffic; /* bytes over the link, over the least possible */
    double most_time;    /* a step, over the larger of its resident time and its link time */
    bool trains;
    bool tight_host; /* the job needs 90% of both budgets together */
} scenario;

/* Averages for one step. */
typedef struct outcome {
    double seconds, bytes_in, bytes_out, peak_bytes;
    double pinned_bytes, first_seconds, first_pinned_bytes; /* the first has the start of the job in it */
} outcome;

enum { WARM_STEPS = 4, MEASURED_STEPS = 4, FEW_FRAMES = 16 };

static void decode(model *m, int number) {
    (void)number;
    infer(m, 1);
}

static void prompt(model *m, int number) {
    (void)number;
    infer(m, 16384);
}

static void train(model *m, size_t tokens) {
    forward_backward(m, tokens);
    optimize(m);
}

static void state(model *m, int number) {
    (void)number;
    train(m, 4096);
}

static void activations(model *m, int number) {
    (void)number;
    train(m, 24576);
}

static void lengths(model *m, int number) {
    static const size_t tokens[] = {4096, 3000, 3500, 2600, 4000, 3200, 4096, 3700};
    train(m, tokens[number]);
}

static void accumulate(model *m, int number) {
    forward_backward(m, 4096);
    forward_backward(m, 4096);
    state(m, number);
}

/* The pattern breaks in the warm steps; the measured ones must be as good as ever. */
static void interrupted(model *m, int number) {
    for (int token = 0; number == 1 && token < 20; token++)
        infer(m, 1);
    if (number == 2)
        infer(m, 8192);
    state(m, number);
}

static const scenario scenarios[] = {
    {"decode", decode, 32, 4096, 11008, 2, 0.65, 55, 1.25, 1.25, false, false},
    {"decode, slow link", decode, 32, 4096, 11008, 2, 0.65, 12, 1.25, 1.25, false, false},
    {"prompt", prompt, 32, 4096, 11008, 2, 0.62, 55, 1.3, 1.25, false, false},
    {"prompt, slow link", prompt, 32, 4096, 11008, 2, 0.62, 12, 1.3, 1.5, false, false},
    {"state", state, 24, 2048, 5632, 4, 0.5, 55, 1.3, 1.6, true, false},
    {"state, slow link", state, 24, 2048, 5632, 4, 0.5, 12, 1.3, 1.6, true, false},
    {"state, slow link, tight host", state, 24, 2048, 5632, 4, 0.5, 12, 1.4, 1.8, true, true},
    {"activations", activations, 24, 2048, 5632, 2, 0.9, 55, 1.65, 1.15, true, false},
    {"changing lengths", lengths, 24, 2048, 5632, 4, 0.5, 55, 1.3, 1.7, true, false},
    {"accumulation", accumulate, 24, 2048, 5632, 4, 0.6, 55, 1.5, 2.2, true, false},
    {"interrupted", interrupted, 24, 2048, 5632, 4, 0.5, 55, 1.3, 1.6, true, false},
};

static void start(double link_gb_per_s, double budget_bytes) {
    start_packing_to(1, link_gb_per_s, budget_bytes);
}

static outcome run(const scenario *s, double peak_bytes) {
    static model m;
    start(s->link_gb_per_s, peak_bytes * s->budget_share);
    if (s->tight_host && peak_bytes > 0)
        configure_bytes("host_budget", peak_bytes / 0.9 - peak_bytes * s->budget_share);
    model_init(&m, s->layers, s->width, s->inner, s->weight_bytes);
    double began = 0, first_seconds = 0, first_pinned_bytes = 0;
    sim_counts before = {0};
    for (int number = 0; number < WARM_STEPS + MEASURED_STEPS; number++) {
        if (number == WARM_STEPS) {
            began = seconds_when_idle();
            before = sim_count();
        }
        s->step(&m, number);
        double now = seconds_when_idle();
        first_seconds = number ? first_seconds : now;
        first_pinned_bytes = number ? first_pinned_bytes : (double)sim_count().peak_host_bytes;
    }
    sim_counts after = sim_count();
    ebb_stats stats = {.struct_bytes = sizeof stats};
    OK(ebb_get_stats(0, &stats));
    double in_place_bytes = (double)(after.in_place_bytes - before.in_place_bytes);
    outcome o = {.seconds = (seconds_when_idle() - began) / MEASURED_STEPS,
                 .bytes_in = ((double)(after.bytes_to_device - before.bytes_to_device) + in_place_bytes) /
                             MEASURED_STEPS,
                 .bytes_out = (double)(after.bytes_to_host - before.bytes_to_host) / MEASURED_STEPS,
                 .peak_bytes = (double)stats.live_bytes[EBB_SIZES_ALL].peak,
                 .pinned_bytes = (double)stats.peak_pinned_host_bytes,
                 .first_seconds = first_seconds,
                 .first_pinned_bytes = first_pinned_bytes};
    ebb_shutdown();
    sim_stop();
    return o;
}

START_TEST(paging_stays_near_its_bound) {
    const scenario *s = &scenarios[_i];
    outcome resident = run(s, 0);
    ck_assert_double_eq(resident.bytes_in + resident.bytes_out, 0);
    outcome paged = run(s, resident.peak_bytes);

    double over_bytes = resident.peak_bytes * (1 - s->budget_share);
    double link_seconds = over_bytes / (s->link_gb_per_s * 1e9) * (s->trains ? 2 * 55.0 / 95 : 1);
    double time = paged.seconds / (link_seconds > resident.seconds ? link_seconds : resident.seconds);
    double traffic = (s->trains ? (paged.bytes_in + paged.bytes_out) / 2 : paged.bytes_in) / over_bytes;
    printf("simulated %-28s resident %.3f s, link %.3f s, paged %.3f s (%.2f); %.2f of the least traffic\n",
           s->name, resident.seconds, link_seconds, paged.seconds, time, traffic);
    double first_loss = (paged.first_seconds - paged.seconds) - (resident.first_seconds - resident.seconds);
    printf("  pinned %.2f of the overflow; the first step lost %.2f s for each GiB pinned\n",
           paged.pinned_bytes / over_bytes, first_loss / (paged.first_pinned_bytes / GIB));
    fflush(stdout);
    ck_assert_double_le(paged.pinned_bytes, 1.25 * over_bytes + FEW_FRAMES * 64 * MIB);
    ck_assert_double_le(traffic, s->most_traffic);
    ck_assert_double_le(time, s->most_time);
    if (!s->trains) /* a weight that was written back once is never written again */
        ck_assert_double_le(paged.bytes_out, over_bytes / 10);
}
END_TEST

START_TEST(a_few_rows_of_a_huge_table_do_not_fetch_it) {
    start(55, 1.0 * GIB);
    tensor table = new_tensor(2 * GIB);
    seconds_when_idle();
    sim_counts before = sim_count();
    for (int step = 0; step < 50; step++) {
        tensor operands[] = {table, new_tensor(4 * MIB)};
        launch(1, operands, 2, 1, 10000, 0.002);
        OK(ebb_free(operands[1].pointer));
        seconds_when_idle();
    }
    sim_counts after = sim_count();
    ck_assert_uint_lt(after.bytes_to_device - before.bytes_to_device + after.bytes_to_host -
                          before.bytes_to_host,
                      table.bytes / 16);
    ebb_shutdown();
    sim_stop();
}
END_TEST

START_TEST(arrays_that_each_step_replaces_are_fetched) {
    enum { FIELDS = 60, STEPS = 8 };
    start(55, 0.6 * FIELDS * 64 * MIB);
    tensor fields[FIELDS];
    for (int i = 0; i < FIELDS; i++)
        fields[i] = new_tensor(64 * MIB);
    sim_counts before = {0};
    for (int step = 0; step < STEPS; step++) {
        before = sim_count();
        for (int i = 0; i < FIELDS; i++) {
            tensor operands[] = {fields[i], new_tensor(64 * MIB)};
            launch(1, operands, 2, 1, 40000, 1);
            OK(ebb_free(fields[i].pointer));
            fields[i] = operands[1];
        }
        seconds_when_idle();
    }
    ck_assert_uint_eq(sim_count().in_place_bytes, before.in_place_bytes);
    ebb_shutdown();
    sim_stop();
}
END_TEST

/* Each prompt has a new length, and needs the weights on the device. */
START_TEST(prompts_leave_the_same_weights_on_the_host) {
    enum { WARM_PROMPTS = 2, PROMPTS = 3, PASSES = 9 };
    static model m;
    start(55, 4.0 * GIB);
    model_init(&m, 16, 4096, 11008, 2);
    ebb_stats stats = {.struct_bytes = sizeof stats};
    OK(ebb_get_stats(0, &stats));
    double over_bytes = (double)stats.live_bytes[EBB_SIZES_ALL].current - 4.0 * GIB;
    sim_counts before = {0};
    for (int number = -WARM_PROMPTS; number < PROMPTS; number++) {
        before = number ? before : sim_count();
        for (int pass = 0; pass < PASSES; pass++) {
            infer(&m, pass ? 1 : (size_t)(1000 + 130 * number));
            seconds_when_idle();
        }
    }
    sim_counts after = sim_count();
    uint64_t in =
        after.bytes_to_device - before.bytes_to_device + after.in_place_bytes - before.in_place_bytes;
    ck_assert_double_le((double)in, 1.2 * PROMPTS * PASSES * over_bytes);
    ck_assert_double_le((double)(after.bytes_to_host - before.bytes_to_host), 0.3 * PROMPTS * over_bytes);
    ebb_shutdown();
    sim_stop();
}
END_TEST

/* A stale pointer, or a block of the cache in a hole beside the weights, touches their pages like this. */
START_TEST(a_kernel_that_fetches_a_page_just_read_does_not_have_all_fetched) {
    enum { WEIGHTS = 200, WARM_TOKENS = 8, TOKENS = 4 };
    static tensor weights[WEIGHTS];
    start(55, WEIGHTS * 0.6 * 32 * MIB);
    for (size_t i = 0; i < WEIGHTS; i++)
        weights[i] = new_tensor(32 * MIB);
    tensor row = new_tensor(4096);
    sim_counts before = {0};
    for (int token = -WARM_TOKENS; token < TOKENS; token++) {
        before = token ? before : sim_count();
        for (size_t i = 0; i < WEIGHTS; i++) {
            launch(1, (tensor[]){weights[i], row}, 2, 1, 15000, 1.05);
            if (token >= -2 && i % 10 == 0)
                launch(0, (tensor[]){weights[i], row}, 2, 1, 15000, 1.05);
        }
        seconds_when_idle();
    }
    sim_counts after = sim_count();
    ck_assert_uint_lt(after.bytes_to_device - before.bytes_to_device,
                      (after.in_place_bytes - before.in_place_bytes) / 4);
    ebb_shutdown();
    sim_stop();
}
END_TEST

/* Each expert is a block of its own, and a token uses a few at random, so no forecast can be right. */
START_TEST(random_experts_are_not_prefetched) {
    enum { LAYERS = 12, EXPERTS = 32, EXPERT_MIB = 24, WARM_TOKENS = 100, TOKENS = 20 };
    static const struct {
        int used;
        double budget_share;
    } cases[] = {{2, 0.6}, {8, 0.6}, {2, 0.85}, {8, 0.3}};
    static tensor shared[LAYERS], experts[LAYERS][EXPERTS];
    double all_bytes = (double)LAYERS * (EXPERTS + 1) * EXPERT_MIB * MIB,
           over_share = 1 - cases[_i].budget_share;
    start(25, all_bytes - all_bytes * over_share);
    for (int layer = 0; layer < LAYERS; layer++)
        for (int i = -1; i < EXPERTS; i++)
            *(i < 0 ? &shared[layer] : &experts[layer][i]) = new_tensor(EXPERT_MIB * MIB);
    tensor row = new_tensor(4096);
    unsigned seed = 1;
    sim_counts before = {0};
    for (int token = -WARM_TOKENS; token < TOKENS; token++) {
        before = token ? before : sim_count();
        for (int layer = 0; layer < LAYERS; layer++) {
            launch(1, (tensor[]){shared[layer], row}, 2, 1, 12000, 1.05);
            seconds_when_idle(); /* the router's choice */
            for (int i = 0, left = cases[_i].used; i < EXPERTS; i++)
                if (rand_r(&seed) % (EXPERTS - i) < left && left--)
                    launch(2, (tensor[]){experts[layer][i], row}, 2, 1, 12000, 1.05);
        }
    }
    seconds_when_idle();
    sim_counts after = sim_count();
    double least_bytes = (double)TOKENS * LAYERS * cases[_i].used * EXPERT_MIB * MIB * over_share;
    double bytes = (double)(after.bytes_to_device - before.bytes_to_device + after.in_place_bytes -
                            before.in_place_bytes);
    printf("simulated %d of %d experts in %.2f of their size: %.2f of the least traffic\n", cases[_i].used,
           EXPERTS, cases[_i].budget_share, bytes / least_bytes);
    fflush(stdout);
    ck_assert_double_le(bytes / least_bytes, 1.4);
    ebb_shutdown();
    sim_stop();
}
END_TEST

#define BF16_SHARE 0.71

/* Of one token, once a model of 6.5 B is decoded steadily. */
typedef struct decoding {
    double seconds, link_bytes, packs;
    double over_bytes, pinned_bytes;
} decoding;

static decoding decode_steadily(double packs_to, bool packing, double link_gb_per_s, double budget_share) {
    enum { LAYERS = 32, WIDTH = 4096, INNER = 11008, WARM_TOKENS = 40, TOKENS = 32 };
    static model m;
    double model_bytes = 2.0 * LAYERS * WIDTH * (4 * WIDTH + 3 * INNER);
    start_packing_to(packs_to, link_gb_per_s, model_bytes * budget_share);
    OK(ebb_configure("packing", packing ? "on" : "off"));
    model_init(&m, LAYERS, WIDTH, INNER, 2);
    /* Spare host frames are unpinned only after a while. */
    double began = seconds_when_idle();
    for (int token = 0; token < WARM_TOKENS || seconds_when_idle() < began + 5; token++)
        infer(&m, 1);
    began = seconds_when_idle();
    sim_counts before = sim_count();
    for (int token = 0; token < TOKENS; token++) {
        infer(&m, 1);
        seconds_when_idle();
    }
    sim_counts after = sim_count();
    uint64_t link_bytes = after.bytes_to_device + after.bytes_to_host + after.in_place_bytes -
                          (before.bytes_to_device + before.bytes_to_host + before.in_place_bytes);
    decoding d = {.seconds = (seconds_when_idle() - began) / TOKENS,
                  .link_bytes = (double)link_bytes / TOKENS,
                  .packs = (double)(after.packs - before.packs) / TOKENS,
                  .over_bytes = model_bytes * (1 - budget_share),
                  .pinned_bytes = (double)after.host_bytes};
    printf(
        "simulated decode in %.2f at %2.0f GB/s, packing %-3s to %.2f: %.2f of the link's bound, %.2f of the "
        "overflow on the link and %.2f pinned, %.1f packs a token\n",
        budget_share, link_gb_per_s, packing ? "on" : "off", packs_to,
        d.seconds / (d.over_bytes / link_gb_per_s / 1e9), d.link_bytes / d.over_bytes,
        d.pinned_bytes / d.over_bytes, d.packs);
    fflush(stdout);
    ebb_shutdown();
    sim_stop();
    return d;
}

static const double links_gb_per_s[] = {55, 12};

START_TEST(a_model_that_fits_once_it_is_packed_needs_no_link) {
    decoding d = decode_steadily(BF16_SHARE, true, links_gb_per_s[_i], 0.8);
    ck_assert_double_eq(d.link_bytes, 0);
    ck_assert_double_le(d.packs, 2); /* of more than a hundred pages that take turns */
    ck_assert_double_le(d.seconds, 0.9 * d.over_bytes / links_gb_per_s[_i] / 1e9);
}
END_TEST

START_TEST(a_larger_model_pins_and_moves_less_than_its_overflow) {
    decoding d = decode_steadily(BF16_SHARE, true, links_gb_per_s[_i], 0.63);
    ck_assert_double_le(d.pinned_bytes, 0.6 * d.over_bytes);
    ck_assert_double_le(d.link_bytes, 0.6 * d.over_bytes);
    ck_assert_double_le(d.seconds, 0.65 * d.over_bytes / links_gb_per_s[_i] / 1e9);
}
END_TEST

START_TEST(a_model_that_does_not_pack_loses_nothing) {
    decoding tried = decode_steadily(1, true, 55, 0.63), off = decode_steadily(1, false, 55, 0.63);
    ck_assert_double_le(tried.seconds, 1.02 * off.seconds);
    ck_assert_double_eq(off.packs, 0);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("policy");
    TCase *tests = add_case(suite, "jobs");
    tcase_add_loop_test(tests, paging_stays_near_its_bound, 0, sizeof scenarios / sizeof *scenarios);

    tcase_add_test(tests, prompts_leave_the_same_weights_on_the_host);
    tcase_add_test(tests, a_kernel_that_fetches_a_page_just_read_does_not_have_all_fetched);
    tcase_add_test(tests, a_few_rows_of_a_huge_table_do_not_fetch_it);
    tcase_add_test(tests, arrays_that_each_step_replaces_are_fetched);
    tcase_add_loop_test(add_case(suite, "experts"), random_experts_are_not_prefetched, 0, 4);
    tests = add_case(suite, "packing");
    tcase_add_loop_test(tests, a_model_that_fits_once_it_is_packed_needs_no_link, 0, 2);
    tcase_add_loop_test(tests, a_larger_model_pins_and_moves_less_than_its_overflow, 0, 2);
    tcase_add_test(tests, a_model_that_does_not_pack_loses_nothing);
    add_loop_case(suite);
    add_serving_case(suite);
    add_disk_tests(suite);
    return run_suite(suite);
}
