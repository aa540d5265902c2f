#include "pager/ranges.h"

#include "alloc/heap.h"
#include "policy/clean.h"

/* A kernel may read a little past the ends of an operand, as with wide loads. */
enum { OVERREAD_BYTES = 64 << 10 };
/* A stray word on a larger block is a false pointer. A smaller one may be a library's workspace. */
#define MOST_WORKSPACE_BYTES (64 * MIB)

extent range_reach(const space *sp, const hold_range *range) {
    if (range->bytes)
        return (extent){range->address,
                        range->address + min_of(range->bytes, sp->base + sp->bytes - range->address)};
    extent whole = extent_of(range->block), named = hold_range_in(range, range->block);
    return (extent){max_of(whole.from, named.from - OVERREAD_BYTES),
                    min_of(whole.to, named.to + OVERREAD_BYTES)};
}

/* Nothing can be fetched in the midst of a graph, so the frames go to what it comes back to. */
touch range_touch(const pager *p, const hold *h, const hold_range *range, const kernel *k) {
    const heap *in = range->block->heap;
    if (h->once || (range->launches == 1 && !in->pool && !in->small))
        return TOUCH_STREAM;
    return policy_touch(&p->policy, k, trail_of(range->block));
}

bool range_is_worth_fetching(pager *p, const hold *h, const hold_range *range, const kernel *k, touch kind) {
    const space *sp = p->sp;
    extent named = hold_range_in(range, range->block);
    bool fits = named.to - named.from <= sp->frame_limit * sp->page_bytes;
    fetch_choice choice =
        h->once || (range->launches && kind != TOUCH_FETCH) ? USE_IN_PLACE : policy_choose(k, kind, fits);
    if (choice != FETCH_UNLESS_FAR)
        return choice == FETCH;
    for (const page *pg = page_at(sp, named.from); pg <= page_at(sp, named.to - 1); pg++)
        if (!clean_is_likely(&p->policy, outlook_of(p, pg)))
            return true;
    trail *tr = notes_trail_for(p, range->block, named, page_at(sp, named.from));
    return !tr || !policy_is_far(&p->policy, tr);
}

bool ranges_on_device(const space *sp, extent named) {
    for (const page *pg = page_at(sp, named.from); pg <= page_at(sp, named.to - 1); pg++)
        if (page_is_evicted(pg) || pg->busy)
            return false;
    return true;
}

size_t ranges_find_blocks(pager *p, hold_range *ranges, size_t count, kernel *k) {
    const block *largest = NULL;
    size_t largest_bytes = 0, all_bytes = 0, named_bytes = 0;
    for (hold_range *range = ranges; range < ranges + count; range++) {
        block *b = range->block = is_ours(p->sp, range) ? heap_block_around(p->sp, range->address) : NULL;
        range->passive |= b ? range->stray && (b->flags & BLOCK_OPERAND || b->bytes > MOST_WORKSPACE_BYTES)
                            : range->padding;
        if (b && range->operand)
            b->flags |= BLOCK_OPERAND;
        if (!b || range->passive)
            continue;
        extent named = hold_range_in(range, b);
        size_t bytes = named.to - named.from;
        named_bytes += range->launches ? 0 : bytes;
        if (!k || b == largest || range->stray)
            continue;
        if (bytes == b->bytes && trail_of(b) && forecast_is_scratch(&p->policy.forecast, trail_of(b)))
            continue;
        all_bytes += bytes;
        largest = bytes > largest_bytes ? b : largest;
        largest_bytes = max_of(largest_bytes, bytes);
    }
    if (largest && !largest->heap->small)
        kernel_note_operands(k, largest_bytes, all_bytes - largest_bytes);
    return named_bytes;
}
