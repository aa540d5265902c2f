/* The cases of tests/unit; each file adds its own. CK_RUN_CASE selects one by name. */
#ifndef EBB_TESTS_SUITES_H
#define EBB_TESTS_SUITES_H

#include "tests/support.h"

void add_sim_tests(Suite *suite);
void add_host_arena_tests(Suite *suite);
void add_host_limits_tests(Suite *suite);
void add_machine_tests(Suite *suite);
void add_neighbour_tests(Suite *suite);
void add_offer_tests(Suite *suite);
void add_summary_tests(Suite *suite);
void add_oversized_tests(Suite *suite);
void add_output_tests(Suite *suite);
void add_settings_tests(Suite *suite);
void add_share_tests(Suite *suite);
void add_allocation_tests(Suite *suite);
void add_short_page_tests(Suite *suite);
void add_ahead_tests(Suite *suite);
void add_context_tests(Suite *suite);
void add_copy_tests(Suite *suite);
void add_disk_tests(Suite *suite);
void add_fill_tests(Suite *suite);
void add_forecast_tests(Suite *suite);
void add_plan_tests(Suite *suite);
void add_freed_tests(Suite *suite);
void add_open_tests(Suite *suite);
void add_range_tests(Suite *suite);
void add_scope_tests(Suite *suite);
void add_settling_tests(Suite *suite);
void add_stream_tests(Suite *suite);
void add_stopped_tests(Suite *suite);
void add_wait_tests(Suite *suite);
void add_packing_tests(Suite *suite);
void add_paging_tests(Suite *suite);
void add_peer_tests(Suite *suite);
void add_pinning_tests(Suite *suite);
void add_race_tests(Suite *suite);
void add_refusal_tests(Suite *suite);
void add_misuse_tests(Suite *suite);
void add_tensor_tests(Suite *suite);
void add_tracer_tests(Suite *suite);

#endif
