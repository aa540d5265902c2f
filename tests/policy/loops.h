/* Loops that use each block once, and must keep the link busy beside their own work. */
#ifndef EBB_TESTS_POLICY_LOOPS_H
#define EBB_TESTS_POLICY_LOOPS_H

#include "tests/support.h"

void add_loop_case(Suite *suite);

#endif
