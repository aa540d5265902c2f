/* Which tier an evicted page goes to, from the stores' state and the policy's advice. Nothing here drops the
 * lock. */
#ifndef EBB_PAGER_PACKING_H
#define EBB_PAGER_PACKING_H

#include "pager/internal.h"

/* The most chunks that a packed copy may have. */
unsigned packing_most_chunks(const pager *p);
packed_census packing_census(const pager *p);
/* Whether a store may take another frame, and whether it must give one up. */
bool packing_may_grow(const pager *p, tier t);
bool packing_must_shrink(const pager *p, tier t);

/* For a page on the device. The tier may lack room, and the next one then serves. */
tier packing_first_tier(const pager *p, const page *pg);
/* Whether it falls back on its copy on the disk, since memory has no room for it. */
bool packing_leaves_for_disk(const pager *p, const page *pg);
/* Whether its eviction has to wait for a host frame. */
bool packing_needs_host_frame(const pager *p, const page *pg);
/* Whether a page that is being fetched should keep its far copy, if that is likely to stay clean. */
bool packing_keeps(const pager *p, const page *pg);

/* Whether any page could get a raw frame again, and no work could hold that up. */
bool packing_is_allowed(pager *p);
/* Whether it should start, which a settled pager cannot do. */
bool packing_is_due(const pager *p);
/* Before each survey: switches packing on, if it is allowed and pays. */
void packing_review(pager *p);

#endif
