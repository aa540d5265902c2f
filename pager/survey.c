/* Describes the pages to the policy. Where there are many, most surveys look only at the best of an earlier
 * one. */
#include "alloc/frames.h"
#include "alloc/heap.h"
#include "pager/disk.h"
#include "pager/moves.h"
#include "pager/packing.h"
#include "pager/pinning.h"
#include "pager/spill.h"
#include "pager/types.h"
#include "policy/disk.h"

static bool unwanted(const pager *p, const page *pg) {
    return notes_of(p, pg)->request == REQUEST_HOST || p->placement == EBB_PLACEMENT_CPU ||
           frame_must_go(p->sp, page_primary(pg));
}

page_view survey_view_of(pager *p, page *pg) {
    outlook *o = outlook_of(p, pg);
    if (outlook_begin(&p->policy, o, pg->heap->small)) {
        uint64_t free_at = 0;
        trail *piece = &notes_of(p, pg)->piece;
        if (piece->last)
            outlook_add(&p->policy, o, piece, false, &free_at);
        size_t bytes = 0;
        for (block *b = page_first_block(pg); b; b = page_next_block(p->sp, pg, b)) {
            bytes += b->bytes;
            if (b->status == BLOCK_LIVE && trail_of(b))
                outlook_add(&p->policy, o, trail_of(b), trail_of(b)->last < piece->last, &free_at);
        }
        o->roomy = bytes <= p->sp->page_bytes / 2;
        outlook_end(o, free_at);
    }
    return (page_view){.page = pg,
                       .outlook = o,
                       .number = page_number(p, pg),
                       .has_clean_copy = pg->copies[TIER_DEVICE] && page_far_copy(pg),
                       .on_card = page_primary(pg)->tier == TIER_PACKED_DEVICE,
                       .on_disk = page_is_on_disk(pg),
                       .unwanted = unwanted(p, pg)};
}

static page *resting_owner(const frame *f) {
    page *pg = f->owner;
    return f->state == FRAME_PRIMARY && !pg->busy && !pg->holds ? pg : NULL;
}

static bool evictable(const pager *p, const page *pg) {
    return pg && !pg->claims &&
           (unwanted(p, pg) ||
            (p->placement != EBB_PLACEMENT_CUDA && frame_is_worth_evicting(page_primary(pg))));
}

static void offer_evicted(pager *p, situation *s, page *pg) {
    if (!pg || disk_read_failed(pg))
        return;
    if (notes_of(p, pg)->request == REQUEST_DEVICE) {
        plan_rank_nearest(&s->needed, (candidate){.page = pg, .distance = DISTANCE_NOW});
    } else if (s->period && !notes_of(p, pg)->sent_to_host && p->placement != EBB_PLACEMENT_CPU &&
               (!page_is_on_disk(pg) || disk_reads_ahead(&p->policy))) {
        page_view view = survey_view_of(p, pg);
        policy_offer_evicted(&p->policy, s, &view);
    }
}

static void offer_resident(pager *p, situation *s, page *pg) {
    if (evictable(p, pg)) {
        page_view view = survey_view_of(p, pg);
        policy_offer_resident(&p->policy, s, &view);
    }
}

/* Each survey may look at a fixed number of frames, and saves up for a longer list. */
static bool can_see_all(const pager *p, shortlist *last, size_t frames) {
    last->saved_frames += p->planning.frames_per_survey;
    if (last->saved_frames < frames)
        return false;
    last->saved_frames = last->count = 0;
    return true;
}

static void remember(shortlist *last, const ranking *best) {
    for (size_t i = 0; i < best->count; i++)
        last->pages[last->count++] = best->best[i].page;
}

/* NULL unless the page is still at rest in that place. */
static page *still_there(const page *pg, bool evicted) {
    return page_primary(pg) && page_is_evicted(pg) == evicted ? resting_owner(page_primary(pg)) : NULL;
}

static void offer_evicted_once(pager *p, situation *s, page *pg) {
    if (notes_of(p, pg)->offered_in != p->planning.surveys)
        offer_evicted(p, s, still_there(pg, true));
    notes_of(p, pg)->offered_in = p->planning.surveys;
}

