/* Tells the policy what happens to blocks. */
#include "alloc/quarantine.h"
#include "pager/internal.h"

static void note_on(pager *p, trail *tr, page *first, page *last, const sighting *seen) {
    policy_note(&p->policy, tr, seen);
    for (page *pg = first; pg <= last; pg++)
        policy_note_page(&p->policy, outlook_of(p, pg), seen->kind);
}

void notes_begin_trail(const pager *p, block *b) {
    if (!b->heap->small && p->policy.prefetch && !trail_of(b)) {
        b->flags |= BLOCK_HAS_HISTORY;
        *trail_of(b) = (trail){0};
    }
}

static sighting sighting_of(const pager *p, const block *b, touch kind, uint64_t kernel) {
    return (sighting){.kind = kind,
                      .serial = b->serial,
                      .kernel = kernel,
                      .bytes = b->requested_bytes, /* its padding depends on where it lies */
                      .used_pages = p->sp->used_pages};
}

static void note_block(pager *p, block *b, touch kind) {
    notes_begin_trail(p, b);
    sighting seen = sighting_of(p, b, kind, 0);
    note_on(p, trail_of(b), first_page(p->sp, b), last_page(p->sp, b), &seen);
}

/* A large block that is used in small parts is an arena, and each of its pages has a forecast of its own.
 * Pages have no twins, so this is not for a block that comes and goes with each period. */
static bool in_pieces(const pager *p, block *b, extent named) {
    return b->bytes >= PIECES_FROM_PAGES * max_of(p->sp->page_bytes, named.to - named.from) && trail_of(b) &&
           !forecast_follows_twin(&p->policy.forecast, trail_of(b));
}

trail *notes_trail_for(pager *p, block *b, extent named, const page *pg) {
    return in_pieces(p, b, named) ? &notes_of(p, pg)->piece : trail_of(b);
}

bool notes_touch(pager *p, block *b, extent named, touch kind, uint64_t kernel, uint64_t first_record) {
    space *sp = p->sp;
    notes_begin_trail(p, b);
    sighting seen = sighting_of(p, b, kind, kernel);
    page *first = page_at(sp, named.from), *last = page_at(sp, named.to - 1);
    if (!in_pieces(p, b, named)) {
        bool repeated = trail_of(b) && trail_of(b)->last >= first_record;
        if (!repeated)
            note_on(p, trail_of(b), first_page(sp, b), last_page(sp, b), &seen);
        return !repeated;
    }
    for (page *pg = first; pg <= last; pg++) {
        seen.bytes = sp->page_bytes;
        seen.serial = ~(uint64_t)(pg - sp->pages); /* like no block's */
        if (notes_of(p, pg)->piece.last < first_record)
            note_on(p, &notes_of(p, pg)->piece, pg, pg, &seen);
    }
    return true;
}

/* A clean copy may outlast the blocks that it was made for, in a pool or while the page is busy. */
void notes_reset(pager *p, const page *pg) {
    page_notes *notes = notes_of(p, pg);
    *notes = (page_notes){
        .claimed_in = notes->claimed_in, .outlook.used_at = p->policy.clock, .clean_sum = notes->clean_sum};
}

void pager_note_born(pager *p, block *b) {
    if (!mode_listens(p->sp))
        return;
    for (page *pg = first_page(p->sp, b); pg <= last_page(p->sp, b); pg++)
        if (pg->live == 1)
            notes_reset(p, pg);
    note_block(p, b, TOUCH_BORN);
    pager_nudge(p, URGENCY_NONE);
}

void pager_note_freed(pager *p, block *b) {
    if (b->heap->live_used == b->serial)
        b->heap->live_used = 0;
    if (!mode_listens(p->sp))
        return;
    note_block(p, b, TOUCH_FREED);
    pager_nudge(p, URGENCY_NONE);
    for (page *pg = first_page(p->sp, b); pg <= last_page(p->sp, b); pg++)
        if (pg->live == 1) {
            outlook_of(p, pg)->used_at = p->policy.clock; /* or it would be evicted just before it dies */
            if (!pg->busy)
                page_drop_clean_copies(p->sp, pg);
        }
}
