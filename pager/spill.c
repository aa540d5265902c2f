#include "pager/spill.h"

#include "pager/packing.h"
#include "policy/disk.h"

/* Reasons to leave, the weakest first. */
enum { CLAIMED, IN_USE, IDLE, ASKED };

static bool is_idle(const policy *pol, const outlook *o) {
    return pol->needs_disk && pol->disk.pages ? disk_finds_idle(pol, o) : packing_finds_idle(pol, o);
}

static unsigned reason_of(const pager *p, const page *pg) {
    if (!pg->claims && (notes_of(p, pg)->request == REQUEST_HOST || p->placement == EBB_PLACEMENT_CPU))
        return ASKED;
    return pg->claims ? CLAIMED : is_idle(&p->policy, outlook_of(p, pg)) ? IDLE : IN_USE;
}

/* A store that is too large first drops its clean copies and closes its holes. Once packing is off, the pages
 * in use leave it by being fetched. */
static unsigned weakest_reason(const pager *p, const situation *s) {
    const store *st = store_of(p->sp, TIER_PACKED_DEVICE);
    size_t kept_chunks = excess(store_used_chunks(st), p->moves.evicting * FRAME_CHUNKS);
    bool crowds = kept_chunks > packing_most_frames(&p->policy, p->sp->frame_limit) * FRAME_CHUNKS;
    if (crowds && !s->victims.count && s->free_frames < (int64_t)plan_asked(s))
        return CLAIMED;
    if (crowds && p->policy.packing.on && list_empty(&p->sp->clean[TIER_PACKED_DEVICE]))
        return IN_USE;
    return crowds || store_of(p->sp, TIER_PACKED_HOST)->copies ? IDLE : ASKED;
}

page *spill_choose(const pager *p, const situation *s) {
    page *chosen = NULL;
    unsigned best = weakest_reason(p, s) << 8;
    LIST_EACH(frame, f, &p->sp->frames[TIER_PACKED_DEVICE], all) {
        if (f->state != FRAME_PRIMARY || f->owner->busy)
            continue;
        /* Of equals, it takes those that belong on the host first. */
        unsigned rank = reason_of(p, f->owner) << 8 | (255 - page_scatter(page_number(p, f->owner)));
        if (rank >= best)
            best = rank, chosen = f->owner;
    }
    return chosen;
}
