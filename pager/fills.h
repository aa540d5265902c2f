/* Lets a launch wait on the card, and not on the host, for a page whose fetch has been queued.
 *
 * The page is mapped to its new frame before that is filled, and the launch's stream then *follows* the move:
 * it waits for the move's event. The page stays busy, so everyone else waits on the host for the move to end,
 * and it ends without any help from that stream. The caller holds the lock and has entered the driver. */
#ifndef EBB_PAGER_FILLS_H
#define EBB_PAGER_FILLS_H

#include "pager/internal.h"
#include "pager/types.h"

/* Whether the use may hold a page that is busy. Drops the lock. */
bool fills_follow(pager *p, const hold *h, page *pg);
/* Whether some stream has nothing left to do but wait for a fill. */
bool fills_starve_a_stream(pager *p);
bool fills_any_mapped_early(const pager *p);

#endif
