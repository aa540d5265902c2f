/* The forecast, on training loops whose sizes and kernels change with every step. */
#include "device/library.h"
#include "pager/internal.h"
#include "tests/machine.h"
#include "tests/suites.h"

enum { LAYERS = 24, OPS_IN_LAYER = 12, WARM_STEPS = 3, STEPS = 40, TOLERANCE = 48 };

typedef struct traced {
    trail trail;
    uint64_t serial;
} traced;

typedef struct loop {
    forecast fc;
    traced weights[LAYERS], saved[LAYERS], flowing;
    uint64_t serials, length;
    unsigned seed, stale_every;
} loop;

static void see(loop *l, traced *t, touch kind, uint64_t op) {
    if (kind == TOUCH_BORN)
        *t = (traced){.serial = ++l->serials};
    sighting seen = {
        .kind = kind, .serial = t->serial, .kernel = (op * l->length) << 2, .bytes = l->length * MIB};
    forecast_note(&l->fc, &t->trail, &seen);
}

static void run_layer(loop *l, traced *operand, uint64_t first_op) {
    see(l, operand, TOUCH_FETCH, first_op);
    for (uint64_t op = first_op; op < first_op + OPS_IN_LAYER; op++) {
        traced input = l->flowing;
        see(l, &l->flowing, TOUCH_BORN, 0);
        see(l, &input, TOUCH_FETCH, op);
        see(l, &l->flowing, TOUCH_FETCH, op);
        see(l, &input, TOUCH_FREED, 0);
        if (l->stale_every && (unsigned)rand_r(&l->seed) % l->stale_every == 0)
            see(l, &l->weights[(unsigned)rand_r(&l->seed) % LAYERS], TOUCH_FETCH, op);
    }
}

/* Returns how many of the saved blocks were needed about when the forecast said at the end of forward. */
static unsigned run_step(loop *l) {
    l->length = 1 + (unsigned)rand_r(&l->seed) % 1000;
    see(l, &l->flowing, TOUCH_BORN, 0);
    for (size_t i = 0; i < LAYERS; i++) {
        run_layer(l, &l->weights[i], 100);
        see(l, &l->saved[i], TOUCH_BORN, 0);
        see(l, &l->saved[i], TOUCH_FETCH, 200);
    }
    uint64_t due[LAYERS];
    for (size_t i = 0; i < LAYERS; i++) {
        prediction next = forecast_next(&l->fc, &l->saved[i].trail);
        due[i] = next.at ? next.at + forecast_period(&l->fc) : 0;
    }
    unsigned right = 0;
    for (size_t i = LAYERS; i-- > 0;) {
        right += l->fc.now + TOLERANCE - due[i] <= 2 * TOLERANCE;
        run_layer(l, &l->saved[i], 300);
        see(l, &l->saved[i], TOUCH_FREED, 0);
    }
    see(l, &l->flowing, TOUCH_FREED, 0);
    for (size_t i = 0; i < LAYERS; i++)
        see(l, &l->weights[i], TOUCH_FETCH, 400);
    return right;
}

/* The failure to guard against is a period of one layer, which explains every new block just as well. */
START_TEST(new_blocks_are_foreseen_despite_stale_pointers) {
    static const unsigned stale_every[] = {0, 100, 30, 10}, least_percent[] = {100, 99, 97, 90};
    loop l = {.seed = (unsigned)_i, .length = 1, .stale_every = stale_every[_i % 4]};
    ck_assert(forecast_init(&l.fc));
    for (size_t i = 0; i < LAYERS; i++)
        see(&l, &l.weights[i], TOUCH_BORN, 0);
    unsigned right = 0;
    for (int step = 0; step < WARM_STEPS + STEPS; step++) {
        unsigned in_step = run_step(&l);
        right += step < WARM_STEPS ? 0 : in_step;
    }
    forecast_destroy(&l.fc);
    ck_assert_uint_ge(right, STEPS * LAYERS * least_percent[_i % 4] / 100);
}

