/* Estimates the time that a job has lost to paging, from counters alone. */
#ifndef EBB_JOBS_COST_H
#define EBB_JOBS_COST_H

#include "base/numbers.h"

/* Running totals. */
typedef struct cost_counters {
    uint64_t now_ns;
    uint64_t own_ns;   /* the program's own work on the host, between its calls */
    uint64_t brief_ns; /* inside Ebbtide's calls, as far as they were brief */
    uint64_t slow_ns;  /* the rest of them: stalls, and pinning and mapping by the caller */
    uint64_t stall_ns;
    uint64_t starved_ns;     /* of the stalls, while the device had nothing to do */
    uint64_t in_place_bytes; /* as often as their kernels pass over them */
    uint64_t oversized_ns;   /* what further launches have lost in place, by their timings */
} cost_counters;

typedef struct loss {
    uint64_t waiting_ns, in_place_ns, watching_ns;
} loss;

typedef struct cost {
    cost_counters since;
    uint64_t queued_ns; /* reading in place that was launched, and that there has been no time for yet */
    uint64_t timed_ns;  /* the same for those that were timed */
    loss lost;
} cost;

/* Adds the time up to `now`, which should be a stretch of about a second in which the job did one thing. */
void cost_advance(cost *c, const cost_counters *now, double link_bytes_per_ns);

static inline uint64_t loss_total_ns(const loss *l) {
    return l->waiting_ns + l->in_place_ns + l->watching_ns;
}

#endif
