/* The allocator's nouns, and how they nest.
 *
 * A space is one device's address range. It is cut into pages, which are no OS pages. A span is a run of
 * pages that belongs to one heap, and a heap serves one stream, one pool or none, and either small or large
 * blocks. Blocks and holes tile each span.
 *
 * A live page has a set of valid copies, each in a frame of another tier, and apart from that one mapping.
 *
 * One lock, space.lock, guards all of this and the layers above. os/locks.h has the rules. */
#ifndef EBB_ALLOC_TYPES_H
#define EBB_ALLOC_TYPES_H

#include <pthread.h>

#include "alloc/host_arena.h"
#include "base/extents.h"
#include "base/list.h"
#include "base/numbers.h"
#include "driver/driver.h"
#include "ebbtide.h"
#include "os/locks.h"

typedef struct block block;
typedef struct card_table card_table;
typedef struct page page;
typedef struct heap heap;
typedef struct stream stream;

/* Work that may still be running: what some streams had queued at a time of the space's clock. */
typedef struct tracker {
    uint64_t time;
    uint64_t streams; /* their bits */
} tracker;

/* See alloc/mode.h. */
typedef enum mode { MODE_FITS, MODE_STARTING, MODE_MOVING, MODE_SETTLED } mode;

typedef enum block_status {
    BLOCK_HOLE,
    BLOCK_QUARANTINED, /* a hole that is not in the bins yet, and is not merged */
    BLOCK_PENDING,     /* has its address, and is waiting for frames */
    BLOCK_LIVE,
    BLOCK_DEFERRED /* freed, but other streams may still use it */
} block_status;

enum {
    BLOCK_PINNED = 1, /* `pins` is set */
    BLOCK_COMPUTING = 2,
    BLOCK_CROSSED = 4,     /* `others.streams` is set */
    BLOCK_HAS_HISTORY = 8, /* `history` is set */
    BLOCK_VISITED = 16,    /* `visitors` is set */
    BLOCK_USED = 32,       /* a use has named it */
    BLOCK_OPERAND = 64     /* an op has had it as an operand */
};

/* The first 64 bytes are all that a warm allocate or free touches. */
struct block {
    _Alignas(64) drv_address address;
    size_t bytes;
    block *below, *above; /* neighbours in the span */
    union {
        struct {
            block *next_hole, *previous_hole;
        };
        struct {
            size_t requested_bytes;
            uint64_t serial;
        };
    };
    heap *heap;
    uint16_t bin;
    uint8_t status, state, flags;
    uint8_t pins;      /* a bit for each kind of owner */
    uint16_t visitors; /* a bit for each other device that uses it */

    _Alignas(64) tracker others;
    union {
        list deferred;
        uint64_t counted_in; /* the stamp of the last use that counted its bytes */
    };
    uint64_t history[4]; /* room for the layers above */
};

/* The places where a page can have a copy, the nearest first. */
typedef enum tier { TIER_DEVICE, TIER_PACKED_DEVICE, TIER_PACKED_HOST, TIER_HOST, TIER_DISK, TIERS } tier;

static inline bool tier_is_packed(tier t) {
    return t != TIER_DEVICE && t != TIER_HOST;
}

/* alloc/copies.h has the legal changes. */
typedef enum frame_state {
    FRAME_UNLISTED, /* just created, or about to be freed */
    FRAME_SPARE,    /* a host frame with no contents, no alias and no work in flight */
    FRAME_IDLE,     /* its page has died; its work may still be running */
    FRAME_STORE,    /* it is cut into chunks, for packed copies */
    FRAME_TAKEN,    /* one thread or move has it, to give it to `owner` or to release it */
    FRAME_PRIMARY,  /* it is the nearest copy of `owner`, which kernels use */
    FRAME_CLEAN, /* it is a further copy, which is valid unless a checksum shows that the primary has changed
                  */
    FRAME_STATES
} frame_state;

/* PyTorch's allocator keeps the freed memory of these apart. */
typedef enum heap_kind { HEAP_LARGE, HEAP_SMALL, HEAP_POOLED } heap_kind;

/* A device frame stays mapped under the dead pages that it served, its aliases, so that any of them can take
 * it back without a driver call. A host frame has at most one alias. A packed copy has such a record
 * too, but no handle and no address; see alloc/store.h. */
