#include "pager/fills.h"

#include "alloc/frames.h"
#include "base/error.h"
#include "pager/moves.h"

static move *find_fill(pager *p, const page *pg) {
    for (move *m = p->moves.each; m < p->moves.each + MOVES; m++)
        if (m->phase == MOVE_COPY && m->page == pg && m->fetch && m->queued)
            return m;
    return NULL;
}

/* Only a kernel is sure to run on the stream that its use names. Our events are in the primary context. */
static bool suits(const pager *p, const hold *h) {
    return h->stream && h->kernel && !h->is_open && !h->may_block && !h->once && !h->stream->context &&
           !stream_is_foreign(p->sp, h->stream) && !p->sp->captures && !p->check;
}

/* A move that is followed cannot be abandoned, and the driver may have queued it behind any earlier work. So
 * that work must wait neither for the host, nor on another stream for this very launch. */
static bool is_sure_to_run(pager *p, const stream *st) {
    space *sp = p->sp;
    return sp->stream_count <= STREAM_BITS && !sp->open_uses && !p->packing.blockers && !p->moves.abandoned &&
           !moves_find_stuck(p) && tracker_done(sp, &sp->open_work) &&
           tracker_done(sp, &p->packing.blocking_work) && tracker_done(sp, &(tracker){sp->clock, ~st->bit});
}

static ebb_status queue_wait(pager *p, const hold *h, move *m) {
    space *sp = p->sp;
    ebb_status status = page_map(sp, m->page, m->to);
    if (status)
        return status;
    counters_place_page(p->counters, sp, m->page);
    m->follower_work = (tracker){sp->clock, h->stream->bit};
    stream_fence(sp, h->stream); /* or its earlier launches' pages could not leave until the fill ends */
    space_unlock(sp);
    drv_status waited = sp->drv->stream_wait_event(h->handle, move_event(m));
    space_lock(sp);
    return driver_result(sp->drv, waited);
}

bool fills_follow(pager *p, const hold *h, page *pg) {
    move *m = suits(p, h) ? find_fill(p, pg) : NULL;
    if (m && m->follower)
        return m->follower == h->stream;
    if (!m || m->working || !is_sure_to_run(p, h->stream))
        return false;
    uint64_t began_ns = p->sp->drv->now_ns();
    m->working = true;
    ebb_status status = queue_wait(p, h, m);
    m->working = false;
    if (status) {
        space_note_failure(p->sp);
        return false;
    }
    m->follower = h->stream;
    uint64_t took_ns = excess(p->sp->drv->now_ns(), began_ns);
    p->totals.followed_fills++;
    p->totals.stall_ns += took_ns;
    p->totals.starved_ns += fills_starve_a_stream(p) ? took_ns : 0;
    return true;
}

bool fills_starve_a_stream(pager *p) {
    for (move *m = p->moves.each; m < p->moves.each + MOVES; m++)
        if (m->queued && m->follower && tracker_done(p->sp, &m->follower_work))
            return true;
    return false;
}

bool fills_any_mapped_early(const pager *p) {
    for (const move *m = p->moves.each; m < p->moves.each + MOVES; m++)
        if (m->queued && m->page && m->page->mapped == m->to)
            return true;
    return false;
}
