#include "pager/demotion.h"

#include "alloc/heap.h"
#include "pager/disk.h"
#include "pager/moves.h"
#include "policy/disk.h"

typedef struct choice {
    page *best; /* of those that can go now */
    uint64_t rank;
    bool any; /* even if it must wait for work */
} choice;

static bool is_transient(const pager *p, const page *pg) {
    for (block *b = page_first_block(pg); b; b = page_next_block(p->sp, pg, b))
        if (b->status == BLOCK_LIVE && trail_of(b) && forecast_follows_twin(&p->policy.forecast, trail_of(b)))
            return true;
    return pg->quarantined;
}

enum { WITH_A_COPY = 1, TO_BE_WRITTEN = 2, IDLE = 4 }; /* the kinds of pages that may be wanted */

static unsigned kinds_of(const pager *p, const page *pg) {
    return (pg->copies[TIER_DISK] ? WITH_A_COPY : TO_BE_WRITTEN) |
           (disk_finds_idle(&p->policy, outlook_of(p, pg)) ? IDLE : 0);
}

static void consider(pager *p, tier t, unsigned wanted, choice *c) {
    LIST_EACH(frame, f, &p->sp->frames[t], all) {
        page *pg = f->state == FRAME_PRIMARY ? f->owner : NULL;
        if (!pg || !page_is_unused(pg) || pg->busy || f->is_short || !(wanted & kinds_of(p, pg)) ||
            notes_of(p, pg)->request == REQUEST_DEVICE)
            continue;
        c->any = true;
        page_view view = survey_view_of(p, pg);
        uint64_t rank = disk_rank(&p->policy, &view, is_transient(p, pg));
        if ((!c->best || rank > c->rank) && move_can_demote(p, pg))
            c->best = pg, c->rank = rank;
    }
}

/* A page that has a copy there needs no write, and goes first. */
static choice choose(pager *p, tier one, tier other, unsigned wanted) {
    choice c = {0};
    for (unsigned kind = WITH_A_COPY; kind <= wanted && !c.best; kind <<= 1)
        if (wanted & kind) {
            consider(p, one, kind, &c);
            consider(p, other, kind, &c);
        }
    return c;
}

static bool begin(pager *p, page *pg) {
    return pg && move_begin_demote(p, pg);
}

/* For a host whose pages are all in use. */
static page *choose_victim(pager *p) {
    for (size_t i = 0; i < p->planning.plan.evict_count; i++) {
        page *pg = p->planning.plan.evict[i];
        if (pg->copies[TIER_DEVICE] && move_can_demote(p, pg))
            return pg;
    }
    return p->packing.to_spill && move_can_demote(p, p->packing.to_spill) ? p->packing.to_spill : NULL;
}

/* They go only as fast as promotions take their room. */
static bool demote_idle(pager *p, size_t surplus_frames) {
    if (!p->policy.disk.seeks_idle || surplus_frames > 2 * PROMOTION_MARGIN_PAGES)
        return false;
    choice c = choose(p, TIER_PACKED_HOST, TIER_HOST, IDLE);
    p->policy.disk.seeks_idle = c.any;
    return begin(p, c.best);
}

bool demotion_step(pager *p) {
    space *sp = p->sp;
    if (LIKELY(!disk_is_needed(p)) || !moves_may_begin(p))
        return false;
    size_t free_frames = disk_free_frames(sp) + p->moves.demoting;
    bool writes = disk_can_write(p) && disk_find_buffer(p);
    if (writes && demote_idle(p, excess(free_frames, disk_free_frames_wanted(sp))))
        return true;
    if (free_frames >= disk_free_frames_wanted(sp))
        return false;
    if (pager_drop_clean_copy(p))
        return true;
    choice c = choose(p, TIER_PACKED_HOST, TIER_HOST, WITH_A_COPY | (writes ? TO_BE_WRITTEN : 0));
    return begin(p, c.any || free_frames || !writes ? c.best : choose_victim(p));
}

static demotion force(pager *p, unsigned wanted) {
    if (!disk_is_needed(p) || p->sp->open_uses)
        return DEMOTION_NEVER;
    if (!disk_can_write(p))
        wanted &= WITH_A_COPY;
    choice c = choose(p, TIER_PACKED_HOST, TIER_HOST, wanted);
    if (!c.any)
        c = choose(p, TIER_DEVICE, TIER_PACKED_DEVICE, wanted);
    if (begin(p, c.best))
        return DEMOTION_BEGUN;
    return c.any && !c.best && tracker_fence(p->sp, tracker_of_all(p->sp)) ? DEMOTION_LATER : DEMOTION_NEVER;
}

demotion demotion_force(pager *p) {
    return force(p, WITH_A_COPY | TO_BE_WRITTEN);
}

demotion demotion_force_write(pager *p) {
    return force(p, TO_BE_WRITTEN);
}

/* Once moves have stopped, an access need not be reported, and a new block is no reason to risk its fault. */
bool pager_demote(pager *p) {
    return !p->sp->stopped && demotion_force(p) != DEMOTION_NEVER;
}
