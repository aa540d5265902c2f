/* Moving one page between frames. The caller holds the lock and has entered the driver.
 *
 *   fetch:  UNMAP -> COPY, with a checksum if the old frame is kept as a clean copy -> MAP
 *   evict:  UNMAP -> [COMPARE with the clean copy's sum; if equal, on to MAP] -> COPY -> MAP
 *   spill:  UNMAP -> COPY -> MAP, from a packed copy to a host frame
 *   demote: UNMAP -> COPY -> WRITE -> MAP, to the disk. A move from there has a READ before its COPY.
 *
 * To or from a packed copy, COPY is a kernel. Such a copy cannot change, so it is summed only once.
 *
 * The page is busy throughout, and unmapped from before its contents are read until they are in place (or
 * later: see mapping.c, or sooner: see fills.h). Its old frame is its own until MAP succeeds. A step that
 * fails is tried again, or the move ends with the page on its old frame, so contents are never lost. */
#ifndef EBB_PAGER_MOVES_H
#define EBB_PAGER_MOVES_H

#include "pager/tiers.h"

ebb_status moves_init(pager *p);
/* Loads the checksum kernel, which may wait for the device. Without the lock. */
bool moves_init_sums(pager *p);
void moves_destroy(pager *p);

/* Whether the workers may begin moves. */
static inline bool moves_may_begin(const pager *p) {
    return mode_moves(p->sp) && !p->moves.abandoned && !p->sp->open_uses && !p->holds.awaiting_open;
}

/* Nothing holds the page and all its work is complete. */
bool move_is_possible(pager *p, page *pg);

/* These return false if they could do nothing. They drop the lock. */
bool move_begin_fetch(pager *p, page *pg);
bool move_begin_evict(pager *p, page *pg);
bool moves_advance(pager *p);
/* Gives a packed page a raw frame. Nothing obstructs that, since no work or open use can be on such a page.
 */
bool move_can_unpack(const pager *p, const page *pg);
bool move_begin_unpack(pager *p, page *pg, tier to);
/* Sends a page from any other tier to the disk, even while the workers may not. */
bool move_can_demote(pager *p, page *pg);
bool move_begin_demote(pager *p, page *pg);

/* A move whose queued step does not run, or NULL. The driver has few queues, and may put our stream behind
 * one that waits for the host. Those that can be abandoned come first. */
move *moves_find_stuck(pager *p);
/* Gives its page the old frame back, unless that is packed or a stream follows the move. No move begins until
 * the step has ended. Drops the lock. */
bool move_abandon(pager *p, move *m);

#endif
