/* Launches whose operands do not fit the device together, in virtual time. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/policy/jobs.h"
#include "tests/stderr.h"
#include "tests/suites.h"

enum { BUDGET_MIB = 2048, REREADS = 64, PRODUCT = 1000, FILL };
#define LINK_BYTES_PER_S 50e9

typedef struct product {
    size_t left_mib, right_mib, output_mib;
    uint64_t resident_ms;
    bool open, reuses_output, in_op;
} product;

static tensor operands[3];

static void fill(tensor *t, size_t mib) {
    *t = new_tensor(mib * MIB);
    launch(FILL + mib, t, 1, 1, MILLISECOND, 1);
}

static void start(const product *shape) {
    catch_stderr();
    start_packing_to(1, LINK_BYTES_PER_S / 1e9, BUDGET_MIB * MIB);
    OK(ebb_configure("quiet", "off"));
    fill(&operands[0], shape->left_mib);
    fill(&operands[1], shape->right_mib);
    if (shape->reuses_output)
        fill(&operands[2], shape->output_mib);
}

static void stop(void) {
    ebb_shutdown();
    sim_stop();
}

/* The arguments, and the op's operands again as its scope has them. */
static void collect(ebb_use *use, void *context) {
    (void)context;
    ebb_use_set_name(use, "gemm");
    for (int i = 0; i < 3; i++) {
        ebb_use_add(use, operands[i].pointer, 0);
        ebb_use_add_reach(use, operands[i].pointer, operands[i].bytes);
    }
}

/* It rereads both inputs, and writes the output once. */
static void queue_product(const product *shape) {
    ebb_range inputs[] = {{operands[0].pointer, 0}, {operands[1].pointer, 0}};
    if (shape->in_op)
        ebb_op_begin(&(ebb_op_desc){.struct_bytes = sizeof(ebb_op_desc),
                                    .flags = EBB_OP_EXACT,
                                    .operands = inputs,
                                    .operand_count = 2});
    if (!shape->reuses_output)
        operands[2] = new_tensor(shape->output_mib * MIB);
    sim_range touched[3];
    for (int i = 0; i < 3; i++)
        touched[i] = (sim_range){operands[i].pointer, operands[i].bytes};
    ebb_use *use = NULL;
    OK(ebb_use_begin(&(ebb_use_desc){.struct_bytes = sizeof(ebb_use_desc),
                                     .kernel = PRODUCT,
                                     .flags = shape->open ? EBB_USE_EVERYTHING : EBB_USE_COMPLETE,
                                     .collect = collect},
                     &use));
    ck_assert_int_eq(sim_launch_rereading(NULL, touched, (double[]){REREADS, REREADS, 1}, 3,
                                          shape->resident_ms * MILLISECOND, NULL, NULL),
                     DRV_OK);
    ebb_use_end(use);
    if (shape->in_op)
        ebb_op_end();
}

static double run_product(const product *shape) {
    double began_s = (double)sim_current()->now_ns() / 1e9;
    queue_product(shape);
    double took_s = seconds_when_idle() - began_s;
    if (!shape->reuses_output)
        OK(ebb_free(operands[2].pointer));
    return took_s;
}

static double link_s(size_t mib) {
    return (double)(mib * MIB) / LINK_BYTES_PER_S;
}

static double lost_s(void) {
    ebb_stats stats = {.struct_bytes = sizeof stats};
    OK(ebb_get_counters(0, &stats));
    return (double)stats.lost_ns / 1e9;
}

static size_t inputs_on_host(void) {
    size_t left_bytes = 0, right_bytes = 0;
    OK(ebb_host_bytes(operands[0].pointer, operands[0].bytes, &left_bytes));
    OK(ebb_host_bytes(operands[1].pointer, operands[1].bytes, &right_bytes));
    return left_bytes + right_bytes;
}

