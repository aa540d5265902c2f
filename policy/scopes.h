/* When a framework should report its ops. The pager fills in `policy.scopes` with each launch. */
#ifndef EBB_POLICY_SCOPES_H
#define EBB_POLICY_SCOPES_H

#include "policy/memory.h"

void scopes_begin_trial(policy *pol);
/* False once they have spared the link so much that more would decide nothing. */
bool scopes_want_savings(const policy *pol);
/* One of these is asked after each launch, and a true answer is taken to be followed. */
bool scopes_should_pause(policy *pol);
bool scopes_should_resume(policy *pol);

#endif
