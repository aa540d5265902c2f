/* Explicit paging, for the calls that build on it. These run in a visit and drop the lock. */
#ifndef EBB_API_PAGING_H
#define EBB_API_PAGING_H

#include "api/library.h"

/* Asks for a page to move. A page sent to the host is not fetched again before it is used. */
void request_move(device *dev, page *pg, ebb_place place);
/* Waits for that, and withdraws the request if it cannot be met. */
ebb_status await_move(device *dev, page *pg, ebb_place place, patience *pt);
/* Before an explicit request: a budget that was full may no longer be. May drop the lock. */
void recheck_budgets(device *dev);

#endif
