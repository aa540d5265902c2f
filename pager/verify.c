/* Checks that each page's holds and claims are those of the open uses and calls, the pins and the states. */
#include "alloc/verify.h"
#include "alloc/pages.h"
#include "pager/hold.h"
#include "pager/internal.h"

static void add_explained(const pager *p, int sign) {
    const space *sp = p->sp;
    LIST_EACH(claim, c, &sp->claims, all)
        pages_change_claims(c->first, c->last, sign);
    LIST_EACH(hold, h, &p->holds.open, open)
        for (size_t i = 0; i < h->count; i++)
            *(i < h->acquired ? &h->pages[i]->holds : &h->pages[i]->claims) += (uint32_t)sign;
    LIST_EACH(span, s, &sp->spans, by_address)
        for (const block *b = s->first; b; b = b->above)
            for (page *pg = first_page(sp, b); b->status == BLOCK_LIVE && pg <= last_page(sp, b); pg++) {
                pg->holds += b->flags & BLOCK_PINNED ? (uint32_t)sign : 0;
                pg->claims += b->flags & BLOCK_COMPUTING ? (uint32_t)sign : 0;
            }
}

static const char *verify_none_left(const space *sp) {
    EACH_FRAME(f, sp) {
        NEED(!f->owner || (!f->owner->holds && !f->owner->claims));
        LIST_EACH(page, pg, &f->aliases, alias)
            NEED(!pg->holds && !pg->claims);
    }
    return NULL;
}

static const char *verify_moves(const pager *p) {
    size_t open = 0, open_uses = 0;
    for (const move *m = p->moves.each; m < p->moves.each + MOVES; m++) {
        open += m->phase != MOVE_FREE && m->page;
        NEED(m->phase == MOVE_FREE || !m->page || (m->page->busy && (m->follower || !m->page->holds)));
    }
    LIST_EACH(hold, h, &p->holds.open, open)
        open_uses += h->holds_all;
    NEED(open == pages_in_transit(p));
    NEED(open_uses == p->sp->open_uses && !(open_uses && open));
    return NULL;
}

const char *pager_broken_invariant(pager *p) {
    add_explained(p, -1);
    const char *broken = verify_none_left(p->sp);
    add_explained(p, 1);
    return broken ? broken : verify_moves(p);
}
