/* Maps idle frames under the dead pages that the next allocations will probably get.
 *
 * In a job that pages, a dead page's frame has mostly passed to a fetched page before it is needed again. The
 * remap that follows takes about 0.2 ms while the link is busy, and here no caller spends it. Such a
 * frame stays idle, so a wrong guess costs only that time of a worker. */
#include "alloc/pages.h"
#include "pager/internal.h"

/* One look at a heap's coming pages. A frame that is meant for one of them gets the look's stamp. */
typedef struct look {
    const heap *heap;
    uint64_t stamp;
    size_t pages_left, steps_left;
    page *unready; /* the first that has no frame to come back to, and can be given one */
} look;

/* A page that is not mapped stays so, because a stray write to it faults and so was never held. */
static void look_at_page(pager *p, look *at, page *pg) {
    frame *f = pg->mapped;
    at->pages_left--;
    if (!f || f->tier == TIER_HOST)
        return;
    if (f->idle_on == at->heap->stream && f->promised_at != at->stamp)
        f->promised_at = at->stamp;
    else if (!at->unready && !pg->busy && page_work_done(p->sp, pg) && page_is_quiet(p, pg))
        at->unready = pg;
}

/* False once the look is over. */
static bool look_at_hole(pager *p, look *at, const block *hole) {
    for (page *pg = first_page(p->sp, hole); pg <= last_page(p->sp, hole); pg++) {
        if (!at->pages_left || !at->steps_left--)
            return false;
        if (!pg->live)
            look_at_page(p, at, pg);
    }
    return true;
}

/* Blocks fill the smallest holes first, each from its start. A hole below a page has no dead one. */
static void look_at_heap(pager *p, look *at) {
    const bins *bs = &at->heap->bins;
    for (unsigned bin = bin_of(p->sp->page_bytes); bin != NO_BIN; bin = bins_after(bs, bin))
        for (const block *hole = bs->holes[bin]; hole; hole = hole->next_hole)
            if (!look_at_hole(p, at, hole))
                return;
}

static uintptr_t lowest_dead_alias(const frame *f) {
    uintptr_t lowest = UINTPTR_MAX;
    LIST_EACH(page, pg, &f->aliases, alias)
        lowest = pg->live ? lowest : min_of(lowest, (uintptr_t)pg);
    return lowest;
}

/* The frame's other aliases lose it, and a heap grows upwards, so the highest will miss it last. */
static frame *frame_to_spare(const look *at) {
    frame *chosen = NULL;
    uintptr_t highest = 0;
    size_t left = FRAMES_COMPARED_AHEAD;
    LIST_EACH(frame, f, &at->heap->stream->idle, queue) {
        if (f->promised_at == at->stamp)
            continue;
        uintptr_t alias = lowest_dead_alias(f);
        chosen = alias > highest ? f : chosen;
        highest = max_of(highest, alias);
        if (!--left)
            break;
    }
    return chosen;
}

bool ahead_map(pager *p) {
    space *sp = p->sp;
    size_t pages = min_of(p->planning.plan.coming_pages, sp->idle_count);
    if (!pages || !mode_moves(p->sp) || sp->mapping_ahead || frames_leaving(sp) || sp->captures ||
        sp->open_uses || p->holds.awaiting_open)
        return false;
    EACH_STREAM_WITH_IDLE(st, sp) {
        if (!st->heaps[0])
            continue;
        look at = {.heap = st->heaps[0],
                   .stamp = ++p->planning.looks_ahead,
                   .pages_left = pages,
                   .steps_left = (size_t)4 * MOST_PAGES_MAPPED_AHEAD};
        look_at_heap(p, &at);
        frame *f = at.unready ? frame_to_spare(&at) : NULL;
        if (!f)
            continue;
        ebb_status status = page_map_ahead(sp, at.unready, f);
        pthread_cond_broadcast(&p->workers.changed);
        if (status)
            space_note_failure(sp);
        return !status;
    }
    return false;
}
