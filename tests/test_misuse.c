/* Each mistake gets a named error, and the library goes on. */
#include "ebbtide/tensor.h"
#include "tests/machine.h"
#include "tests/suites.h"

START_TEST(bad_pointers) {
    machine_start(NULL, "auto", "auto");
    int foreign = 0;
    char *block = written_block(4096, 1), *neighbour = written_block(4096, 2);
    REFUSED(ebb_free(&foreign), EBB_ERROR_INVALID_POINTER, "foreign");
    REFUSED(ebb_free(block + 512), EBB_ERROR_INVALID_POINTER, "interior");
    REFUSED(ebb_free(block + 1), EBB_ERROR_INVALID_POINTER, "interior");
    OK(ebb_free(block));
    REFUSED(ebb_free(block), EBB_ERROR_INVALID_POINTER, "double free");
    EXPECT(ebb_pin(block), EBB_ERROR_INVALID_POINTER);
    EXPECT(ebb_set_state(block, EBB_COMPUTE), EBB_ERROR_INVALID_POINTER);
    EXPECT(ebb_move(&foreign, 0, EBB_CPU), EBB_ERROR_INVALID_POINTER);
    OK(ebb_free(NULL));
    ck_assert_uint_eq(stats_of(0).live_bytes[EBB_SIZES_ALL].current, 4096);
    OK(check_block(neighbour, 4096, 2, NULL));
}

START_TEST(bad_arguments) {
    machine_start(NULL, "auto", "auto");
    void *block = written_block(4096, 1), *refused = NULL;
    uint64_t peak_bytes = sim_count().peak_device_bytes[0];
    EXPECT(ebb_alloc(0, SIZE_MAX, NULL, &refused), EBB_ERROR_TOO_LARGE);
    EXPECT(ebb_alloc(0, SIZE_MAX - 511, NULL, &refused), EBB_ERROR_TOO_LARGE);
    EXPECT(ebb_alloc(0, 4096 * GIB, NULL, &refused), EBB_ERROR_OUT_OF_MEMORY);
    ck_assert_uint_eq(sim_count().peak_device_bytes[0], peak_bytes);
    EXPECT(ebb_alloc(-1, 8, NULL, &refused), EBB_ERROR_INVALID_DEVICE);
    EXPECT(ebb_alloc(1, 8, NULL, &refused), EBB_ERROR_INVALID_DEVICE);
    EXPECT(ebb_alloc(0, 8, NULL, NULL), EBB_ERROR_INVALID_ARGUMENT);
    EXPECT(ebb_set_state(block, EBB_FREE), EBB_ERROR_INVALID_STATE);
    EXPECT(ebb_set_state(block, (ebb_state)9), EBB_ERROR_INVALID_ARGUMENT);
    EXPECT(ebb_get_stats(0, &(ebb_stats){0}), EBB_ERROR_INVALID_ARGUMENT);
    EXPECT(ebb_use_begin(&(ebb_use_desc){0}, &(ebb_use *){NULL}), EBB_ERROR_INVALID_ARGUMENT);
    REFUSED(ebb_set_budget(0, 100), EBB_ERROR_INVALID_ARGUMENT, "one page");
    REFUSED(ebb_configure("budget", "1GiB"), EBB_ERROR_INVALID_STATE, "too late");
    OK(check_block(block, 4096, 1, NULL));
}

START_TEST(a_budget_below_one_page) {
    machine_start(NULL, "4MiB", "auto");
    void *block = NULL;
    OK(ebb_configure("page_size", "8MiB"));
    REFUSED(ebb_alloc(0, 8, NULL, &block), EBB_ERROR_INVALID_SETTING, "one page");
}

START_TEST(a_gpu_without_virtual_memory) {
    sim_options options = sim_defaults();
    options.virtual_memory = false;
    machine_start(&options, "auto", "auto");
    void *block = NULL;
    REFUSED(ebb_alloc(0, 8, NULL, &block), EBB_ERROR_UNSUPPORTED, "virtual memory");
}

START_TEST(a_driver_without_host_handles_allocates_but_does_not_page) {
    sim_options options = sim_defaults();
    options.host_handles = false;
    machine_start(&options, "16MiB", "auto");
    OK(ebb_enable_moves());
    void *block = written_block(12 * MIB, 1), *refused = NULL;
    EXPECT(ebb_alloc(0, 12 * MIB, NULL, &refused), EBB_ERROR_OUT_OF_MEMORY);
    OK(check_block(block, 12 * MIB, 1, NULL));
}

START_TEST(no_addresses) {
    sim_options options = sim_defaults();
    options.address_bytes = MIB;
    machine_start(&options, "auto", "auto");
    void *block = NULL;
    REFUSED(ebb_alloc(0, 8, NULL, &block), EBB_ERROR_ADDRESS_SPACE, "ulimit -v");
}

/* Of exactly `bytes`, so that a sanitizer sees an access beyond them. */
static NOINLINE void *zeroed_struct(size_t bytes) {
    size_t *made = calloc(1, bytes);
    *made = bytes;
    return made;
}

/* Programs are built with these sizes, which stay so when a struct grows. */
START_TEST(structs_of_their_first_sizes_are_accepted) {
    machine_start_paging("auto", "auto");
    ebb_use_desc *use_desc = zeroed_struct(64);
    ebb_op_desc *op_desc = zeroed_struct(48);
    ebb_tensor_info *info = zeroed_struct(40);
    ebb_tensor_counters *counters = zeroed_struct(112);
    ebb_tensor *tensor = NULL;
    ebb_use *use = NULL;
    OK(ebb_tensor_alloc(0, 4096, EBB_CUDA, NULL, &tensor));
    OK(ebb_tensor_query(tensor, info));
    OK(ebb_tensor_get_counters(counters));
    REQUIRE(info->owned && info->struct_bytes == 40 && counters->total_number == 1, "a result is wrong");

    ebb_range operand = {info->payload.pointer, 0};
    op_desc->name = "op";
    op_desc->phase = EBB_PHASE_FORWARD;
    op_desc->operands = &operand;
    op_desc->operand_count = 1;
    ebb_op_begin(op_desc);
    OK(ebb_use_begin(use_desc, &use));
    ebb_use_end(use);
    ebb_op_end();
    ck_assert_uint_eq(stats_of(0).state_mem[EBB_CUDA][EBB_HOLD_AFTER_FWD], 4096);

    use_desc->struct_bytes -= sizeof(void *);
    counters->struct_bytes -= sizeof(uint64_t);
    REFUSED(ebb_use_begin(use_desc, &use), EBB_ERROR_INVALID_ARGUMENT, "struct_bytes");
    REFUSED(ebb_tensor_get_counters(counters), EBB_ERROR_INVALID_ARGUMENT, "struct_bytes");
    ebb_tensor_destroy(tensor);
    free(use_desc);
    free(op_desc);
    free(info);
    free(counters);
}

void add_misuse_tests(Suite *suite) {
    TCase *tests = add_case(suite, "misuse");
    tcase_add_checked_fixture(tests, NULL, machine_stop);
    tcase_add_test(tests, bad_pointers);
    tcase_add_test(tests, bad_arguments);
    tcase_add_test(tests, a_budget_below_one_page);
    tcase_add_test(tests, a_gpu_without_virtual_memory);
    tcase_add_test(tests, a_driver_without_host_handles_allocates_but_does_not_page);
    tcase_add_test(tests, no_addresses);
    tcase_add_test(tests, structs_of_their_first_sizes_are_accepted);
}
