/* One piece of the pager's work, whichever is most pressing. Any number of threads may be in it. */
#ifndef EBB_PAGER_STEP_H
#define EBB_PAGER_STEP_H

#include "pager/internal.h"

typedef enum progress {
    PROGRESS_MADE,         /* call again at once */
    PROGRESS_PENDING,      /* call again soon */
    PROGRESS_AT_NEXT_PLAN, /* call again by then */
    PROGRESS_NONE          /* nothing to do before a nudge */
} progress;

/* The caller holds the lock, which is dropped, and has entered the driver. */
progress pager_step(pager *p);

/* When the next plan is made, unless a caller waits. */
uint64_t pager_next_plan_ns(const pager *p);

/* The part of that which only moves pages and never takes long, for a caller that waits for them. */
bool pager_step_moves(pager *p);

#endif
