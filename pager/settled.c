/* The uses of a settled job. While nothing moves and every live page is mapped, nothing needs a hold, a
 * tracker or a scope. */
#include "alloc/frames.h"
#include "alloc/heap.h"
#include "alloc/quarantine.h"
#include "pager/hold.h"
#include "pager/packing.h"
#include "pager/ranges.h"
#include "policy/clean.h"

/* A page that has died since is as safe as in a job that fits. An older one may lead to any block's frame. */
static bool has_old_freed_page(const pager *p, page_run pages) {
    for (const page *pg = pages.first; pg && pg <= pages.last; pg++)
        if (pg->freed_at && !page_primary(pg) && (pg->live || pg->work.time <= p->settling.time))
            return true;
    return false;
}

/* With no op to give its extent, a word on an arena stands for its own page. */
static extent likely_extent(const pager *p, const hold_range *range) {
    extent named = hold_range_in(range, range->block);
    const page *pg = page_at(p->sp, range->address);
    if (!range->bytes && notes_of(p, pg)->piece.last)
        return (extent){range->address, min_of(named.to, page_address(p->sp, pg) + p->sp->page_bytes)};
    return named;
}

static bool has_room_for_all(const space *sp) {
    return sp->frame_limit + sp->idle_count >= sp->frame_count + sp->host_pages;
}

/* Only a running pager notices that a verdict is wrong, or that a word was no false pointer. */
static bool is_overdue(const pager *p) {
    return excess(p->sp->drv->now_ns(), p->settling.began_ns) > SETTLED_IN_PLACE_NS;
}

static bool needs_fetch(pager *p, const hold *h, const hold_range *range, const kernel *k) {
    touch kind = range_touch(p, h, range, k);
    bool is_written = kind == TOUCH_STREAM && clean_is_rare(&p->policy); /* and would cross the link twice */
    return kind == TOUCH_FETCH || is_written ? range_is_worth_fetching(p, h, range, k, kind)
                                             : has_room_for_all(p->sp);
}

bool pager_allows(pager *p, hold *h, hold_range *ranges, size_t count) {
    ASSERT_HELD(LOCK_DEVICE);
    space *sp = p->sp;
    if (p->sp->mode != MODE_SETTLED) /* another thread may just have started it again */
        return !mode_listens(p->sp);
    if (h->may_block)
        packing_stop(&p->policy);
    if (packing_is_due(p))
        return false;
    p->settling.uses++;
    p->packing.launches++;
    const layout *known = layouts_find(p->policy.layouts, h->layout);
    h->layout = known ? h->layout : 0;
    for (hold_range *range = ranges; known && range < ranges + count; range++)
        range->passive |= range->scanned && !layout_has_pointer(known, range->slot);
    kernel *k = sp->host_pages ? kernel_of(p, h) : NULL;
    ranges_find_blocks(p, ranges, count, k);
    for (const hold_range *range = ranges; range < ranges + count; range++)
        if (range->block) /* the launches before this one have been queued */
            quarantine_note_launched(sp, range->block->heap);
    size_t host_bytes = 0, named_bytes = 0;
    uint64_t stamp = ++sp->clock;
    /* A host block is read about once a period, so a word that names it again much sooner is a false pointer.
     */
    uint64_t soon = forecast_period(&p->policy.forecast) / 4;
    for (const hold_range *range = ranges; range < ranges + count; range++) {
        if (!is_ours(sp, range))
            continue;
        const page *after = h->layout ? NULL : freed_page_after(p, h, range);
        page_run freed = freed_pages_at(p, h, range);
        if (has_old_freed_page(p, freed) || (after && !after->mapped))
            return false;
        /* As for a hold, since the word may stand for a block that lay there before. */
        if (freed.first && !(h->layout && range->passive))
            quarantine_renew(sp, freed, false);
        const page *pg = page_at(sp, range->address);
        if (!range->block && !range->passive && pg->mapped) /* an allocation in a capture cannot track this */
            tracker_add(sp, &pg->heap->unreported, pg->heap->stream, stamp);
        if (range->block && !range->passive)
            heap_note_named(range->block);
        block *b = sp->host_pages ? range->block : NULL;
        extent named = b ? likely_extent(p, range) : (extent){0};
        if (!b || ranges_on_device(sp, named))
            continue;
        if (!p->sp->stopped && (is_overdue(p) || (!range->passive && needs_fetch(p, h, range, k))))
            return false;
        if (range->passive)
            continue;
        if (stamp - b->counted_in > (range->scanned ? soon : 0)) {
            host_bytes += counters_host_bytes(sp, named.from, named.to - named.from);
            named_bytes += range->launches ? 0 : named.to - named.from;
        }
        b->counted_in = stamp;
    }
    /* Only a running pager times what an oversized launch loses. */
    if (named_bytes > sp->frame_limit * sp->page_bytes && k && k->verdict != KERNEL_SPARSE && !h->once &&
        !sp->stopped)
        return false;
    if (host_bytes)
        count_in_place(p, k, host_bytes, false);
    return true;
}
