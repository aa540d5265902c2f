/* The pager's copies in one direction of the link.
 *
 * A copy engine stays with one stream for as long as that has a copy ready, whatever the priorities. A stream
 * that the pager kept fed would hold up the job's own copies, such as a batch or a loss, until it ran dry. So
 * two streams take turns, and each copy waits for the one before it, which lets the engine go after each.
 *
 * Mapping calls wait for outbound copies too, unless the link runs dry for a moment. So those can be *paced*:
 * they go in pieces, and each is queued only once the last has ended. */
#ifndef EBB_PAGER_LINK_H
#define EBB_PAGER_LINK_H

#include "driver/driver.h"

typedef struct link_queue {
    drv_stream streams[2];
    drv_event latest;
    unsigned turn;
} link_queue;

/* After a failure too, the queue needs link_queue_destroy, which zeroes it. */
drv_status link_queue_init(link_queue *q, const driver *drv);
void link_queue_destroy(link_queue *q, const driver *drv);

/* The stream for the next copy. Needs the space's lock. */
static inline drv_stream link_queue_next(link_queue *q) {
    return q->streams[q->turn++ % 2];
}

typedef drv_status enqueue_fn(const driver *drv, const void *context, drv_stream stream);

typedef struct page_copy {
    enqueue_fn *enqueue;
    const void *context;
    drv_event began, ended;
} page_copy;

/* Needs no lock: copies that are added at once may overlap, which is harmless. A failure may have queued the
 * copy all the same, so another try must use the same stream, or `ended` would not cover both. */
drv_status link_queue_add(const link_queue *q, const driver *drv, drv_stream stream, const page_copy *copy);

/* For an enqueue_fn. It spins until it has queued the last piece, so one thread at a time should do this.
 * After a piece that is very late it queues the rest at once, since the engine may be waiting for the host.
 */
drv_status link_queue_pace(const link_queue *q, const driver *drv, drv_stream stream, drv_address to,
                           drv_address from, size_t bytes, size_t piece_bytes);

#endif
