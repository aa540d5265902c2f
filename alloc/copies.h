/* A page's copies, and the states of their frames. The caller holds the lock.
 *
 *     UNLISTED <--> SPARE --> TAKEN <--> IDLE <--> PRIMARY --> CLEAN --> SPARE, or TAKEN by an eviction
 *        '------------------->  |  '----------------^  '--> SPARE
 *                               '--> SPARE, STORE and back, or UNLISTED when it is released
 *
 * A packed copy is never SPARE or IDLE: it is freed instead. */
#ifndef EBB_ALLOC_COPIES_H
#define EBB_ALLOC_COPIES_H

#include "alloc/mode.h"
#include "alloc/slots.h"
#include "alloc/tracker.h"

static inline bool frame_may_become(const frame *f, frame_state to) {
#define TO(state) (1U << (state))
    static const unsigned changes[FRAME_STATES] = {
        [FRAME_UNLISTED] = TO(FRAME_SPARE) | TO(FRAME_TAKEN),
        [FRAME_SPARE] = TO(FRAME_UNLISTED) | TO(FRAME_TAKEN),
        [FRAME_IDLE] = TO(FRAME_TAKEN) | TO(FRAME_PRIMARY),
        [FRAME_TAKEN] =
            TO(FRAME_UNLISTED) | TO(FRAME_SPARE) | TO(FRAME_IDLE) | TO(FRAME_STORE) | TO(FRAME_PRIMARY),
        [FRAME_STORE] = TO(FRAME_TAKEN),
        [FRAME_PRIMARY] = TO(FRAME_SPARE) | TO(FRAME_STORE) | TO(FRAME_IDLE) | TO(FRAME_CLEAN),
        [FRAME_CLEAN] = TO(FRAME_SPARE) | TO(FRAME_TAKEN)};
    return changes[f->state] & TO(to);
#undef TO
}

static inline list *idle_list_of(space *sp, const frame *f, stream *st) {
    return LIKELY(f->tier == TIER_DEVICE && !f->is_short) ? &st->idle
           : f->tier == TIER_HOST                         ? &sp->idle_host
                                                          : &sp->idle_short;
}

static inline void count_idle(space *sp, const frame *f, int change) {
    if (LIKELY(f->tier == TIER_DEVICE && !f->is_short))
        sp->idle_count += (size_t)change;
    else if (f->is_short)
        sp->idle_short_count += (size_t)change;
}

/* Also keeps the lists and counts that follow from a state. `idle_on` is the stream that may have an idle
 * frame before its work is complete. */
static ALWAYS_INLINE void frame_set_state(space *sp, frame *f, frame_state to, page *owner, stream *idle_on) {
    ASSERT_HELD(LOCK_DEVICE);
    ASSERT(frame_may_become(f, to));
    if (f->state == FRAME_IDLE) {
        list_remove(&f->queue);
        count_idle(sp, f, -1);
    } else if (UNLIKELY(f->state == FRAME_SPARE)) {
        list_remove(&f->queue);
        sp->spare_host_count--;
        if (to != FRAME_UNLISTED)
            gauge_add(&sp->host_frame_bytes, sp->page_bytes);
    } else if (UNLIKELY(f->state == FRAME_CLEAN)) {
        list_remove(&f->queue);
    }
    if (to == FRAME_IDLE) {
        list_append(idle_list_of(sp, f, idle_on), &f->queue);
        if (UNLIKELY(list_empty(&idle_on->with_idle)))
            list_append(&sp->streams_with_idle, &idle_on->with_idle);
        count_idle(sp, f, 1);
    } else if (to == FRAME_SPARE) {
        list_append(&sp->spare_host, &f->queue);
        sp->spare_host_count++;
        if (f->state != FRAME_UNLISTED)
            gauge_remove(&sp->host_frame_bytes, sp->page_bytes);
    } else if (to == FRAME_CLEAN) {
        list_append(&sp->clean[f->tier], &f->queue);
    }
    f->state = (uint8_t)to;
    f->owner = owner;
    f->idle_on = idle_on;
}

static inline void frame_take(space *sp, frame *f, page *owner) {
    frame_set_state(sp, f, FRAME_TAKEN, owner, NULL);
}

static inline void frame_idle(space *sp, frame *f, stream *st) {
    frame_set_state(sp, f, FRAME_IDLE, NULL, st);
}

static inline void frame_spare(space *sp, frame *f) {
    frame_set_state(sp, f, FRAME_SPARE, NULL, NULL);
}

/* Makes `f` the page's primary copy. The caller has dealt with the one that was. */
static ALWAYS_INLINE void page_set_primary(space *sp, page *pg, frame *f) {
    frame_set_state(sp, f, FRAME_PRIMARY, pg, NULL);
    pg->copies[f->tier] = f;
    pg->discarded = false;
}

static inline void page_drop_clean_copy(space *sp, frame *f) {
    f->owner->copies[f->tier] = NULL;
    slots_recount(sp, f->owner);
    if (f->tier == TIER_DISK)
        slots_free(sp, disk_copy_of(f));
    else if (tier_is_packed(f->tier))
        store_free(sp, packed_copy_of(f));
    else
        frame_spare(sp, f);
}

static inline void page_drop_clean_copy_in(space *sp, page *pg, tier t) {
    if (pg->copies[t] && pg->copies[t]->state == FRAME_CLEAN)
        page_drop_clean_copy(sp, pg->copies[t]);
}

static inline void page_drop_clean_copies(space *sp, page *pg) {
    for (tier t = TIER_DEVICE + 1; t < TIERS; t++)
        page_drop_clean_copy_in(sp, pg, t);
}

/* The page's tracker must cover its work. */
static ALWAYS_INLINE void page_drop_copies(space *sp, page *pg) {
    if (UNLIKELY(page_far_copy(pg))) { /* no work uses clean or packed copies */
        page_drop_clean_copies(sp, pg);
        if (page_is_packed(pg))
            page_drop_clean_copy(sp, page_primary(pg));
    }
    if (UNLIKELY(pg->counted_on_host) && !pg->live) {
        pg->counted_on_host = false;
        sp->host_pages--;
    }
    frame *f = page_primary(pg);
    if (LIKELY(f)) {
        f->work.time = pg->work.time; /* see -fno-tree-slp-vectorize in Makefile.am */
        f->work.streams = pg->work.streams;
        f->served = pg->heap->kind;
        pg->copies[f->tier] = NULL;
        frame_idle(sp, f, pg->heap->stream);
    }
    pg->discarded = false;
}

/* Takes the idle frame that is mapped under a page with no contents, and inherits the frame's work. */
static ALWAYS_INLINE void page_adopt(space *sp, page *pg) {
    page_set_primary(sp, pg, pg->mapped);
    tracker_merge(&pg->work, &pg->mapped->work);
}

/* For a page whose last count is gone. A busy one keeps its copies until it comes to rest. */
static ALWAYS_INLINE void page_die(space *sp, page *pg) {
    sp->used_pages--;
    if (LIKELY(!pg->busy))
        page_drop_copies(sp, pg);
}

/* These two enclose a change of mapping, for which the lock is dropped. */
static inline void page_make_busy(page *pg) {
    ASSERT_HELD(LOCK_DEVICE);
    ASSERT(!pg->busy);
    pg->busy = true;
}

static inline void page_rest(space *sp, page *pg) {
    ASSERT(pg->busy);
    if (!pg->live)
        page_drop_copies(sp, pg);
    pg->busy = false;
}

#endif
