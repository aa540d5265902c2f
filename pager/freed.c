/* Which freed memory a launch may touch. */
#include "pager/ranges.h"

/* The pages of the blocks around `pg` that were freed after the block with serial `since` was allocated. */
static page_run freed_run(const space *sp, page *pg, uint64_t since) {
    if (pg->freed_at <= since)
        return (page_run){0};
    page_run found = {pg, pg};
    const page *end = sp->pages + (sp->bytes >> sp->page_shift);
    while (found.first > sp->pages && found.first->joined_at > since && found.first[-1].freed_at &&
           found.first[-1].heap == pg->heap)
        found.first--;
    while (found.last + 1 < end && found.last[1].joined_at > since && found.last[1].heap == pg->heap)
        found.last++;
    return found;
}

/* Whether a freed block has reached into the page from below, and no block does so now. */
static bool joined_by_hole(const space *sp, const page *pg) {
    return pg > sp->pages && pg->joined_at && !pg->covering && pg[-1].freed_at && pg[-1].heap == pg->heap;
}

/* That run, and the pages of all earlier blocks that lay in what is now one hole around `pg`. */
static page_run freed_run_in_hole(const space *sp, page *pg, uint64_t since) {
    page_run recent = freed_run(sp, pg, since), found = {pg, pg};
    const page *end = sp->pages + (sp->bytes >> sp->page_shift);
    while (joined_by_hole(sp, found.first) && (found.first == pg || !found.first->start_bits))
        found.first--;
    while (found.last + 1 < end && joined_by_hole(sp, found.last + 1) &&
           (found.last == pg || !found.last->start_bits))
        found.last++;
    found.first = recent.first && recent.first < found.first ? recent.first : found.first;
    found.last = recent.first && recent.last > found.last ? recent.last : found.last;
    return found;
}

/* A scanned word is often no pointer at all, but a false pointer in a struct. So it is taken for a pointer to
 * freed memory only where such a launch could be right; in a closed op, only where it could read there. */
page_run freed_pages_at(const pager *p, const hold *h, const hold_range *range) {
    const block *b = range->block;
    const space *sp = p->sp;
    page *pg = page_at(sp, range->address);
    if (range->bytes) {
        size_t bytes = min_of(range->bytes, sp->base + sp->bytes - range->address);
        bool inside = b && bytes <= b->address + b->bytes - range->address;
        return inside ? (page_run){0} : (page_run){pg, page_at(sp, range->address + bytes - 1)};
    }
    if (!pg->freed_at || (b && (!h->is_open || range->passive || b->serial < b->heap->newest_used)))
        return (page_run){0};
    const heap *in = pg->heap;
    bool reads_only = b || range->passive || h->in_closed_op;
    uint64_t since = reads_only ? in->newest_used : in->pool ? 0 : in->live_used;
    bool is_vouched_for = h->layout && h->scope != SCOPE_PAUSED;
    /* No op vouches for this launch, and a write would not fault: it would land in another block's frame. */
    bool may_harm = !reads_only && !is_vouched_for && (pg->mapped || pg->live || pg->busy);
    return (may_harm ? freed_run_in_hole : freed_run)(sp, pg, since);
}

page *freed_page_after(const pager *p, const hold *h, const hold_range *range) {
    const block *b = range->block;
    if (!b || !h->is_open || !p->sp->padded_below_bytes || range->passive || !b->above ||
        first_page(p->sp, b->above) == last_page(p->sp, b))
        return NULL;
    page *next = first_page(p->sp, b->above);
    return next->freed_at && (!next->live || next->quarantined) ? next : NULL;
}
