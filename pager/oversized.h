/* A launch is *oversized* if its operands do not fit the device together. A hold claims all that it names, so
 * it would leave them as they lie. Those that policy/operands.h chooses are therefore fetched before it does,
 * while the others can still make way. The caller holds the lock and has entered the driver. */
#ifndef EBB_PAGER_OVERSIZED_H
#define EBB_PAGER_OVERSIZED_H

#include "pager/ranges.h"

/* A quick test, of the bytes that ranges_find_blocks gave. They may lie on far more pages than they fill. */
static inline bool oversized_is_possible(const space *sp, size_t named_bytes) {
    return named_bytes > sp->frame_limit * sp->page_bytes / 2;
}

/* If the launch is oversized, this sets `h->oversized`, drops the lock, and finds the ranges' blocks anew. A
 * failure only leaves pages where they are. */
void oversized_arrange(pager *p, hold *h, hold_range *ranges, size_t count);
/* For such a launch once it holds its pages. False if its loss cannot be timed. Drops the lock. */
bool oversized_begin_timing(pager *p, hold *h, const hold_range *ranges, size_t count, bool has_events);

#endif