static const product helped[] = {
    {512, 256, 1920, .resident_ms = 70},  {512, 256, 1920, .resident_ms = 70, .open = true},
    {128, 64, 2000, .resident_ms = 20},   {512, 512, 3072, .resident_ms = 70},
    {1536, 64, 1024, .resident_ms = 30},  {1536, 64, 1024, .resident_ms = 30, .open = true},
    {512, 512, 1792, .resident_ms = 300}, {512, 256, 1920, .resident_ms = 70, .reuses_output = true}};

/* The first launch makes the job page, and the later outputs push the inputs off the device. */
START_TEST(the_inputs_of_a_product_are_on_the_device_from_its_first_launch) {
    const product *shape = &helped[_i];
    size_t overflow_mib = shape->left_mib + shape->right_mib + shape->output_mib - BUDGET_MIB;
    start(shape);
    for (int round = 0; round < 8; round++) {
        double took_s = run_product(shape);
        ck_assert_uint_eq(inputs_on_host(), 0);
        if (round > 2) /* the host's frames have been pinned */
            ck_assert_double_le(took_s,
                                (double)shape->resident_ms / 1e3 + link_s(overflow_mib) * REREADS / 2);
    }
    stop();
}

static uint64_t bytes_fetched(void) {
    ebb_stats stats = {.struct_bytes = sizeof stats};
    OK(ebb_get_counters(0, &stats));
    return stats.bytes_to_device;
}

/* The last result is still in quarantine, and has to leave the device. */
START_TEST(a_result_does_not_push_out_the_operands_of_its_op) {
    product shape = helped[_i];
    shape.in_op = true;
    start(&shape);
    for (int round = 0; round < 8; round++) {
        uint64_t before_bytes = bytes_fetched();
        double took_s = run_product(&shape);
        ck_assert_uint_eq(inputs_on_host(), 0);
        if (round > 2 && !shape.reuses_output)
            ck_assert_uint_lt(bytes_fetched() - before_bytes, (shape.left_mib + shape.right_mib) * MIB);
        if (round > 2)
            ck_assert_double_le(took_s, (double)shape.resident_ms / 1e3 + 2.5 * link_s(shape.output_mib));
    }
    stop();
}

/* By their sizes, the left input would stay on the host. */
START_TEST(timings_find_an_old_output_that_is_smaller_than_an_input) {
    const product shape = {1536, 64, 1024, .resident_ms = 30, .reuses_output = true};
    start(&shape);
    for (int round = 0; round < 12; round++) {
        double took_s = run_product(&shape);
        if (round > 3)
            ck_assert_double_le(took_s, 0.035);
    }
    stop();
}

START_TEST(an_output_that_was_fresh_at_first_stays_on_the_host) {
    product shape = {1536, 64, 1024, .resident_ms = 30};
    start(&shape);
    operands[2] = new_tensor(shape.output_mib * MIB);
    shape.reuses_output = true;
    run_product(&shape);
    for (int round = 0; round < 4; round++)
        ck_assert_double_le(run_product(&shape), 0.045);
    stop();
}

static const product beyond_help[] = {{3072, 64, 256, .resident_ms = 30},
                                      {3072, 64, 256, .resident_ms = 30, .open = true},
                                      {1280, 1280, 256, .resident_ms = 30},
                                      {1600, 800, 256, .resident_ms = 30}};

START_TEST(a_job_that_no_choice_helps_comes_to_rest) {
    const product *shape = &beyond_help[_i];
    size_t overflow_mib = shape->left_mib + shape->right_mib - BUDGET_MIB;
    start(shape);
    for (int round = 0; round < 16; round++) {
        double took_s = run_product(shape);
        if (round > 10)
            ck_assert_double_le(took_s, 1.25 * REREADS * link_s(overflow_mib));
    }
    stop();
}

/* A call lets the pager run in lockstep. */
static void idle_for(uint64_t ns) {
    const driver *drv = sim_current();
    for (uint64_t until_ns = drv->now_ns() + ns; drv->now_ns() < until_ns;) {
        void *nothing = NULL;
        drv->swap_clock(drv->now_ns() + MILLISECOND);
        OK(ebb_alloc(0, 0, NULL, &nothing));
    }
}

