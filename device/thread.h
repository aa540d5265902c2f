/* What each thread has open: uses and ops. */
#ifndef EBB_DEVICE_THREAD_H
#define EBB_DEVICE_THREAD_H

#include "base/array.h"
#include "device/library.h"
#include "pager/hold.h"

struct ebb_use {
    ebb_use *next_spare;
    ebb_stream stream;
    int home;         /* the thread's device; -1 if no work is queued */
    uint32_t devices; /* those that the ranges lie on */
    uint32_t held;
    bool closed, self_contained, live_only, heard;
    scope_role scope;
    bool left_out; /* a range, for lack of memory */
    const char *name;
    ebb_use *outer_closed; /* the thread's innermost closed use when this one began */
    uint64_t layout;
    size_t scanned_bytes;
    hold_range *ranges;
    size_t range_count, range_capacity;
    block_part *parts; /* for the listener */
    size_t part_capacity;
    hold holds[EBB_MAX_DEVICES];
};

enum { TRACKED_OP_DEPTH = 64 };
/* An op that launches the kernels of earlier ones may defer its own, so the next that launches is in doubt
 * too. */
enum { WARY_OPS = 2 };

typedef struct thread_state {
    uint64_t number; /* 0 until it names its own default stream; never passes to another thread */
    ebb_use *spare_uses;
    uint64_t launches;
    ebb_stream noted_stream; /* of its last unseen use */
    unsigned noted_after;    /* lib.streams_released at that time */
    unsigned unseen_uses, open_uses;
    ebb_use *innermost_closed;
    unsigned era; /* of reporting, at its last op or reported use */

    unsigned op_depth;
    unsigned scope_depth; /* of the op whose blocks each use covers; 0 for none */
    size_t scope_from;    /* where its parts begin */
    bool overflowed;      /* a block could not be listed */
    bool collective, launched;
    unsigned deferring_depth;           /* of the outermost EBB_OP_DEFERS op; 0 for none */
    uint64_t launches_before;           /* when that op began */
    unsigned wary_ops;                  /* so many more such ops may launch an earlier one's kernel */
    uint8_t op_flags[TRACKED_OP_DEPTH]; /* by depth; each op inherits EBB_OP_COMPLETE */
    size_t scope_uses, scope_ranges;    /* in the outermost op: its uses, and the parts added to them */
    ebb_phase phase;
    unsigned outermost_flags;
    unsigned described_depth; /* of the outermost op that can describe itself; 0 for none */
    op_describer describer;
    block_part *parts; /* that the outermost op and those inside it name */
    size_t part_count, part_capacity;
    bool exact;    /* all of these ops are EBB_OP_EXACT */
    extents named; /* then: the parts, merged */
} thread_state;

extern _Thread_local thread_state this_thread;

/* Arranges for the thread's lists to be freed when it ends. Call before making one. */
void thread_will_own_memory(void);

uint64_t thread_number(void);

/* What the device calls the stream that `handle` means on a card. Call this outside a visit, which changes
 * the context. */
static inline stream_key stream_key_on(const device *dev, int card, ebb_stream handle) {
    if (!drv_is_default_stream(handle))
        return (stream_key){.handle = handle};
    stream_key key = card == dev->space.device ? (stream_key){0} : stream_key_of_primary(card);
    key.context = drv_context_on(dev->space.drv, card);
    if (UNLIKELY(handle == DRV_STREAM_PER_THREAD)) {
        key.handle = handle;
        key.thread |= thread_number();
    }
    return key;
}

static inline stream_key stream_key_of(const device *dev, ebb_stream handle) {
    return stream_key_on(dev, dev->space.device, handle);
}

/* Nothing moves while such a use is open, so this thread must not wait for a move. */
static inline bool thread_blocks_pager(void) {
    return this_thread.unseen_uses || this_thread.open_uses;
}

static inline void thread_follow_era(thread_state *t) {
    unsigned era = lib.reporting_era;
    if (UNLIKELY(t->era != era)) {
        t->wary_ops = t->era ? WARY_OPS : 0; /* it may have missed an op that deferred its kernel */
        t->era = era;
        t->overflowed = true;
    }
}

/* Of the innermost op, or 0. */
static inline unsigned thread_op_flags(void) {
    unsigned depth = this_thread.op_depth - 1;
    return depth < TRACKED_OP_DEPTH ? this_thread.op_flags[depth] : 0;
}

#endif
