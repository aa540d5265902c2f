#include "pager/host_copies.h"

#include "pager/tiers.h"

enum { PIECE_ALIGNMENT = 4096 };
#define PIECE_NS (160 * MICROSECOND) /* a mapping call waits for one, and the gap after it costs about 4% */

static drv_status enqueue_copy(const driver *drv, const void *context, drv_stream stream) {
    const move *m = context;
    return drv->copy(m->to->address + m->from_byte, m->from->address + m->from_byte,
                     m->to_byte - m->from_byte, stream);
}

typedef struct paced_copy {
    const move *m;
    const link_queue *queue;
    size_t piece_bytes;
} paced_copy;

static drv_status enqueue_paced(const driver *drv, const void *context, drv_stream stream) {
    const paced_copy *copy = context;
    const move *m = copy->m;
    return link_queue_pace(copy->queue, drv, stream, m->to->address + m->from_byte,
                           m->from->address + m->from_byte, m->to_byte - m->from_byte, copy->piece_bytes);
}

/* Pages much smaller than a piece would leave the link idle between them. */
static bool is_paced(const pager *p, const move *m) {
    return m->phase == MOVE_COPY && m->from->tier == TIER_DEVICE && m->to->tier == TIER_HOST &&
           p->workers.count && link_ns(p, p->sp->page_bytes) >= PIECE_NS / 2;
}

/* A caller that paced a copy would miss the end of the move that it waits for. */
bool host_copy_defers(const pager *p, const move *m) {
    if (m->queued || !is_paced(p, m))
        return false;
    for (const move *other = p->moves.each; other < p->moves.each + MOVES; other++)
        if (other != m && !other->queued && is_paced(p, other) &&
            (other->working || other->ticket < m->ticket))
            return true;
    return !pager_thread_is_worker;
}

drv_status host_copy_begin(pager *p, move *m) {
    link_queue *queue = m->fetch ? &p->moves.inbound : &p->moves.outbound;
    if (!is_paced(p, m))
        return tier_queue_copy(p, m, queue, enqueue_copy, m);
    size_t pieces = link_ns(p, p->sp->page_bytes) / PIECE_NS + 1;
    pager_wake_worker(p);
    return tier_queue_copy(p, m, queue, enqueue_paced,
                           &(paced_copy){m, queue, round_up(p->sp->page_bytes / pieces, PIECE_ALIGNMENT)});
}

/* The best rate lately is the link's; slower copies shared it. */
bool host_copy_end(pager *p, const move *m) {
    size_t bytes = m->to_byte - m->from_byte;
    *(m->fetch ? &p->totals.bytes_to_device : &p->totals.bytes_to_host) += bytes;
    uint64_t took_ns = 0;
    if (bytes < MIB || p->sp->drv->event_elapsed(m->began, m->ended, &took_ns) || !took_ns)
        return true;
    double rate = (double)bytes / (double)took_ns;
    double known = p->moves.link_is_measured ? p->moves.link_bytes_per_ns : rate;
    p->moves.link_bytes_per_ns = known + (rate - known) * (rate > known ? 0.5 : 0.01);
    p->moves.link_is_measured = true;
    return true;
}