START_TEST(the_first_launch_counts_as_lost_while_it_runs) {
    const product *shape = &beyond_help[_i];
    start(shape);
    seconds_when_idle();
    queue_product(shape);
    double began_s = (double)sim_current()->now_ns() / 1e9, first_s = lost_s();
    for (int i = 0; i < 2; i++) {
        double before_s = lost_s();
        idle_for(250 * MILLISECOND);
        ck_assert_double_eq_tol(lost_s() - before_s, 0.25, 0.025);
    }
    double took_s = seconds_when_idle() - began_s;
    idle_for(2 * SECOND);
    ck_assert_double_eq_tol(lost_s() - first_s, took_s - (double)shape->resident_ms / 1e3, took_s / 10);
    stop();
}

/* Its own work hides the writes. */
START_TEST(a_long_kernel_with_only_its_output_on_the_host_counts_little) {
    const product shape = {512, 512, 1792, .resident_ms = 3000, .in_op = true};
    start(&shape);
    run_product(&shape); /* it pins */
    run_product(&shape);
    double before_s = lost_s(), took_s = run_product(&shape);
    ck_assert_double_le(lost_s() - before_s, took_s / 20);
    stop();
    SAID("may have lost up to ");
}

static void describe(char *text, size_t bytes, void *calls) {
    ++*(int *)calls;
    snprintf(text, bytes, "mm on [3, 4], [4, 5]");
}

START_TEST(the_summary_names_the_op_and_asks_for_no_other) {
    int calls = 0;
    ebb_op_desc op = {.struct_bytes = sizeof op, .describe = describe, .context = &calls};
    start(beyond_help);
    ebb_op_begin(&op);
    launch(FILL, &operands[1], 1, 1, MILLISECOND, 1);
    ebb_op_end();
    ck_assert_int_eq(calls, 0);
    ebb_op_begin(&op);
    ebb_op_begin(&(ebb_op_desc){.struct_bytes = sizeof op});
    double took_s = run_product(beyond_help);
    ebb_op_end();
    ebb_op_end();
    run_product(beyond_help);
    run_product(beyond_help);
    ck_assert_int_eq(calls, 1);
    stop();
    const char *named = "ebbtide: mm on [3, 4], [4, 5] lost about ";
    SAID(named);
    ck_assert_double_eq_tol(strtod(strstr(caught_stderr(), named) + strlen(named), NULL), took_s, took_s / 5);
    SAID(" s in 1 launch, because its operands of 3.31 GiB did not fit the budget.\n");
    SAID("ebbtide: gemm on 256.00 MiB, 3.00 GiB, 64.00 MiB lost about ");
    SAID(" s in 2 launches, ");
}

START_TEST(the_summary_leaves_out_an_op_that_lost_little) {
    start(helped);
    run_product(helped);
    stop();
    SAID("paging cost about");
    ck_assert_ptr_null(strstr(caught_stderr(), "did not fit"));
}

#define ADD_FOR_EACH(test, shapes) tcase_add_loop_test(tests, test, 0, sizeof(shapes) / sizeof *(shapes))

void add_oversized_tests(Suite *suite) {
    TCase *tests = add_lockstep_case(suite, "oversized");
    ADD_FOR_EACH(the_inputs_of_a_product_are_on_the_device_from_its_first_launch, helped);
    ADD_FOR_EACH(a_result_does_not_push_out_the_operands_of_its_op, helped);
    tcase_add_test(tests, an_output_that_was_fresh_at_first_stays_on_the_host);
    tcase_add_test(tests, timings_find_an_old_output_that_is_smaller_than_an_input);
    ADD_FOR_EACH(a_job_that_no_choice_helps_comes_to_rest, beyond_help);
    ADD_FOR_EACH(the_first_launch_counts_as_lost_while_it_runs, beyond_help);
    tcase_add_test(tests, a_long_kernel_with_only_its_output_on_the_host_counts_little);
    tcase_add_test(tests, the_summary_names_the_op_and_asks_for_no_other);
    tcase_add_test(tests, the_summary_leaves_out_an_op_that_lost_little);
}