/* As with gradient accumulation: the state is touched once in a million records or two. */
START_TEST(a_period_longer_than_the_first_history_is_learned) {
    static loop l = {.length = 1};
    enum { STATES = 8 * LAYERS };
    static traced state[STATES];
    ck_assert(forecast_init(&l.fc));
    for (size_t i = 0; i < STATES; i++)
        see(&l, &state[i], TOUCH_BORN, 0);
    for (int step = 0; step < 3; step++) {
        for (uint64_t began = l.fc.now; l.fc.now - began < FIRST_HISTORY_RECORDS / 4 * 5;)
            run_step(&l);
        for (size_t i = 0; i < STATES; i++) {
            prediction next = forecast_next(&l.fc, &state[i].trail);
            if (step == 2 && i >= STATES / 4)
                ck_assert_uint_le(next.at - l.fc.cursor - 1, TOLERANCE);
            see(&l, &state[i], TOUCH_FETCH, 500);
            see(&l, &l.weights[i * LAYERS / STATES], TOUCH_FETCH, 500);
        }
    }
    ck_assert_uint_eq(l.fc.capacity, 2 * FIRST_HISTORY_RECORDS);
    forecast_destroy(&l.fc);
}

/* A pass through the layers. Without gradients, nothing is saved. The first with them makes them. */
static void run_pass(loop *l, traced *gradients, bool is_first) {
    l->length = 1 + (unsigned)rand_r(&l->seed) % 1000;
    see(l, &l->flowing, TOUCH_BORN, 0);
    for (size_t i = 0; i < LAYERS; i++) {
        run_layer(l, &l->weights[i], 100);
        see(l, &l->saved[i], TOUCH_BORN, 0);
        see(l, &l->saved[i], gradients ? TOUCH_FETCH : TOUCH_FREED, 200);
    }
    for (size_t i = LAYERS; gradients && i-- > 0;) {
        run_layer(l, &l->saved[i], 300);
        see(l, &l->saved[i], TOUCH_FREED, 0);
        see(l, &l->weights[i], TOUCH_FETCH, 350);
        if (is_first)
            see(l, &gradients[i], TOUCH_BORN, 0);
        run_layer(l, &gradients[i], 400);
    }
    see(l, &l->flowing, TOUCH_FREED, 0);
}

/* Passes look alike, and an evaluation comes after every third step. */
START_TEST(the_optimizer_is_expected_after_the_last_pass) {
    enum { PARTS = 4, STATES = PARTS * LAYERS };
    static loop l = {.length = 1};
    static traced state[STATES], gradients[LAYERS];
    l.seed = (unsigned)_i;
    int passes = 2 << _i, right = 0;
    ck_assert(forecast_init(&l.fc));
    for (size_t i = 0; i < STATES; i++)
        see(&l, &state[i], TOUCH_BORN, 0);
    for (int step = 0; step < WARM_STEPS + STEPS; step++) {
        for (int pass = 0; pass < passes; pass++)
            run_pass(&l, gradients, pass == 0);
        right += step >= WARM_STEPS && forecast_next(&l.fc, &state[0].trail).at - l.fc.cursor <= TOLERANCE;
        for (size_t i = 0; i < STATES; i++) {
            see(&l, &state[i], TOUCH_FETCH, 500);
            see(&l, &l.weights[i / PARTS], TOUCH_FETCH, 500);
        }
        for (size_t i = 0; i < LAYERS; i++)
            see(&l, &gradients[i], TOUCH_FREED, 0);
        for (int batch = 0; step % 3 == 2 && batch < 2; batch++)
            run_pass(&l, NULL, false);
    }
    forecast_destroy(&l.fc);
    ck_assert_int_ge(right, STEPS * 95 / 100);
}

START_TEST(idle_blocks_that_are_touched_once_do_not_lengthen_the_cycle) {
    loop l = {.length = 1};
    traced idle[LAYERS];
    ck_assert(forecast_init(&l.fc));
    for (size_t i = 0; i < LAYERS; i++)
        see(&l, &idle[i], TOUCH_BORN, 0);
    for (int step = 0; step < STEPS; step++) {
        for (size_t i = 0; step == STEPS / 2 && i < LAYERS; i++)
            see(&l, &idle[i], TOUCH_FETCH, 100);
        run_step(&l);
        ck_assert(step < WARM_STEPS || forecast_spans_cycle(&l.fc));
    }
    forecast_destroy(&l.fc);
}

