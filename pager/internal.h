/* What the pager's files share, and nothing outside this folder sees. */
#ifndef EBB_PAGER_INTERNAL_H
#define EBB_PAGER_INTERNAL_H

#include "alloc/slots.h"
#include "disk/staging.h"
#include "pager/link.h"
#include "pager/pager.h"
#include "pager/types.h"
#include "policy/packing.h"
#include "policy/policy.h"

typedef enum request { REQUEST_NONE, REQUEST_DEVICE, REQUEST_HOST } request;

typedef enum move_phase {
    MOVE_FREE,
    MOVE_UNMAP,
    MOVE_READ,
    MOVE_COPY,
    MOVE_WRITE,
    MOVE_COMPARE,
    MOVE_MAP
} move_phase;

typedef struct disk_buffer {
    staging staging;
    drv_address address; /* 0 while the driver does not know it */
    bool taken;          /* by a move */
    uint64_t done_ns;    /* in virtual time, when its transfer ends */
} disk_buffer;

typedef struct move {
    move_phase phase;
    bool queued;                /* the phase's work is on a stream */
    bool transferring;          /* or it is with the disk's threads */
    bool working;               /* a worker has it */
    bool fetch, has_clean_copy; /* any move that does not end on the device counts as an eviction */
    bool demotes;               /* from a tier beyond the device to the disk */
    bool promotes;              /* the clean copy is the disk's, and `to` is yet to be filled */
    page *page;                 /* NULL once the move is abandoned */
    frame *from, *to;
    stream *owner; /* of the page */
    uint64_t queued_ns;
    size_t from_byte, to_byte;
    uint64_t ticket;      /* the order in which moves began and phases were queued */
    drv_stream copied_on; /* from the first try to queue the copy */
    drv_event began, ended, summed;
    bool sums; /* the phase's work ends with a checksum, ahead of `summed` */
    drv_digest *digest;
    disk_buffer *buffer;
    const stream *follower; /* see fills.h */
    tracker follower_work;  /* what that had queued before */
} move;

/* The event that follows all the queued work of a move. */
static inline drv_event move_event(const move *m) {
    return m->sums ? m->summed : m->ended;
}

typedef struct timing {
    enum { TIMING_FREE, TIMING_OPEN, TIMING_QUEUED } phase;
    drv_event began, ended;
    uint64_t kernel;
    size_t bytes, host_bytes;
    uint64_t moved_before; /* by the pager, in both directions */
    oversized_launch oversized;
    /* Only for such a launch. */
    size_t untimed_bytes;            /* on the host, of the later ones that found no timing free */
    uint64_t running_ns, charged_ns; /* when it was first seen to run, and the loss that has been counted */
} timing;

enum { MOVES_EACH_WAY = 6, MOVES = 2 * MOVES_EACH_WAY, TIMINGS = 64, WORKERS = 4, DISK_BUFFERS = 4 };

/* For how long a caller looks for a frame that nothing promises: other threads may have one in hand. */
#define HOPELESS_NS (200 * MILLISECOND)

/* The checksum of the bytes that a clean copy holds. */
typedef struct clean_sum {
    uint64_t sum[2];
    uint32_t from_byte, to_byte;
} clean_sum;

/* What the pager remembers of a page. */
typedef struct page_notes {
    uint64_t claimed_in; /* the number of the last hold that listed it */
    uint64_t offered_in; /* the number of the last survey that did so from a shortlist */
    uint8_t request;
    uint8_t turned_back; /* moves in a row whose new frame did not map */
    bool sent_to_host;
    outlook outlook;
    trail piece; /* of the uses that name only the part of a large block that lies here */
    clean_sum clean_sum;
} page_notes;

/* The pages of one place that ranked best when all of them were last surveyed. */
typedef struct shortlist {
    page *pages[2 * RANKED];
    size_t count;
    size_t saved_frames; /* that the surveys since could have looked at */
    bool due;            /* something has changed since */
} shortlist;

struct pager {
    space *sp;
    counters *counters;
    budget *budget;
    const _Atomic size_t *unseen_uses;
    const _Atomic int *packing_bans;
    bool check, packs, some_unmapped;
    ebb_placement placement;
    page_notes *notes; /* one for each page */
    policy policy;
    pager_totals totals;
    /* The first has the time in which callers waited while an open launch kept pages from moving, and that of
     * mapping pages for it. */
    culprits open_kernels, oversized_ops;

    struct { /* hold.c */
        list open;
        uint64_t count;
        unsigned awaiting_open;
    } holds;

    struct { /* step.c, survey.c and ahead.c */
        plan plan;
        shortlist evicted, resident;
        size_t frames_per_survey;
        uint64_t surveys, looks_ahead;
        size_t frames_wanted; /* by allocations that wait */
        bool stale, urgent;
        uint64_t planned_at;       /* the forecast's last record then */
        uint64_t next_ns, lazy_ns; /* the earliest time for the next plan, if a caller waits and if not */
        uint64_t packed_ns;        /* and if none waits while packed pages take turns */
    } planning;

