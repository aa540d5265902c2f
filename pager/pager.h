/* One device's pager, as the rest of the library sees it. It shares the space's lock. Callers of this header
 * hold that, and have entered the driver. */
#ifndef EBB_PAGER_PAGER_H
#define EBB_PAGER_PAGER_H

#include "alloc/budget.h"
#include "alloc/mode.h"
#include "alloc/tracker.h"
#include "pager/culprits.h"
#include "state/counters.h"

typedef struct pager pager;

typedef struct disk_setup {
    uint64_t budget_bytes; /* this process's share, 0 for none, or BUDGET_AUTO */
    const char *directory; /* empty for the usual one */
} disk_setup;

typedef struct pager_setup {
    space *sp;
    counters *counters;
    budget *budget;
    const _Atomic int *packing_bans;
    const _Atomic size_t *unseen_uses; /* open uses that began before uses were reported */
    bool prefetch, packing, check;
    disk_setup disk;
} pager_setup;

/* ---- Its life (life.c), and the changes of mode (modes.c) ---- */

/* These two need no lock. NULL if malloc fails. */
pager *pager_create(const pager_setup *setup);
void pager_destroy(pager *p);
/* For a pager that does not listen. A failure leaves it off. */
ebb_status pager_start(pager *p);
/* Waits until no page is in transit, and maps all that are unmapped. A job that needs the disk gets
 * EBB_ERROR_OUT_OF_MEMORY instead, and goes on. Drops the lock. */
ebb_status pager_stop(pager *p);
/* Ends the workers once no page is in transit, waiting `patience_ns` at most for that. True if they have
 * ended. Drops the lock. */
bool pager_quit(pager *p, uint64_t patience_ns);

/* Maps all pages but those on the disk, and gives up its threads and all that it has in the driver, until it
 * is started again. After a failure it is stopped. Drops the lock. */
ebb_status pager_switch_off(pager *p);

/* ---- What it is doing, and telling it of changes (status.c) ---- */

typedef struct pager_totals {
    uint64_t bytes_to_host, bytes_to_device, unchanged_bytes, in_place_bytes, stall_ns;
    uint64_t in_place_link_bytes; /* what the link carried for those, by the times of their kernels */
    uint64_t unexplained_ns;      /* of those kernels' times, as policy/kernels.h defines it */
    uint64_t oversized_ns; /* lost by the oversized launches that were timed, which those two leave out */
    uint64_t starved_ns;   /* of the stalls, while no stream had work */
    uint64_t open_launches, followed_fills, recalled_evictions;
    uint64_t bytes_packed, bytes_unpacked, bytes_refused; /* all raw */
    uint64_t packed_to_bytes;                             /* what the first became */
    uint64_t bytes_to_disk, bytes_from_disk;
    ebb_gauge disk_bytes; /* the size of the file */
} pager_totals;

/* It has been started, even if it was switched off since. */
bool pager_ever_started(const pager *p);
const pager_totals *pager_totals_of(const pager *p);
const culprits *pager_open_kernels(const pager *p);
const culprits *pager_oversized_ops(const pager *p);
/* Whether it needs the disk, or listens and could pack pages if the launches were closed. */
bool pager_may_pack(pager *p);
/* A guess until a copy has been timed. */
double pager_link_bytes_per_ns(const pager *p);
/* The time to carry `bytes`, or 0 while that would be a guess. */
uint64_t pager_measured_link_ns(const pager *p, uint64_t bytes);
/* Whether a host frame is being pinned, or may come free from a move. */
bool pager_expects_host_frame(const pager *p);

typedef enum urgency {
    URGENCY_NONE,
    URGENCY_HELPING, /* a caller waits, and will begin the moves itself */
    URGENCY_WAITING
} urgency;

/* Tells the workers that the plan is out of date. */
void pager_nudge(pager *p, urgency how);
void pager_set_placement(pager *p, ebb_placement placement);
/* Changes the count of device frames that allocations are waiting for. */
void pager_want_frames(pager *p, size_t before, size_t now);

/* After a launch (scopes.c): whether the framework should report its ops, given whether they are paused. */
struct hold;
bool pager_wants_ops(pager *p, const struct hold *h, bool paused);
/* It then needs them, since a launch that is open for want of its op would be refused on the disk. */
bool pager_nears_disk(const pager *p);

/* ---- Settling (modes.c). A settled pager moves nothing, and has every live page mapped. ---- */

/* Whether nothing has moved for so long that reports cost more than a new start would. */
bool pager_is_calm(const pager *p);
/* Maps the unmapped pages, if that is worth it. True if pager_settle may follow at once. Drops the lock. */
bool pager_prepare_to_settle(pager *p);
void pager_settle(pager *p);
void pager_put_off_settling(pager *p);

/* ---- Blocks and frames (notes.c, survey.c, tier_host.c, unpinning.c) ---- */

/* A block is noted as born once it is live, and as freed while it still is. A pager that does not listen
 * ignores both.
 */
