/* The streams that the pager's copies go on. Time is virtual, so they are queued in a fixed order. */
#include "pager/link.h"
#include "tests/machine.h"
#include "tests/spy.h"
#include "tests/suites.h"

enum { PAGES = 8 };

static drv_stream streams[PAGES + 1];
static size_t copy_count, failing_after;
static uint64_t failing_record;

static drv_status noted_copy(drv_address to, drv_address from, size_t bytes, drv_stream stream) {
    REQUIRE(copy_count <= PAGES, "too many copies");
    streams[copy_count++] = stream;
    if (copy_count == failing_after)
        sim_fail_call("event_record", failing_record, DRV_FAILED);
    return drv->copy(to, from, bytes, stream);
}

static void *watched_block(void) {
    machine_start_lockstep("64MiB", "64MiB");
    void *pointer = written_block(PAGES * PAGE, 1);
    install_spy();
    spy.copy = noted_copy;
    return pointer;
}

START_TEST(no_stream_gets_two_copies_in_a_row) {
    void *pointer = watched_block();
    const ebb_place places[] = {EBB_CPU, EBB_CUDA};
    for (size_t way = 0; way < 2; way++) {
        copy_count = 0;
        OK(ebb_move(pointer, 0, places[way]));
        ck_assert_uint_eq(copy_count, PAGES);
        for (size_t i = 1; i < PAGES; i++)
            ck_assert_ptr_ne(streams[i], streams[i - 1]);
    }
    OK(check_block(pointer, PAGES * PAGE, 1, NULL));
}

START_TEST(a_copy_that_is_queued_again_keeps_its_stream) {
    void *pointer = watched_block();
    failing_after = 1;
    failing_record = (uint64_t)_i;
    OK(ebb_move(pointer, PAGE, EBB_CPU));
    ck_assert_uint_eq(copy_count, 2);
    ck_assert_ptr_eq(streams[1], streams[0]);
    OK(check_block(pointer, PAGES * PAGE, 1, NULL));
}

static drv_status pass_on(const driver *table, const void *word, drv_stream stream) {
    return table->copy((uintptr_t)word + sizeof(int), (uintptr_t)word, sizeof(int), stream);
}

START_TEST(a_queue_runs_its_copies_in_order) {
    sim_options options = sim_defaults();
    options.seed = (uint64_t)_i;
    machine_start(&options, "64MiB", "64MiB");
    drv_saved saved;
    link_queue queue = {0};
    page_copy copy = {.enqueue = pass_on};
    DRV(enter(0, &saved));
    ck_assert_int_eq(link_queue_init(&queue, drv), DRV_OK);
    DRV(event_create(true, &copy.began));
    DRV(event_create(true, &copy.ended));

    int relay[PAGES + 1] = {7}; /* each copy passes on what the last one wrote */
    for (size_t i = 0; i < PAGES; i++) {
        copy.context = &relay[i];
        ck_assert_int_eq(link_queue_add(&queue, drv, link_queue_next(&queue), &copy), DRV_OK);
    }
    while (drv->event_query(copy.ended) == DRV_NOT_READY)
        continue;
    ck_assert_int_eq(relay[PAGES], 7);

    DRV(synchronize());
    DRV(event_destroy(copy.began));
    DRV(event_destroy(copy.ended));
    link_queue_destroy(&queue, drv);
    drv->leave(&saved);
}

enum { PIECES = 4 };
static bool is_stuck;
static drv_event last_recorded;
static size_t piece_sizes[PIECES];

static drv_status noted_piece(drv_address to, drv_address from, size_t bytes, drv_stream stream) {
    REQUIRE(copy_count < PIECES, "too many pieces");
    REQUIRE(!last_recorded || is_stuck || !drv->event_query(last_recorded), "the last piece has not ended");
    piece_sizes[copy_count++] = bytes;
    return drv->copy(to, from, bytes, stream);
}

static drv_status noted_record(drv_event event, drv_stream stream) {
    last_recorded = event;
    return drv->event_record(event, stream);
}

/* A busy machine must not make a piece late. */
static uint64_t counted_ns(void) {
    static uint64_t now_ns;
    return now_ns += MICROSECOND;
}

static drv_status query_unless_stuck(drv_event event) {
    return is_stuck && copy_count ? DRV_NOT_READY : drv->event_query(event);
}

START_TEST(a_paced_copy_waits_for_each_piece_unless_one_is_stuck) {
    machine_start(NULL, "64MiB", "64MiB");
    driver table = *drv;
    table.copy = noted_piece;
    table.event_record = noted_record;
    table.event_query = query_unless_stuck;
    table.now_ns = counted_ns;
    is_stuck = _i;
    drv_saved saved;
    link_queue queue = {0};
    DRV(enter(0, &saved));
    ck_assert_int_eq(link_queue_init(&queue, drv), DRV_OK);
    char from[] = "ten bytes", to[sizeof from] = "";
    ck_assert_int_eq(link_queue_pace(&queue, &table, link_queue_next(&queue), (uintptr_t)to, (uintptr_t)from,
                                     sizeof from, 3),
                     DRV_OK);
    DRV(synchronize());
    ck_assert_str_eq(to, from);
    const size_t expected[2][PIECES] = {{3, 3, 3, 1}, {3, 7}};
    ck_assert_mem_eq(piece_sizes, expected[_i], sizeof piece_sizes);
    link_queue_destroy(&queue, drv);
    drv->leave(&saved);
}

void add_copy_tests(Suite *suite) {
    TCase *tests = add_case(suite, "copies");
    tcase_add_checked_fixture(tests, NULL, machine_stop);
    tcase_add_test(tests, no_stream_gets_two_copies_in_a_row);
    tcase_add_loop_test(tests, a_copy_that_is_queued_again_keeps_its_stream, 1, 3);
    tcase_add_loop_test(tests, a_queue_runs_its_copies_in_order, 0, 4);
    tcase_add_loop_test(tests, a_paced_copy_waits_for_each_piece_unless_one_is_stuck, 0, 2);
}