typedef struct frame {
    list queue;      /* in its stream's idle list, or the space's list for its state */
    stream *idle_on; /* set while idle */
    page *owner;
    tracker work;  /* while idle: the work that last used it */
    uint8_t state; /* a frame_state */
    uint8_t tier;
    bool is_short;   /* see alloc/short.h */
    uint8_t readers; /* abandoned moves that may still read it at its own address */
    uint8_t served;  /* while idle: the heap_kind of its last page */
    size_t bytes;
    drv_handle handle;
    drv_address address; /* its own, for copies; a device frame gets one at its first move */
    list aliases;
    list all;
    uint64_t promised_at; /* the last look of pager/ahead.c that meant it for a dead page */
} frame;

/* Which block starts where in a page: one entry for each 1/64 of it, or each 512 bytes if it is small. */
typedef struct start_table {
    struct start_table *next; /* of the heap */
    page *page;
    block *at[];
} start_table;

struct page {
    uint32_t live; /* blocks that overlap it, and one more if its pool retains it. 1 in quarantine */
    /* Its mapping is changing, and nobody else may touch that. It may die meanwhile, and come to life again.
     */
    bool busy;
    bool discarded; /* it has given up its contents, so the next use needs a frame for it */
    bool retained;
    bool quarantined; /* only the quarantine keeps it alive */
    bool counted_on_host;
    frame *copies[TIERS];
    frame *mapped;   /* what its address leads to: its primary copy, an alias's frame, or nothing */
    block *covering; /* large pages: the block, if any, that reaches in from below. Small: the first one */
    start_table *starts;
    tracker work;
    uint64_t start_bits; /* large pages: which entries of `starts` are set */
    heap *heap;
    uint32_t holds;  /* it may not move: open uses, and pins */
    uint32_t claims; /* it may be fetched but not evicted: waiting callers, and blocks in COMPUTE */
    list alias;
    /* The serial that the next block was to get when one on this page was last freed, and when one that also
     * lay on the page below was. 0 if none was. */
    uint64_t freed_at, joined_at;
    list quarantine;
    size_t short_bytes; /* 0 for a whole page */
};

/* The claims of one call on a run of pages. */
typedef struct claim {
    list all;
    page *first, *last;
} claim;

typedef struct span {
    list by_address;
    heap *heap;
    block *first;
    drv_address address;
    size_t bytes;
} span;

enum { BIN_COLUMN_BITS = 6, BIN_COLUMNS = 1 << BIN_COLUMN_BITS, BIN_ROWS = 36 };

typedef struct bins {
    uint64_t rows, columns[BIN_ROWS];
    block *holes[BIN_ROWS * BIN_COLUMNS];
} bins;

/* How many of a heap's last frees can be in quarantine. */
enum { QUARANTINED_FREES = 8 };

struct heap {
    stream *stream;
    ebb_pool *pool;
    bool small;
    uint8_t kind; /* a heap_kind */
    unsigned start_shift;
    size_t span_bytes;
    start_table *tables;
    /* Quarantined holes, the oldest first. The first `older` were freed before its last allocation. */
    block *recent[QUARANTINED_FREES];
    unsigned recent_count, older;
    unsigned allocations_in_row; /* with no launch between them */
    uint64_t launches;           /* the count that its last allocation gave */
    list quarantine;             /* pages, the oldest first */
    /* Serials of its blocks: the highest that an open use names, the highest that a use has queued work on,
     * and that of one such block that still lives. */
    uint64_t newest_named, newest_used, live_used;
    list all;
    bins bins;
    tracker unreported; /* launches on its freed memory that no use has tracked */
};

struct ebb_pool {
    list all;
    int device;
    bool released, collected; /* given up by its user; then all its pages by us */
    size_t blocks;
    /* Once released: the time since which it has had `seen_blocks`, and whether the other pages are gone. */
    uint64_t seen_at;
    size_t seen_blocks;
    bool swept;
    heap *last_heap[2];
};

typedef struct fence {
    struct fence *next;
    drv_event event;
    uint64_t time;
} fence;

enum { STREAM_BITS = 64, STREAM_BUCKETS = 1024 };

/* A default stream's handle means another stream in each context, and the per-thread one in each thread too.
 */
typedef struct stream_key {
    ebb_stream handle;
    drv_context context;
    uint64_t thread; /* for a default stream of another card, see stream_key_of_primary */
} stream_key;

/*  open --it or its thread ends--> ending --its work is complete--> gone --stream_find--> open
 *    '------------------------------- stream_forget ----------------^
 *
 * A stream that is ending gets no more work, and Ebbtide makes no call on one that is gone. Its record and
 * its heaps then pass to the next new stream. */
typedef enum stream_state { STREAM_OPEN, STREAM_ENDING, STREAM_GONE } stream_state;