void pager_note_born(pager *p, block *b);
void pager_note_freed(pager *p, block *b);
/* Whether waiting can yield a device frame. */
bool pager_can_supply(pager *p);
/* Makes a spare host frame of a clean copy. False if there is none. */
bool pager_drop_clean_copy(pager *p);
/* Unpins all host frames that hold no page's contents. Drops the lock. */
void pager_trim_host(pager *p);
/* Before an explicit request: a budget that was full may no longer be. May drop the lock. */
void pager_recheck_budgets(pager *p);

/* ---- The disk (disk_growth.c, demotion.c) ---- */

/* Whether the settings allow the disk, and the job's launches so far do. */
bool pager_may_use_disk(pager *p, size_t pages);
/* Sets aside what so many pages need beyond the device and the host, or gives false. Drops the lock. */
bool pager_reserve_disk(pager *p, size_t pages);
/* A sentence on why one of those two last failed, or NULL if the user need not hear of the disk. */
const char *pager_disk_refusal(pager *p);
/* Once a block has its frames: waits until the disk has taken what no longer fits the host. Drops the lock.
 */
ebb_status pager_await_disk(pager *p);
/* Begins to free a frame, for a caller that has found none. False if waiting will not help. Drops the lock.
 */
bool pager_demote(pager *p);
/* Once slots have been set aside. */
const char *pager_disk_directory(const pager *p);
/* Gives up the file and the buffers of a job that no longer needs them. Drops the lock. */
void pager_trim_disk(pager *p);
/* This needs no lock. */
void pager_forget_in_child(pager *p);

/* ---- Waiting (patience.c, wait.c) ---- */

#define PATIENCE_NS (20 * SECOND)

/* What keeps pages from moving, as far as a caller that waits can tell. */
typedef enum obstacle { OBSTACLE_WORK, OBSTACLE_USE, OBSTACLE_CAPTURE, OBSTACLE_COUNT } obstacle;

/* One caller's wait for the pager, or for work on a stream. Zeroed to begin with. */
typedef struct patience {
    uint64_t waited_ns, failures;
    bool began;
    bool helps;    /* the caller may take steps of moves itself */
    bool thorough; /* it would rather wait out long kernels than take another way */
    obstacle obstacle;
    uint64_t met_at_ns;   /* how long it had waited when that became the obstacle */
    uint64_t hoped_at_ns; /* and when it last had reason to expect a frame */
    /* The work that was queued up to `time`: how much of it was left, and how long it had waited by then. */
    uint64_t time, work_left, advanced_at_ns;
} patience;

/* For a caller that has got one of the pages that it waits for. */
static inline void patience_renew(patience *pt) {
    pt->advanced_at_ns = pt->waited_ns;
}

/* Drops the lock for a moment, or until a move ends. Fails if the driver keeps failing, or if work on the
 * device has not ended in an hour. */
ebb_status pager_wait(pager *p, patience *pt);
/* For a caller that may be waiting for a page in transit. Once patience is spent, stuck moves are abandoned.
 */
ebb_status pager_wait_for_move(pager *p, patience *pt);
/* Also fails once patience is spent on something that only the program can end. */
ebb_status pager_wait_unless_stuck(pager *p, patience *pt);
/* True once a wait has lasted so long that a slower way is better, where there is one, and at once while what
 * it was spent on lasts. */
bool patience_spent(pager *p, patience *pt);
void pager_note_cleared(pager *p, obstacle gone);
/* Names an obstacle that a caller has given up on, or gives NULL. */
const char *pager_stuck_on(const pager *p);
/* Waits until no page is mapped to a frame that is still being filled. Fails once patience is
 * spent. */
ebb_status pager_await_fills(pager *p);
/* In lockstep, lets the pager catch up with the caller's clock. May drop the lock. */
void pager_catch_up(pager *p);

/* ---- Single pages, on request (requests.c, mapping.c). Those that give a status drop the lock. ---- */

/* A page that is sent to the host is not fetched again before it is used. */
void pager_request(pager *p, page *pg, ebb_place place);
void pager_cancel_request(pager *p, page *pg);
/* Waits until a requested page is there, and withdraws the request if it cannot be met. */
ebb_status pager_await_request(pager *p, page *pg, ebb_place place, patience *pt);
/* Whether the page is at rest there, with no request open. */
bool pager_page_is_at(const pager *p, const page *pg, ebb_place place);
/* Whether the page was sent to the host and not used since. From now on it counts as any other. */
bool pager_recall(pager *p, page *pg);
/* Gives up the page's contents, unless it is held or claimed. */
ebb_status pager_discard(pager *p, page *pg, patience *pt);
/* Leaves no page in a store, and switches packing off for a while (unpack.c). */
ebb_status pager_unpack_all(pager *p);
/* Maps one unmapped page, after unpacking it if need be. */
ebb_status pager_map(pager *p, page *pg);
/* Maps all unmapped pages, unless one is in transit and may stay so. */
ebb_status pager_map_all_if_at_rest(pager *p);

/* Names the first count of holds or claims that nothing explains, or gives NULL (verify.c). */
const char *pager_broken_invariant(pager *p);

#endif