    struct { /* moves.c */
        move each[MOVES];
        size_t fetching, evicting, abandoned; /* the last are among the first two */
        size_t demoting, transferring; /* the first are among the evictions, and free no device frame */
        uint64_t tickets, evicted_ns;
        link_queue inbound, outbound;
        drv_stream sums[2]; /* of evictions, and of fetches, where they wait for the copies */
        bool can_sum;
        double link_bytes_per_ns;
        bool link_is_measured;
    } moves;

    struct { /* tier_host.c and unpinning.c */
        unsigned pinning;
        uint64_t pin_ns, pinned_ns; /* what the last pin took, and in lockstep when the next one ends */
        uint64_t followed_ns;       /* the time of the last look at the budgets that it has acted on */
        struct pinning_window {
            uint64_t began_ns, began_at, touched_ns, touched_at; /* in time, and by the forecast's records */
            size_t overflow, last_overflow; /* the most pages beyond the device, in this one and the last */
        } window;
        bool full;
    } host;

    struct { /* packing.c, tier_packed.c and compaction.c */
        bool loaded;
        bool starved;      /* an eviction wants the device's store to have another frame */
        unsigned blockers; /* open uses whose work may wait for the host, and that work */
        tracker blocking_work;
        uint64_t credited_ns, launches; /* when credit was last earned, and how many came since */
        size_t most_limit_bytes;        /* of the device, since a store was last empty */
        page *to_spill;                 /* as of the last survey */
        drv_stream stream;
        struct compaction {
            drv_event ended;
            bool working, queued;
        } compactions[2];
    } packing;

    struct { /* disk.h */
        disk_setup setup;
        page_file file;
        staging_queue queue;
        disk_buffer buffers[DISK_BUFFERS];
        size_t buffer_count;
        unsigned
            gathering; /* threads that are freeing host frames for the first buffer, so nothing is evicted */
        bool changing; /* a thread has dropped the lock to change the file or the buffers */
        uint64_t retry_ns, write_again_ns; /* after a failure to grow, and to write */
        int write_error;
        uint64_t needed_all_ns; /* since then it has had more slots than it needs */
        size_t peak_copies;
        uint64_t worn_ns;                    /* when wear was last forgiven */
        bool was_refused;                    /* for wear */
        char open_kernel[KERNEL_NAME_BYTES]; /* the last that needed all pages in memory */
        char refusal[512];
    } disk;

    struct { /* timings.c */
        timing each[TIMINGS];
        size_t queued;
        size_t oversized;     /* of those that are open or queued */
        uint64_t followed_ns; /* when they were last looked at */
    } timings;

    struct {                                 /* modes.c */
        uint64_t time, began_ns;             /* of the space's clock and in time, when it last settled */
        uint64_t uses;                       /* since then */
        bool found_idle;                     /* by starting.c */
        uint64_t ops_known_from, started_at; /* numbers of holds */
    } settling;

    struct { /* scopes.c: as of the last launch */
        bool were_paused;
        uint64_t read_bytes;
    } scopes;

    struct { /* patience.c: what a caller has given up on, so that no other waits for it */
        bool obstacles[OBSTACLE_COUNT];
        bool teaches;
        tracker slow_work, endless_work;
        uint64_t standstill_ns; /* how long work must stand still for that, or 0 for the least */
        uint64_t still_since_ns, last_launch_ns;
        uint64_t wrong_lessons, lessons_to_skip;
        uint64_t blocked_ns, fences_completed; /* callers have waited with nothing moving, since that count */
    } given_up;

    struct { /* life.c and wait.c */
        pthread_t threads[WORKERS];
        size_t count;
        pthread_cond_t wake, changed;
        unsigned waiters;  /* callers in pager_wait */
        unsigned stepping; /* in the midst of a step */
        bool polling, quit;
        bool dozing, napping; /* the one that polls sleeps until any nudge, or until the next plan */
        uint64_t active_ns, lockstep_ns;
    } workers;
};

static inline page_notes *notes_of(const pager *p, const page *pg) {
    return &p->notes[pg - p->sp->pages];
}

static inline size_t page_number(const pager *p, const page *pg) {
    return (size_t)(pg - p->sp->pages);
}

static inline outlook *outlook_of(const pager *p, const page *pg) {
    return &notes_of(p, pg)->outlook;
}

_Static_assert(sizeof(trail) <= sizeof((block *)0)->history, "a block has room for its trail");

/* NULL if the forecast does not follow the block. */
static inline trail *trail_of(block *b) {
    return b->flags & BLOCK_HAS_HISTORY ? (trail *)b->history : NULL;
}

static inline size_t open_moves(const pager *p) {
    return p->moves.fetching + p->moves.evicting;
}