struct stream {
    stream_key key;
    stream_state state;
    bool context_known;
    int card; /* the space's own, until the context is known */
    drv_context context;
    uint64_t context_id;
    uint64_t bit; /* in trackers; streams share one when there are more than STREAM_BITS */
    /* Times: of its newest tracked work, of its newest fence, and of its newest fence that is complete. */
    uint64_t tracked, fenced, done;
    size_t unfenced_bytes; /* that uses have touched since its newest fence */
    heap *heaps[2];        /* large, small */
    list idle;             /* device frames, the longest idle first */
    fence *oldest, *newest, *spare_fences;
    /* Threads that have dropped the lock for a driver call on it or its context, and those on it. */
    unsigned calling, recording;
    uint64_t busy_at_ns; /* when its oldest fence was last found incomplete */
    uint64_t last_time;  /* that it can have work of: UINT64_MAX while it is open, and 0 once it is gone */
    uint64_t last_inherited; /* blocks up to this serial were made for a stream that has ended */
    uint64_t fence_round;    /* the last call of tracker_fence that has dealt with it */
    stream *next_by_key;
    list all;
    list same_bit; /* unless it is gone */
    list by_state; /* in the space's list of those that are ending, or gone */
    /* In the space's lists, or linked to themselves. A stream leaves those only when a search meets it. */
    list busy, with_idle;
    list with_freed; /* the same, for one that has ended and may have memory in quarantine */
};

/* The frames of one place that hold packed copies. See alloc/store.h. */
typedef struct store {
    list partial, full; /* of store_frames, by whether they have a free chunk */
    size_t frames, free_chunks, copies;
    size_t raw_bytes, packed_bytes; /* of the copies that have been filled */
    struct store_frame *leaving;    /* in neither list: a compaction is emptying it */
} store;

/* The room for pages in the file on the disk. See alloc/slots.h. */
typedef struct slots {
    bool *taken;
    size_t count, copies;
    size_t doubled;   /* copies whose page has another one beyond the device, as of its last move */
    size_t pages;     /* that they add to the budgets, which leaves some for moves */
    size_t overdrawn; /* pages by which the limits stay above the budgets, for lack of slots */
    size_t raw_bytes; /* of the copies that have been written */
    double wasted;    /* copies that were written and then dropped without having been `useful` */
} slots;

typedef struct slab slab;

typedef struct space {
    pthread_mutex_t lock;
    drv_address base;
    size_t bytes, page_bytes;
    unsigned page_shift;
    size_t small_bytes; /* blocks below this are small */
    size_t unit_bytes;  /* blocks are multiples of this */
    page *pages;
    stream *last_stream;
    block *spare_blocks;
    size_t spare_block_count;
    uint64_t clock;
    uint64_t serial; /* of the newest block */
    size_t deferred_bytes;
    size_t padded_below_bytes;           /* a smaller block never ends with its page */
    const _Atomic bool *foreign_kernels; /* see ebb_note_foreign_kernel */
    mode mode;
    bool stopped; /* nothing moves any more */
    size_t used_pages, peak_used_pages;
    size_t freed_pages;                          /* of those in use: they are in quarantine */
    size_t frame_count, idle_count, frame_limit; /* whole device frames */
    size_t short_count, idle_short_count, short_bytes;
    size_t limit_bytes; /* for both kinds; see space_set_limit */
    size_t host_pages;  /* pages with counted_on_host; while 0, no block is split between places */

    const driver *drv;
    int device;
    drv_device_info info;
    uint32_t access_mask;
    card_table *cards;
    unsigned captures;
    uint64_t poll_rest_ns;  /* how long a stream that was found busy is taken to stay so */
    uint64_t polled_ns;     /* in virtual time, when a fence was last found complete */
    unsigned synchronizing; /* threads that wait for the whole device; a capture must not begin meanwhile */
    unsigned releasing, releasing_short; /* device frames on their way back to the driver */
    bool mapping_ahead;                  /* a thread is in page_map_ahead, so no frame may go back yet */
    /* Uses that may touch any page: those that are open, and the work of those that were. */
    unsigned open_uses;
    tracker open_work;
    bool set_aside; /* some deferred blocks may lie on pages that cannot get a frame yet */
    list spans, heaps, pools, streams, claims;
    list ending_streams, gone_streams, busy_streams, streams_with_idle, ended_with_freed;
    size_t stream_count;
    uint64_t fence_rounds, fences_completed;
    list streams_by_bit[STREAM_BITS];
    stream *streams_by_key[STREAM_BUCKETS];
    /* Deferred blocks, the oldest first: by the lowest bit of their streams, or apart while they have
     * visitors. */
    list deferred[STREAM_BITS], visited;
    uint64_t deferring_streams; /* a bit for each of those lists that is not empty */
    unsigned visitors;          /* all that those blocks have */
    slab *slabs;

    list frames[TIERS], clean[TIERS]; /* all, and the clean copies with the oldest first */
    list idle_short, idle_host, spare_host;
    uint64_t pins_begun, pins_ended;
    size_t spare_host_count, least_spares; /* the second since the pager last looked for idle ones */
    store stores[2];                       /* on the device, and on the host */
    slots disk;
    host_arena *arena; /* NULL without host handles */
    host_budget *host_budget;
    ebb_gauge device_frame_bytes, host_frame_bytes, device_frame_count;
    uint64_t remaps, remaps_of_aliases, remap_ns;

    /* Driver calls that failed with no caller to tell. Their work is retried; see space_note_failure. */
    uint64_t failures;
    char failure[256];
} space;

