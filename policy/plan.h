/* Decides what to fetch and what to evict next. Pure: it sees distances, times and counts, and no driver.
 *
 * It fetches in order of need whenever that leaves the frames that allocation wants sooner. It evicts what is
 * needed last, for three reasons: a caller is waiting; the next few pages to come in have no frames; or a
 * coming peak will not fit and the page is not needed until after it. The few are `lookahead`, and as many
 * more as the link would otherwise deliver late. Looking further ahead than that would turn every loop over
 * the weights into a full pass over the link. */
#ifndef EBB_POLICY_PLAN_H
#define EBB_POLICY_PLAN_H

#include "policy/forecast.h"

#define DISTANCE_NOW UINT64_C(0)  /* a caller asked for the page */
#define DISTANCE_NEVER UINT64_MAX /* a caller asked to be rid of it */

typedef struct candidate {
    void *page;
    uint64_t distance; /* to its next use; without a forecast, since its last */
    uint64_t bias;     /* added to it for ranking */
    bool streamed;     /* streaming kernels keep reading it, so it serves as well from the host */
    bool ready;        /* a device page whose work is complete */
} candidate;

/* The best RANKED of those offered, best first. */
typedef struct ranking {
    candidate best[RANKED];
    size_t count;
} ranking;

void plan_rank_nearest(ranking *r, candidate c);
void plan_rank_furthest(ranking *r, candidate c);

typedef struct situation {
    ranking needed, optional; /* host pages, nearest first */
    ranking victims;          /* device pages, furthest first */
    growth growth;
    uint64_t period;     /* 0 without a forecast */
    int64_t free_frames; /* once the moves under way are done and waiting allocations are served */
    size_t ahead;        /* pages fetched early and not yet used */
    size_t lookahead;
    uint64_t page_ns;    /* of the link */
    size_t overflow;     /* pages in use beyond the device */
    size_t hot;          /* device pages that are used many times in a period */
    bool packs;          /* so only a ring of frames is there to wait in */
    bool callers_waited; /* lately */
    bool any_victim;     /* one has waited so long that any that is ready will do */
} situation;

typedef struct plan {
    void *fetch[RANKED], *evict[RANKED];
    size_t fetch_count, evict_count;
    size_t coming_pages; /* dead pages that allocations will soon need, and that are worth mapping now */
    uint64_t slack_ns;   /* by which the moves to come could be late without holding the job up */
    bool blocked;        /* it would evict more, once work completes */
} plan;

static inline bool plan_is_idle(const plan *made) {
    return !made->fetch_count && !made->evict_count && !made->blocked;
}

/* How many pages callers are waiting for, of the first RANKED. */
size_t plan_asked(const situation *s);
void plan_make(const situation *s, plan *out);

#endif
