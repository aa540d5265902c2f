/* What the policy has learned of a job, and of each page. */
#ifndef EBB_POLICY_MEMORY_H
#define EBB_POLICY_MEMORY_H

#include "policy/kernels.h"
#include "policy/layouts.h"

/* What is expected of one page. Zeroed when the page gets new contents. */
typedef struct outlook {
    uint64_t used_at; /* by the policy's clock */
    uint64_t born_at; /* the record of its newest block's allocation */
    /* The sum of its blocks' forecasts, as of `epoch`: the next use, and the next that needs it fetched. */
    uint64_t epoch, use_at, need_at;
    /* The guesses for its other blocks that are nearest the present, on each side of it. */
    uint64_t due_at, overdue_at;
    uint64_t stream_gap; /* the least time between two streaming touches of a block */
    uint8_t clean_record;
    uint8_t streak;    /* one for each streaming read, and halved by any touch that needs it fetched */
    bool copy_dropped; /* since it was fetched */
    bool fetchable;    /* a streaming kernel uses it next, so a fetch is a choice */
    bool sparse;     /* a kernel reads a little of it next, so it gets only a frame that nothing else wants */
    bool roomy;      /* its blocks together are no larger than half a page */
    bool refused;    /* its contents did not pack well enough */
    bool rewritten;  /* it has changed while it had a copy on the disk */
    bool prefetched; /* it was fetched early and has not been used since */
} outlook;

/* A stretch of a job. Both times are in pages that the link could have carried. */
typedef struct stretch {
    double link_time, time, launches;
} stretch;

/* See policy/packing.h. */
typedef struct packing {
    bool on;
    double credit, level; /* in pages */
    double gain;          /* of that credit, what is left once packing's cost for each launch is paid */
    stretch raw;          /* the recent past, until it was switched on */
    double lead;          /* the time that it has saved since, within a limit */
    unsigned setbacks;    /* times that it was switched off; each doubles the credit that it needs */
    unsigned refusals;    /* of late, less the pages that packed */
    uint64_t unchanged;   /* evictions since it was switched on */
    size_t reserves[2];   /* the most frames that raw pages needed, in this window and the last */
    uint64_t windows, window_end;
    uint64_t exceeded_at;    /* the last record at which the job did not fit */
    uint64_t lacked_at;      /* and at which the ring was too small */
    uint64_t longest_period; /* the cursor follows a single layer now and then */
    double hot, coming;      /* pages, averaged over the last surveys */
    size_t most_launched;    /* pages, since the last */
    bool lacks_ring;         /* so pages with no packed copy should get one */
} packing;

/* See policy/disk.h. */
typedef struct disk_rounds {
    size_t pages, reads; /* that have no other far copy, and that were read in this round */
    uint64_t began_at[DISK_IDLE_ROUNDS + 1]; /* by the clock, this round first */
    uint64_t full_at;                        /* by the clock, when the memory last had no room */
    size_t debt;        /* the reads that must pass before those that were in vain are forgotten */
    bool seeks_idle;    /* the host may have idle pages */
    uint64_t needed_at; /* the last record at which the job needed the disk */
    unsigned setbacks;  /* times that it needed it again, after its copies were given up */
} disk_rounds;

/* See policy/scopes.h. All but the last count from the beginning of a trial or a pause. */
typedef struct scope_trial {
    uint64_t launches;       /* that needed no scope */
    uint64_t read_bytes;     /* of evicted pages, by fetches or in place */
    uint64_t overflow_bytes; /* the most that did not fit the device */
    uint64_t spared_ns;      /* of the link */
    uint64_t pause_launches; /* for which a pause lasts */
    bool needed;             /* by some launch */
    unsigned doublings;      /* of a trial's length */
} scope_trial;

typedef struct policy {
    forecast forecast;
    kernels *kernels;
    layout *layouts;
    bool prefetch;
    uint64_t clock; /* counts touches, those of small blocks too */
    uint64_t
        far_from; /* a page that a streaming kernel needs again only this much later is not worth a frame */
    bool victim_streamed;  /* the next victim is a streamed page */
    double recorded_share; /* of recent touches, those that the forecast has a record of */
    uint64_t waited_until; /* by the clock, how long a caller's wait counts as recent */
    size_t fetched_ahead;  /* pages fetched early and not yet used, as last counted and since followed */
    bool any_victim, closed_seen;
    uint64_t mapped_until; /* by the clock, how long evicted pages are mapped at once */
    unsigned found_clean, found_dirty, fetches;
    unsigned missed_copies; /* evictions that had to copy for want of one, and have not paid for a frame */
    double unchanged_share; /* of recent evictions */
    packing packing;
    scope_trial scopes;
    bool needs_disk; /* the job is larger than the device and the host hold raw */
    disk_rounds disk;
    struct {
        uint64_t until, next, gap; /* by the clock */
    } audition;
    struct {
        uint64_t moved_at, next_try; /* by the clock */
        unsigned setbacks;           /* times that settling did not pay; each doubles the wait */
    } calm;
} policy;

/* A time by the clock in the forecast's unit. The clock also counts the touches of small blocks. */
static inline uint64_t policy_distance(const policy *pol, uint64_t touches) {
    return (uint64_t)((double)touches * pol->recorded_share) + 1;
}

#endif
