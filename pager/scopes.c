/* What an op's scope does for a launch, and what stands in for it while ops are paused. */
#include "policy/scopes.h"
#include "pager/ranges.h"
#include "state/counters.h"

static bool is_padding(const layout *known, const hold_range *range) {
    return known && range->scanned && layout_is_padding(known, range->slot);
}

static bool is_named_beside_padding(const layout *known, const block *b, const hold_range *ranges,
                                    size_t count) {
    for (const hold_range *range = ranges; range < ranges + count; range++)
        if (range->block == b && !is_padding(known, range))
            return true;
    return false;
}

/* Only an op can narrow a word to a view, expose a false pointer in the unused part of a list, or have an
 * operand fetched whose slot passes for padding. */
static size_t bytes_spared(const pager *p, const layout *known, const hold_range *range,
                           const hold_range *ranges, size_t count) {
    const block *b = range->block;
    if (!b || !range->scanned || b->heap->small)
        return 0;
    if (is_padding(known, range))
        return range->stray || is_named_beside_padding(known, b, ranges, count) ? 0 : b->bytes;
    extent named = range->passive ? (extent){0} : hold_range_in(range, b);
    if (named.to - named.from == b->bytes)
        return 0;
    return counters_host_bytes(p->sp, b->address, b->bytes) -
           (range->passive ? 0 : counters_host_bytes(p->sp, named.from, named.to - named.from));
}

void scopes_learn(pager *p, const hold *h, const hold_range *ranges, size_t count) {
    if (!h->layout || h->scope == SCOPE_PAUSED)
        return;
    layout seen = {.key = h->layout};
    for (const hold_range *range = ranges; range < ranges + count; range++)
        if (range->scanned && !range->stray)
            layout_mark(seen.pointers, range->slot);
        else if (range->scanned && !h->takes_list)
            layout_mark(seen.strays, range->slot);
    const layout *known = layouts_learn(p->policy.layouts, &seen);
    if (h->scope != SCOPE_SPARE || !scopes_want_savings(&p->policy))
        return;
    for (const hold_range *range = ranges; range < ranges + count; range++) /* a page comes and goes again */
        p->policy.scopes.spared_ns += 2 * link_ns(p, bytes_spared(p, known, range, ranges, count));
}

void scopes_stand_in(pager *p, hold *h, hold_range *ranges, size_t count) {
    bool paused = h->scope == SCOPE_PAUSED;
    if (paused ? h->is_open : p->scopes.were_paused) { /* the op in which a pause ends is not reported */
        p->settling.started_at = p->holds.count;
        p->settling.ops_known_from = p->holds.count + LAUNCHES_PER_OP;
    }
    if (!(p->scopes.were_paused = paused))
        return;
    const layout *known = layouts_find(p->policy.layouts, h->layout);
    h->layout = known ? h->layout : 0;
    for (hold_range *range = ranges; known && range < ranges + count; range++) {
        range->stray = range->padding = is_padding(known, range);
        range->operand = range->scanned && layout_has_pointer(known, range->slot);
    }
}

bool pager_nears_disk(const pager *p) {
    const space *sp = p->sp;
    return sp->disk.count || (p->disk.setup.budget_bytes && sp->used_pages > budget_memory_pages(sp) / 2);
}

/* What is captured without its op stays so for the life of its graph. */
static bool must_have_ops(const pager *p, const hold *h) {
    return h->scope == SCOPE_NEEDED || h->is_open || h->oversized.op || p->sp->captures ||
           pager_nears_disk(p);
}

bool pager_wants_ops(pager *p, const hold *h, bool paused) {
    if (!mode_moves(p->sp))
        return !paused;
    scope_trial *t = &p->policy.scopes;
    const space *sp = p->sp;
    uint64_t read_bytes = p->totals.bytes_to_device + p->totals.bytes_unpacked + p->totals.in_place_bytes;
    t->read_bytes += excess(read_bytes, p->scopes.read_bytes);
    p->scopes.read_bytes = read_bytes;
    t->overflow_bytes =
        max_of(t->overflow_bytes, excess(sp->used_pages, space_capacity(sp)) * sp->page_bytes);
    t->needed |= must_have_ops(p, h);
    t->launches += h->scope == (paused ? SCOPE_PAUSED : SCOPE_SPARE);
    return paused ? scopes_should_resume(&p->policy) : !scopes_should_pause(&p->policy);
}
