/* Pinned host frames for evictions, within the host budget. */
#include "alloc/frames.h"
#include "pager/host_copies.h"
#include "pager/packing.h"
#include "pager/pinning.h"
#include "pager/tiers.h"
#include "policy/clean.h"

/* One worker paces, and one stays for the other steps. */
enum { MOST_PINNERS = WORKERS - 2, COPIES_TRIED = 16 };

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

const tier_ops tier_host = {.take = take,
                            .give = give,
                            .tend = tend,
                            .awaits_work = awaits_work,
                            .has_room = has_room,
                            .begin_copy = host_copy_begin,
                            .end_copy = host_copy_end};

void pager_recheck_budgets(pager *p) {
    if (p->host.full || p->sp->frame_limit <= p->sp->frame_count) {
        budget_refresh(p->budget, p->sp, true);
        p->host.full = false;
    }
}
