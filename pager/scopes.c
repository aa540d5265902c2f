/* What an op's scope does for a launch, and what stands in for it while ops are paused. */
#include "policy/scopes.h"
#include "pager/ranges.h"
#include "state/counters.h"

static bool is_padding(const layout *known, const hold_range *range) {
    return known && range->scanned && layout_is_padding(known, range->slot);
}

/* Only an op can narrow a word to a view, or expose a false pointer in a slot that sometimes has a real one.
 */
static size_t bytes_spared(const pager *p, const layout *known, const hold_range *range) {
    const block *b = range->block;
    if (!b || !range->scanned || b->heap->small || is_padding(known, range))
        return 0;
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
            layout_note_pointer(&seen, range->slot);
    const layout *known = layouts_learn(p->policy.layouts, &seen);
    if (h->scope != SCOPE_SPARE || !scopes_want_savings(&p->policy))
        return;
    for (const hold_range *range = ranges; range < ranges + count; range++) /* a page comes and goes again */
        p->policy.scopes.spared_ns += 2 * link_ns(p, bytes_spared(p, known, range));
}

void scopes_stand_in(pager *p, hold *h, hold_range *ranges, size_t count) {
    const layout *known = layouts_find(p->policy.layouts, h->layout);
    h->layout = known ? h->layout : 0;
    for (hold_range *range = ranges; known && range < ranges + count; range++) {
        range->stray = range->padding = is_padding(known, range);
        range->operand = range->scanned && layout_has_pointer(known, range->slot);
    }
    p->settling.started_at = p->holds.count; /* the op in which the pause ends will not be reported */
    p->settling.ops_known_from = p->holds.count + LAUNCHES_PER_OP;
}

/* A launch that is open for want of its op would be refused on the disk. What is captured without one stays
 * so for the life of its graph. */
static bool must_have_ops(const pager *p, const hold *h) {
    const space *sp = p->sp;
    bool nears_disk = p->disk.setup.budget_bytes && sp->used_pages > budget_memory_pages(sp) / 2;
    return h->scope == SCOPE_NEEDED || h->is_open || h->oversized.op || sp->captures || nears_disk ||
           sp->disk.count;
}

bool pager_wants_ops(pager *p, const hold *h, bool paused) {
    if (!mode_moves(p->sp))
        return !paused;
    p->policy.scopes.needed |= must_have_ops(p, h);
    p->policy.scopes.launches += h->scope == (paused ? SCOPE_PAUSED : SCOPE_SPARE);
    return paused ? scopes_should_resume(&p->policy) : !scopes_should_pause(&p->policy);
}
