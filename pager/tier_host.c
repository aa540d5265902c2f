/* Pinned host frames for evictions, within the host budget, and the copies over the link. */
#include "alloc/frames.h"
#include "pager/packing.h"
#include "pager/pinning.h"
#include "pager/tiers.h"
#include "policy/clean.h"

/* One worker paces, and one stays for the other steps. */
enum { MOST_PINNERS = WORKERS - 2, COPIES_TRIED = 16, PIECE_ALIGNMENT = 4096 };
#define PIECE_NS (160 * MICROSECOND) /* a mapping call waits for one, and the gap after it costs about 4% */

/* The oldest clean copy that should give way to an eviction, or the oldest of `any` kind. */
static frame *find_clean_copy(pager *p, bool any) {
    size_t tried = 0;
    any |= pinning_frames_in_use(p->sp) >= pinning_most_frames(p);
    LIST_EACH(frame, f, &p->sp->clean[TIER_HOST], queue) {
        if (f->owner->busy)
            continue;
        if (any || clean_copy_gives_way(&p->policy, outlook_of(p, f->owner)))
            return f;
        if (++tried == COPIES_TRIED)
            break;
    }
    return NULL;
}

static bool drop_clean_copy(pager *p, bool any) {
    frame *f = find_clean_copy(p, any);
    if (!f)
        return false;
    clean_note_dropped(outlook_of(p, f->owner));
    page_drop_clean_copy(p->sp, f);
    return true;
}

bool pager_drop_clean_copy(pager *p) {
    return drop_clean_copy(p, true);
}

static frame *take(pager *p, const page *pg, tier in) {
    (void)pg, (void)in;
    if (!p->sp->spare_host_count)
        drop_clean_copy(p, p->host.full);
    if (p->sp->spare_host_count)
        p->moves.evicted_ns = p->sp->drv->now_ns();
    return frame_take_spare(p->sp, NULL);
}

static void give(pager *p, frame *f, stream *owner, bool suspect) {
    (void)owner;
    frame_spare(p->sp, f);
    if (suspect) {
        frames_unpin_spares(p->sp, 0);
        p->host.full = false;
    }
}

static bool has_room(const pager *p) {
    const space *sp = p->sp;
    return !p->host.full || sp->spare_host_count || !list_empty(&sp->clean[TIER_HOST]) || p->moves.fetching ||
           p->host.pinning || !list_empty(&sp->idle_host);
}

static bool eviction_lacks_frame(const pager *p) {
    for (size_t i = 0; i < p->planning.plan.evict_count; i++) {
        const page *pg = p->planning.plan.evict[i];
        if (pg->copies[TIER_DEVICE] && !pg->busy && packing_needs_host_frame(p, pg))
            return true;
    }
    return p->packing.to_spill && page_is_packed(p->packing.to_spill);
}

/* One worker pins while the others move pages. In lockstep there are no others, so the pin's time passes
 * first, beside the moves, and the call itself then takes none. */
static bool pin_is_due(pager *p) {
    uint64_t now_ns = p->sp->drv->now_ns();
    if (!in_lockstep(p) || !p->host.pin_ns)
        return true;
    p->host.pinned_ns = p->host.pinned_ns ? p->host.pinned_ns : now_ns + p->host.pin_ns;
    return now_ns >= p->host.pinned_ns;
}

static ebb_status pin(pager *p) {
    const driver *drv = p->sp->drv;
    uint64_t began_ns = drv->now_ns();
    p->host.pinning++;
    ebb_status status = frame_add_spare(p->sp);
    p->host.pinning--;
    p->host.pin_ns = excess(drv->now_ns(), began_ns);
    if (p->host.pinned_ns)
        drv->swap_clock(began_ns);
    p->host.pinned_ns = 0;
    return status;
}

/* Pinning is slow, so it runs a little ahead while pages are being evicted, and while a pager is starting. */
bool tier_host_pin_ahead(pager *p) {
    space *sp = p->sp;
    bool lacking = mode_moves(sp) && eviction_lacks_frame(p);
    bool likely = mode_moves(sp)
                      ? p->moves.evicted_ns && excess(sp->drv->now_ns(), p->moves.evicted_ns) <= PIN_AHEAD_NS
                      : sp->used_pages > space_capacity(sp);
    if (!lacking && !likely)
        return false;
    size_t wanted =
        max_of(pinning_spares_wanted(p), lacking ? min_of(p->planning.plan.evict_count, MOST_PINNERS) : 0);
    if (p->host.full || p->disk.changing || p->disk.gathering || p->host.pinning >= MOST_PINNERS ||
        sp->spare_host_count + p->host.pinning >= wanted)
        return false;
    if (!lacking && find_clean_copy(p, false))
        return false;
    if (drop_clean_copy(p, false))
        return true;
    if (!pin_is_due(p))
        return false;
    clean_note_pinned(&p->policy);
    ebb_status status = pin(p);
    p->host.full = status == EBB_ERROR_OUT_OF_MEMORY;
    if (status && !p->host.full)
        space_note_failure(sp);
    return !status;
}

static bool tend(pager *p) {
    size_t *overflow = &p->host.window.overflow;
    *overflow = max_of(*overflow, excess(p->sp->used_pages, space_capacity(p->sp)));
    return frames_reclaim_idle_host(p->sp) || tier_host_pin_ahead(p);
}

static bool awaits_work(const pager *p) {
    return !list_empty(&p->sp->idle_host);
}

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
bool tier_host_defers(const pager *p, const move *m) {
    if (m->queued || !is_paced(p, m))
        return false;
    for (const move *other = p->moves.each; other < p->moves.each + MOVES; other++)
        if (other != m && !other->queued && is_paced(p, other) &&
            (other->working || other->ticket < m->ticket))
            return true;
    return !pager_thread_is_worker;
}

static drv_status begin_copy(pager *p, move *m) {
    link_queue *queue = m->fetch ? &p->moves.inbound : &p->moves.outbound;
    if (!is_paced(p, m))
        return tier_queue_copy(p, m, queue, enqueue_copy, m);
    size_t pieces = link_ns(p, p->sp->page_bytes) / PIECE_NS + 1;
    pager_wake_worker(p);
    return tier_queue_copy(p, m, queue, enqueue_paced,
                           &(paced_copy){m, queue, round_up(p->sp->page_bytes / pieces, PIECE_ALIGNMENT)});
}

/* The best rate lately is the link's; slower copies shared it. */
static bool end_copy(pager *p, const move *m) {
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

const tier_ops tier_host = {.take = take,
                            .give = give,
                            .tend = tend,
                            .awaits_work = awaits_work,
                            .has_room = has_room,
                            .begin_copy = begin_copy,
                            .end_copy = end_copy};

void pager_recheck_budgets(pager *p) {
    if (p->host.full || p->sp->frame_limit <= p->sp->frame_count) {
        budget_refresh(p->budget, p->sp, true);
        p->host.full = false;
    }
}