/* The job was set up block by block, and then keeps to a few of those. */
START_TEST(the_cursor_leaves_old_records_that_it_circles_among) {
    size_t kept = 1 + (size_t)_i;
    loop l = {.length = 1};
    ck_assert(forecast_init(&l.fc));
    for (int round = 0; round < 4; round++)
        for (size_t i = 0; i < LAYERS; i++)
            see(&l, &l.weights[i], round ? TOUCH_FETCH : TOUCH_BORN, 100 + i);
    for (size_t touches = 0; touches < 2 * CIRCLING_AFTER; touches++)
        see(&l, &l.weights[touches % kept], TOUCH_FETCH, 200);
    uint64_t period = forecast_period(&l.fc);
    forecast_destroy(&l.fc);
    ck_assert_msg(period && period <= RECORDS_COMPARED * kept && period % kept == 0, "the period is %llu",
                  (unsigned long long)period);
}

static void run_op(loop *l, traced *operand) {
    see(l, &l->flowing, TOUCH_BORN, 0);
    see(l, operand, TOUCH_FETCH, 100);
    see(l, &l->flowing, TOUCH_FETCH, 100);
    see(l, &l->flowing, TOUCH_FREED, 0);
}

/* Three of each four records still fit the period of one op. */
START_TEST(a_short_period_ends_once_the_job_has_a_longer_one) {
    size_t operands = 8 + 4 * (size_t)_i;
    loop l = {.length = 1};
    ck_assert(forecast_init(&l.fc));
    for (size_t i = 0; i < operands; i++)
        see(&l, &l.weights[i], TOUCH_BORN, 0);
    for (int i = 0; i < 100; i++)
        run_op(&l, &l.weights[0]);
    ck_assert_uint_eq(forecast_period(&l.fc), 4);
    for (size_t i = 0; i < SHORT_DOUBTED_AFTER / 2; i++)
        run_op(&l, &l.weights[i % operands]);
    for (size_t i = 0; i < operands; i++)
        ck_assert_uint_gt(forecast_next(&l.fc, &l.weights[i].trail).at, l.fc.cursor);
    forecast_destroy(&l.fc);
}

/* Each step leaves a block behind, so that others end with their page, and are padded. */
START_TEST(a_block_finds_its_twin_however_it_is_padded) {
    enum { BLOCKS = 40, RECORDS = 2 + 4 * BLOCKS, WEIGHT_BYTES = PAGE / 8 + EBB_ALIGNMENT };
    machine_start_lockstep("64MiB", "64MiB");
    ebb_forgive_overreads();
    OK(ebb_move(written_block(8 * PAGE, 1), 0, EBB_CPU));
    void *weights[BLOCKS], *blocks[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++)
        weights[i] = written_block(WEIGHT_BYTES, 4);
    written_block(PAGE + PAGE / 8 - BLOCKS * EBB_ALIGNMENT, 5); /* it restores the alignment */
    for (int step = 0; step < 6; step++) {
        written_block(PAGE / 8, 2);
        for (size_t i = 0; i < BLOCKS; i++) {
            OK(check_block(weights[i], WEIGHT_BYTES, 4, NULL));
            blocks[i] = written_block(PAGE / 4, 3);
            uint64_t period = forecast_period(&lib.devices[0]->pager->policy.forecast);
            ck_assert_msg(step < WARM_STEPS || period == RECORDS, "the period is %d", (int)period);
        }
        for (size_t i = 0; i < BLOCKS; i++)
            OK(ebb_free(blocks[i]));
    }
    machine_stop();
}

void add_forecast_tests(Suite *suite) {
    TCase *tests = add_case(suite, "forecast");
    tcase_add_test(tests, a_period_longer_than_the_first_history_is_learned);
    tcase_add_loop_test(tests, the_optimizer_is_expected_after_the_last_pass, 0, 5);
    tcase_add_test(tests, idle_blocks_that_are_touched_once_do_not_lengthen_the_cycle);
    tcase_add_loop_test(tests, the_cursor_leaves_old_records_that_it_circles_among, 0, 4);
    tcase_add_loop_test(tests, a_short_period_ends_once_the_job_has_a_longer_one, 0, 4);
    tcase_add_loop_test(tests, new_blocks_are_foreseen_despite_stale_pointers, 0, 12);
    tcase_add_test(tests, a_block_finds_its_twin_however_it_is_padded);
}
