/* Times some launches with events, for kernels.h to learn from. Nothing waits for a result. The caller holds
 * the lock and has entered the driver. */
#ifndef EBB_PAGER_TIMINGS_H
#define EBB_PAGER_TIMINGS_H

#include "pager/internal.h"

/* NULL if this launch is not timed. These two drop the lock. */
timing *timing_begin(pager *p, uint64_t kernel_key, size_t bytes, size_t host_bytes, drv_stream on);
void timing_end(pager *p, timing *t, drv_stream on);
/* For an oversized launch, which is always timed, or else taken to be like one that is. Sets `h->timing`.
 * False if neither can be done. Drops the lock. */
bool timing_begin_oversized(pager *p, hold *h);

void timings_harvest(pager *p);
/* Counts what oversized launches have lost so far, since one may run for many seconds. */
void timings_follow_oversized(pager *p);
void timings_destroy(pager *p);

#endif