/* The lock is held for microseconds, which is less than sleeping and waking take. Each try takes the cache
 * line from the holder, so the tries grow rarer. */
static inline void space_lock(space *sp) {
    enum { SPINS = 1000, MOST_SPINS_BETWEEN = 32 };
    for (int spin = 0, next_try = 0;; spin++) {
        if (spin == next_try && LIKELY(!pthread_mutex_trylock(&sp->lock))) {
            lock_note_taking(LOCK_DEVICE);
            return;
        }
        if (spin == next_try)
            next_try += spin < MOST_SPINS_BETWEEN ? spin + 4 : MOST_SPINS_BETWEEN;
        if (spin == SPINS) {
            lock_take(&sp->lock, LOCK_DEVICE);
            return;
        }
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
}

static inline void space_unlock(space *sp) {
    lock_drop(&sp->lock, LOCK_DEVICE);
}

static inline page *page_at(const space *sp, drv_address address) {
    return &sp->pages[(address - sp->base) >> sp->page_shift];
}

static inline drv_address page_address(const space *sp, const page *pg) {
    return sp->base + ((drv_address)(pg - sp->pages) << sp->page_shift);
}

/* Addresses are integers inside the library and pointers outside it. */
static inline void *as_pointer(drv_address address) {
    return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

static inline extent extent_of(const block *b) {
    return (extent){b->address, b->address + b->bytes};
}

static inline page *first_page(const space *sp, const block *b) {
    return page_at(sp, b->address);
}

static inline page *last_page(const space *sp, const block *b) {
    return page_at(sp, b->address + b->bytes - 1);
}

/* Its nearest copy beyond the device, if it has one. Only the disk can have a second. */
static inline frame *page_far_copy(const page *pg) {
    for (tier t = TIER_DEVICE + 1; t < TIERS - 1; t++)
        if (pg->copies[t])
            return pg->copies[t];
    return pg->copies[TIERS - 1];
}

/* Whether it has a copy on the disk, and no other beyond the device. */
static inline bool page_falls_back_on_disk(const page *pg) {
    return pg->copies[TIER_DISK] && page_far_copy(pg)->tier == TIER_DISK;
}

/* Its nearest copy, or NULL if it has no contents. */
static inline frame *page_primary(const page *pg) {
    return pg->copies[TIER_DEVICE] ? pg->copies[TIER_DEVICE] : page_far_copy(pg);
}

/* It has contents, but not on the device. */
static inline bool page_is_evicted(const page *pg) {
    return !pg->copies[TIER_DEVICE] && page_primary(pg);
}

/* Its nearest copy, packed or not, is on the host or its disk, and it is not mapped to a frame that is being
 * filled from there. */
static inline bool page_is_on_host(const page *pg) {
    return page_is_evicted(pg) && !pg->copies[TIER_PACKED_DEVICE] &&
           !(pg->mapped && pg->mapped->tier == TIER_DEVICE);
}

static inline bool page_is_on_disk(const page *pg) {
    return pg->copies[TIER_DISK] && page_primary(pg) == pg->copies[TIER_DISK];
}

/* No kernel can use its contents as they are. */
static inline bool page_is_packed(const page *pg) {
    return page_is_evicted(pg) && tier_is_packed(page_primary(pg)->tier);
}

/* It has contents, and its address leads nowhere. */
static inline bool page_is_unmapped(const page *pg) {
    return !pg->busy && !pg->mapped && page_primary(pg);
}

/* It has contents, and nothing keeps them where they are. */
static inline bool page_is_unused(const page *pg) {
    return pg->live && page_primary(pg) && !pg->holds && !pg->claims;
}

#define EACH_FRAME(f, sp)                                                                                    \
    for (const list *f##_list = (sp)->frames; f##_list < (sp)->frames + TIERS; f##_list++)                   \
        LIST_EACH(frame, f, f##_list, all)

#endif
