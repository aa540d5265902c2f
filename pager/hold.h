/* What one use does on one device. The caller holds the lock and has entered the driver.
 *
 *   hold_claim    names the pages, so that none is evicted, and asks for those worth fetching
 *   hold_acquire  waits until each is mapped, and keeps it from moving
 *   hold_release  adds the work queued meanwhile to their trackers, and lets them go */
#ifndef EBB_PAGER_HOLD_H
#define EBB_PAGER_HOLD_H

#include "pager/pager.h"
#include "pager/types.h"

/* Cannot fail: without memory for the list, the hold becomes open. It drops the lock only for a launch whose
 * operands do not fit the device together (oversized.h). */
void hold_claim(pager *p, hold *h, hold_range *ranges, size_t count);
/* Drops the lock. Call hold_release after a failure too. */
ebb_status hold_acquire(pager *p, hold *h, const hold_range *ranges, size_t count);
/* Drops the lock. If the driver could not be `entered`, the fence is left to whoever waits for it. */
void hold_release(pager *p, hold *h, bool entered);

/* For a use that is not reported (settled.c): false if a settled pager must start again before it. This
 * needs only the lock, and what the caller sets of `h`. */
bool pager_allows(pager *p, hold *h, hold_range *ranges, size_t count);

#endif