static inline size_t pages_in_transit(const pager *p) {
    return open_moves(p) - p->moves.abandoned;
}

/* Whether the pager has taken some page's mapping away, be it a dead one's, and has yet to give it another.
 */
static inline bool mappings_in_flux(const pager *p) {
    return pages_in_transit(p) || p->sp->mapping_ahead;
}

/* Whether all work that may touch the page is complete, that of open uses included. */
static inline bool page_is_quiet(pager *p, page *pg) {
    return tracker_done(p->sp, &p->sp->open_work) && tracker_done(p->sp, &pg->work);
}

static inline uint64_t link_ns(const pager *p, uint64_t bytes) {
    return (uint64_t)((double)bytes / p->moves.link_bytes_per_ns);
}

/* About how long the queued step of a move takes. */
static inline uint64_t move_ns(const pager *p) {
    return p->policy.packing.on ? TURN_NS : link_ns(p, p->sp->page_bytes);
}

static inline void count_unchanged(pager *p, size_t bytes) {
    uint64_t now_ns = p->sp->drv->now_ns(), idle_ns = excess(now_ns, p->packing.credited_ns);
    double page_bytes = (double)p->sp->page_bytes;
    p->packing.credited_ns += idle_ns;
    packing_note_unchanged(&p->policy,
                           (stretch){.link_time = (double)bytes / page_bytes,
                                     .time = (double)idle_ns * p->moves.link_bytes_per_ns / page_bytes,
                                     .launches = (double)p->packing.launches},
                           link_ns(p, p->sp->page_bytes));
    p->packing.launches = 0;
}

static inline void count_in_place(pager *p, kernel *k, size_t host_bytes, bool timed) {
    if (k && !timed)
        p->totals.unexplained_ns += kernel_note_untimed(k, link_ns(p, host_bytes));
    if (!k || k->verdict != KERNEL_SPARSE)
        count_unchanged(p, host_bytes);
    p->totals.in_place_bytes += host_bytes;
    p->totals.in_place_link_bytes += kernel_link_bytes(k, host_bytes);
}

static inline bool survey_is_due(const pager *p) {
    return p->planning.stale || p->planning.evicted.due || p->planning.resident.due;
}

/* Whether a use that has not ended keeps all pages from moving. */
static inline bool use_is_in_the_way(const pager *p) {
    return p->sp->open_uses || (p->sp->mode == MODE_STARTING && *p->unseen_uses);
}

/* The op that unsettles a pager was not reported, so its launches are open. They say nothing of later ones.
 */
static inline bool knows_ops(const pager *p) {
    return p->holds.count >= p->settling.ops_known_from;
}

static inline bool in_lockstep(const pager *p) {
    return p->sp->drv->swap_clock != NULL;
}

/* life.c */
ebb_status life_start_workers(pager *p);
/* starting.c: false if it must be tried again. Drops the lock. */
bool starting_finish(pager *p);

/* status.c */
extern _Thread_local bool pager_thread_is_worker;
void pager_wake_worker(pager *p);

/* notes.c */
/* Notes a use of some of a block's addresses, unless that was done since `first_record`. True if not. */
bool notes_touch(pager *p, block *b, extent named, touch kind, uint64_t kernel, uint64_t first_record);
/* The records that predict the next such use on one of its pages, or NULL. */
trail *notes_trail_for(pager *p, block *b, extent named, const page *pg);
/* Gives a large block a trail, unless it has one. */
void notes_begin_trail(const pager *p, block *b);
/* For a page that is about to get new contents. */
void notes_reset(pager *p, const page *pg);

/* mapping.c: these drop the lock. The first two need that no move can begin meanwhile. */
ebb_status mapping_restore_all(pager *p);
/* The same, but for the pages on the disk. */
ebb_status mapping_restore_memory(pager *p);
ebb_status mapping_remove_unused(pager *p);

/* unpinning.c: after each look at the budgets. Drops the lock. */
void unpinning_follow_budget(pager *p);
bool unpinning_has_surplus(const pager *p);

/* ahead.c: true if it has mapped a page. Drops the lock. */
bool ahead_map(pager *p);

/* survey.c: replaces the plan. On average, its time does not grow with the frames. */
void survey_and_plan(pager *p);
/* Brings a page's outlook up to date, and gives what the policy needs to rank it. */
page_view survey_view_of(pager *p, page *pg);

/* patience.c: fails if the wait for work on the device is past all reason. */
ebb_status patience_check(pager *p, const patience *pt);
void patience_note_wait(pager *p, uint64_t waited_ns);
/* Notices the end of work that was given up on. True while it lasts. */
bool patience_follow_work(pager *p);
/* Fails, and names the obstacle that patience was spent on. */
ebb_status patience_fail(const pager *p, const patience *pt);

/* wait.c: drops the lock until the condition is signalled, for `ns` at most. */
void wait_on(pager *p, pthread_cond_t *condition, uint64_t ns);

#endif
