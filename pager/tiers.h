/* What the pager needs of each place where a page can have a copy. A tier is one module with this table. The
 * caller holds the lock, which any of these may drop, and has entered the driver. */
#ifndef EBB_PAGER_TIERS_H
#define EBB_PAGER_TIERS_H

#include "pager/internal.h"

typedef struct tier_ops {
    /* A frame for a new copy of the page, with no work in flight, or NULL if there is none now. A raw tier
     * gives a whole one for no page. */
    frame *(*take)(pager *p, const page *pg, tier in);
    /* Takes back a frame with no work in flight. One that is `suspect` goes back to the driver. */
    void (*give)(pager *p, frame *f, stream *owner, bool suspect);
    /* Gets frames ready, or gives up those that are not needed. True if it did something. */
    bool (*tend)(pager *p);
    /* Whether that would have more to do if queued work ended. */
    bool (*awaits_work)(const pager *p);

    /* The rest are for the tiers beyond the device. This one says whether waiting can yield a frame. */
    bool (*has_room)(const pager *p);
    /* Queues a move's copy between this tier and a raw frame, ahead of m->ended, and learns from its end.
     * That gives false if the page has turned out not to suit the tier. */
    drv_status (*begin_copy)(pager *p, move *m);
    bool (*end_copy)(pager *p, const move *m);
} tier_ops;

extern const tier_ops tier_device, tier_packed, tier_host, tier_disk;

static inline const tier_ops *tier_of(tier t) {
    static const tier_ops *const all[TIERS] = {[TIER_DEVICE] = &tier_device,
                                               [TIER_PACKED_DEVICE] = &tier_packed,
                                               [TIER_PACKED_HOST] = &tier_packed,
                                               [TIER_HOST] = &tier_host,
                                               [TIER_DISK] = &tier_disk};
    return all[t];
}

/* Whether an eviction can find a place. */
static inline bool tiers_have_room(const pager *p) {
    for (tier t = TIER_DEVICE + 1; t < TIERS; t++)
        if (tier_of(t)->has_room(p))
            return true;
    return false;
}

/* A begin_copy for a move that crosses the link. It drops the lock, so `enqueue` runs without it. */
static inline drv_status tier_queue_copy(pager *p, move *m, link_queue *queue, enqueue_fn *enqueue,
                                         const void *context) {
    m->copied_on = m->copied_on ? m->copied_on : link_queue_next(queue);
    space_unlock(p->sp);
    drv_status status =
        link_queue_add(queue, p->sp->drv, m->copied_on, &(page_copy){enqueue, context, m->began, m->ended});
    space_lock(p->sp);
    return status;
}

/* Gives the device's store a frame that an eviction has just freed, if the store is short of one. */
bool tier_packed_adopt(pager *p, frame *f);
/* True if it has got a spare frame ready. Drops the lock. */
bool tier_host_pin_ahead(pager *p);

#endif
