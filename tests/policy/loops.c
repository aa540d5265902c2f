#include "tests/policy/loops.h"

#include <stdio.h>

#include "tests/policy/jobs.h"

#define LINK_GB_PER_S 55.0

static double over_the_bound(const char *name, double seconds, double own_seconds, double link_seconds) {
    double ratio = seconds / (own_seconds > link_seconds ? own_seconds : link_seconds);
    printf("simulated %s: own work %.3f s, link %.3f s, paged %.3f s (%.2f)\n", name, own_seconds,
           link_seconds, seconds, ratio);
    fflush(stdout);
    return ratio;
}

/* Each field passes through a few kernels, which change it or replace it. */
START_TEST(a_sweep_moves_pages_while_it_computes) {
    enum { FIELDS = 60, KERNELS = 4, KERNEL_NS = 120000, WARM_STEPS = 8, STEPS = 8 };
    bool replaces = _i % 2;
    double all_bytes = FIELDS * 64.0 * MIB, over_bytes = all_bytes * (_i < 2 ? 0.4 : 0.25), began = 0;
    start_packing_to(1, LINK_GB_PER_S, all_bytes - over_bytes + (replaces ? 64 * MIB : 0));
    tensor fields[FIELDS];
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = new_tensor(64 * MIB);
    for (int step = -WARM_STEPS; step < STEPS; step++) {
        double now = seconds_when_idle();
        began = step ? began : now;
        for (size_t i = 0; i < FIELDS * KERNELS; i++) {
            tensor *field = &fields[i / KERNELS], result = replaces ? new_tensor(field->bytes) : *field;
            launch(1 + i % KERNELS, (tensor[]){*field, result}, 2, 1, KERNEL_NS, 8);
            OK(ebb_free(replaces ? field->pointer : NULL));
            *field = result;
        }
    }
    double ratio = over_the_bound("sweep", (seconds_when_idle() - began) / STEPS,
                                  FIELDS * KERNELS * KERNEL_NS / 1e9, 2 * over_bytes / 95e9);
    ck_assert_double_le(ratio, replaces ? 1.45 : 1.2);
    ebb_shutdown();
    sim_stop();
}

/* The host takes long over each product, and waits for each token. Prompts need the weights on the device. */
START_TEST(a_token_reads_host_pages_while_the_host_launches) {
    enum { WEIGHTS = 180, HOST_NS = 130000, PASSES = 12, WARM_PROMPTS = 2, PROMPTS = 8 };
    static tensor weights[WEIGHTS];
    double all_bytes = WEIGHTS * 32.0 * MIB, over_bytes = all_bytes * (_i ? 0.2 : 0.4), began = 0;
    start_packing_to(1, LINK_GB_PER_S, all_bytes - over_bytes);
    OK(ebb_configure("packing", "off"));
    for (size_t i = 0; i < WEIGHTS; i++) {
        weights[i] = new_tensor(32 * MIB);
        launch(1, &weights[i], 1, 1, 15000, 1);
    }
    tensor row = new_tensor(4096);
    const driver *drv = sim_current();
    for (int pass = -WARM_PROMPTS * PASSES; pass < PROMPTS * PASSES; pass++) {
        double now = seconds_when_idle();
        began = pass ? began : now;
        for (size_t i = 0; i < WEIGHTS; i++) {
            drv->swap_clock(drv->now_ns() + HOST_NS - LAUNCH_NS);
            tensor rows = pass % PASSES ? row : new_tensor(8 * MIB);
            launch(pass % PASSES ? 2 : 1000 + (uint64_t)pass, (tensor[]){weights[i], rows}, 2, 1,
                   pass % PASSES ? 15000 : 60000, pass % PASSES ? 1.05 : 8);
            OK(ebb_free(pass % PASSES ? NULL : rows.pointer));
        }
    }
    double ratio = over_the_bound("tokens", (seconds_when_idle() - began) / (PROMPTS * PASSES),
                                  WEIGHTS * HOST_NS / 1e9, over_bytes / LINK_GB_PER_S / 1e9);
    ck_assert_double_le(ratio, _i ? 1.4 : 1.25);
    ebb_shutdown();
    sim_stop();
}

void add_loop_case(Suite *suite) {
    TCase *tests = add_case(suite, "loops");
    tcase_add_loop_test(tests, a_sweep_moves_pages_while_it_computes, 0, 4);
    tcase_add_loop_test(tests, a_token_reads_host_pages_while_the_host_launches, 0, 2);
}