/* These two are true if they saw every page. */
static bool survey_evicted(pager *p, situation *s) {
    space *sp = p->sp;
    shortlist *last = &p->planning.evicted;
    size_t copies = PACKED_SURVEY_WEIGHT * (sp->stores[0].copies + sp->stores[1].copies);
    if (can_see_all(p, last, pinning_frames_in_use(sp) + copies + sp->disk.copies)) {
        for (tier t = TIER_DEVICE + 1; t < TIERS; t++)
            LIST_EACH(frame, f, &sp->frames[t], all)
                offer_evicted(p, s, resting_owner(f));
        remember(last, &s->needed);
        remember(last, &s->optional);
        return true;
    }
    LIST_EACH(hold, h, &p->holds.open, open) /* a caller waits for its pages in this order */
        for (size_t i = h->acquired; i < h->count && s->needed.count < RANKED; i++)
            if (notes_of(p, h->pages[i])->request == REQUEST_DEVICE)
                offer_evicted_once(p, s, h->pages[i]);
    for (size_t i = 0; i < last->count; i++)
        offer_evicted_once(p, s, last->pages[i]);
    return false;
}

static bool survey_resident(pager *p, situation *s) {
    space *sp = p->sp;
    shortlist *last = &p->planning.resident;
    size_t fetching = s->ahead;
    if (can_see_all(p, last, sp->frame_count)) {
        size_t pending = p->planning.frames_wanted + plan_asked(s);
        LIST_EACH(frame, f, &sp->frames[TIER_DEVICE], all) {
            offer_resident(p, s, resting_owner(f));
            pending += f->state == FRAME_PRIMARY && !f->is_short && (f->owner->holds || f->owner->claims);
        }
        packing_note_survey(&p->policy, s, pending);
        remember(last, &s->victims);
        p->policy.fetched_ahead = s->ahead - fetching;
        return true;
    }
    for (size_t i = 0; i < last->count; i++)
        offer_resident(p, s, still_there(last->pages[i], false));
    s->ahead = fetching + p->policy.fetched_ahead;
    return false;
}

/* During a capture, an idle frame may be waiting for the capturing stream, and so for good. */
static size_t usable_idle_frames(space *sp) {
    if (!sp->captures)
        return sp->idle_count;
    size_t count = 0;
    EACH_STREAM_WITH_IDLE(st, sp)
        LIST_EACH(frame, f, &st->idle, queue) {
            if (!tracker_done(sp, &f->work))
                break;
            count++;
        }
    return count;
}

void survey_and_plan(pager *p) {
    space *sp = p->sp;
    int64_t free_frames = (int64_t)(sp->frame_limit + usable_idle_frames(sp) + p->moves.evicting) -
                          (int64_t)(sp->frame_count + p->planning.frames_wanted + p->moves.demoting);
    situation s;
    packing_review(p);
    policy_begin_survey(&p->policy, &s, free_frames, sp->frame_limit, sp->used_pages, p->moves.fetching);
    s.page_ns = max_of(link_ns(p, sp->page_bytes), 1);
    p->planning.surveys++;
    bool saw_evicted = survey_evicted(p, &s), saw_resident = survey_resident(p, &s);
    for (candidate *c = s.victims.best; c < s.victims.best + s.victims.count; c++)
        c->ready = move_is_possible(p, c->page);
    policy_decide(&p->policy, &s, &p->planning.plan);
    if (saw_evicted)
        p->packing.to_spill = spill_choose(p, &s);
    /* The two lists may take turns, so each must have been seen whole since the last change. */
    if (p->planning.stale)
        p->planning.evicted.due = p->planning.resident.due = true;
    p->planning.evicted.due &= !saw_evicted;
    p->planning.resident.due &= !saw_resident;
}

bool pager_can_supply(pager *p) {
    space *sp = p->sp;
    if (!mode_moves(p->sp))
        return false;
    if (p->moves.evicting || sp->frame_count < sp->frame_limit || frames_in_flux(sp) ||
        usable_idle_frames(sp))
        return true;
    /* The workers record no fences during a capture, so a page that lacks one stays until that ends. */
    if (sp->captures && !tracker_fenced(sp, &p->sp->open_work))
        return false;
    LIST_EACH(frame, f, &sp->frames[TIER_DEVICE], all)
        if (evictable(p, resting_owner(f)) && (!sp->captures || tracker_fenced(sp, &f->owner->work)))
            return tiers_have_room(p);
    return !sp->captures && store_of(sp, TIER_PACKED_DEVICE)->frames && tiers_have_room(p);
}
