#include "tests/suites.h"

int main(void) {
    Suite *suite = suite_create("unit (simulator)");
    add_sim_tests(suite);
    add_host_arena_tests(suite);
    add_host_limits_tests(suite);
    add_machine_tests(suite);
    add_neighbour_tests(suite);
    add_offer_tests(suite);
    add_summary_tests(suite);
    add_oversized_tests(suite);
    add_output_tests(suite);
    add_settings_tests(suite);
    add_share_tests(suite);
    add_allocation_tests(suite);
    add_short_page_tests(suite);
    add_ahead_tests(suite);
    add_context_tests(suite);
    add_copy_tests(suite);
    add_fill_tests(suite);
    add_disk_tests(suite);
    add_forecast_tests(suite);
    add_plan_tests(suite);
    add_freed_tests(suite);
    add_open_tests(suite);
    add_range_tests(suite);
    add_settling_tests(suite);
    add_scope_tests(suite);
    add_stream_tests(suite);
    add_stopped_tests(suite);
    add_wait_tests(suite);
    add_packing_tests(suite);
    add_paging_tests(suite);
    add_peer_tests(suite);
    add_pinning_tests(suite);
    add_race_tests(suite);
    add_refusal_tests(suite);
    add_misuse_tests(suite);
    add_tensor_tests(suite);
    add_tracer_tests(suite);
    return run_suite(suite);
}
