/* What the ranges of a use mean: which pages they reach, and what those are wanted for. */
#ifndef EBB_PAGER_RANGES_H
#define EBB_PAGER_RANGES_H

#include "alloc/quarantine.h"
#include "pager/internal.h"
#include "pager/types.h"

static inline bool is_ours(const space *sp, const hold_range *range) {
    return range->address - sp->base < sp->bytes;
}

static inline kernel *kernel_of(const pager *p, const hold *h) {
    return h->kernel && p->policy.prefetch ? kernels_find(p->policy.kernels, h->kernel) : NULL;
}

/* Once its block has been found. A graph's ranges are the operands of many launches. */
static inline bool range_is_operand(const hold_range *range) {
    return range->block && !range->passive && !range->launches;
}

/* Finds each range's block, and tells the kernel's verdict, if there is one, of their sizes. Returns the
 * bytes of the operands, each as often as it is named. */
size_t ranges_find_blocks(pager *p, hold_range *ranges, size_t count, kernel *k);
/* scopes.c. The first tells the policy which scanned words were pointers, and what knowing that has spared.
 * While ops are paused, the second marks the words that are known to be padding. */
void scopes_learn(pager *p, const hold *h, const hold_range *ranges, size_t count);
void scopes_stand_in(pager *p, hold *h, hold_range *ranges, size_t count);

/* These three are for a range on a block. The first gives all the addresses that must be mapped. */
extent range_reach(const space *sp, const hold_range *range);
touch range_touch(const pager *p, const hold *h, const hold_range *range, const kernel *k);
bool range_is_worth_fetching(pager *p, const hold *h, const hold_range *range, const kernel *k, touch kind);

bool ranges_on_device(const space *sp, extent named);
/* freed.c: the freed memory that a range may stand for, and the page that an open launch would reach by
 * reading past the end of the range's block, if only freed blocks lie there. */
page_run freed_pages_at(const pager *p, const hold *h, const hold_range *range);
page *freed_page_after(const pager *p, const hold *h, const hold_range *range);

#endif
