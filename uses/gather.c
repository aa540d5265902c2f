#include "uses/uses.h"

#include <stdlib.h>
#include <string.h>

/* Adding an op's parts to each of its uses would take quadratic time in an op that loops. So the uses get
 * this many for each part and each use, and are open beyond that. */
enum { SCOPE_RANGES_EACH = 256 };

void use_add_range(ebb_use *use, hold_range range) {
    const device *dev = device_owning(as_pointer(range.address));
    if (!dev)
        return;
    use->devices |= 1U << dev->space.device;
    if (array_make_room(&use->ranges, use->range_count, &use->range_capacity, sizeof *use->ranges))
        use->ranges[use->range_count++] = range;
    else
        use->left_out = true;
}

void use_add(ebb_use *use, const void *pointer, size_t bytes, unsigned launches) {
    use_add_range(use, (hold_range){.address = (drv_address)pointer, .bytes = bytes, .launches = launches});
}

void use_add_reach(ebb_use *use, const void *pointer, size_t bytes) {
    drv_address from = (drv_address)pointer, to = from + min_of(bytes, UINT64_MAX - from);
    EACH_DEVICE(dev) {
        drv_address first = max_of(from, dev->space.base),
                    end = min_of(to, dev->space.base + dev->space.bytes);
        if (first < end)
            use_add_range(
                use, (hold_range){.address = first, .bytes = end - first, .passive = true, .reach = true});
    }
}

static void add_word(ebb_use *use, drv_address word, size_t offset) {
    const thread_state *t = &this_thread;
    bool exact = t->op_depth && t->exact;
    const extent *operand = exact ? extents_find(&t->named, word) : NULL;
    use_add_range(use, (hold_range){.address = word,
                                    .named = operand ? *operand : (extent){0},
                                    .stray = exact && !operand,
                                    .scanned = true,
                                    .slot = (uint16_t)min_of(offset / sizeof(uint32_t), UINT16_MAX)});
}

/* Whether one of eight numbers of four bytes could be the upper half of an address in the range. */
static bool may_hold_address(const char *data, drv_address lowest, drv_address end) {
    typedef uint32_t halves __attribute__((vector_size(16)));
    typedef uint64_t answers __attribute__((vector_size(16)));
    uint32_t first = (uint32_t)(lowest >> 32), more = (uint32_t)(end >> 32) - first;
    halves found[2];
    memcpy(found, data, sizeof found);
    answers any = (answers)((found[0] - first <= more) | (found[1] - first <= more));
    return any[0] | any[1];
}

void use_scan(ebb_use *use, const void *data, size_t bytes) {
    drv_address lowest = UINT64_MAX;
    drv_address end = 0;
    EACH_DEVICE(dev) {
        lowest = min_of(lowest, dev->space.base);
        end = max_of(end, dev->space.base + dev->space.bytes);
    }
    /* Packed structs put pointers at multiples of four. Most of a large struct is skipped a stretch at a
     * time. */
    enum { STEP = sizeof(uint32_t), STRETCH = 8 * STEP };
    for (size_t from = 0; from + sizeof(drv_address) <= bytes; from += STRETCH) {
        if (from + STEP + STRETCH <= bytes &&
            !may_hold_address((const char *)data + from + STEP, lowest, end))
            continue;
        for (size_t at = from; at < from + STRETCH && at + sizeof(drv_address) <= bytes; at += STEP) {
            drv_address word;
            memcpy(&word, (const char *)data + at, sizeof word);
            if (word >= lowest && word < end)
                add_word(use, word, use->scanned_bytes + at);
        }
    }
    use->scanned_bytes += bytes;
}

static ebb_use *take_use(void) {
    ebb_use *use = this_thread.spare_uses;
    if (use) {
        this_thread.spare_uses = use->next_spare;
        return use;
    }
    thread_will_own_memory();
    return calloc(1, sizeof *use);
}

void use_put_away(ebb_use *use) {
    use->next_spare = this_thread.spare_uses;
    this_thread.spare_uses = use;
}

/* A default stream's handle means another stream on each card. */
static bool has_stream_of(const ebb_use *outer, const ebb_use_desc *desc) {
    int card = -1;
    return outer->stream == desc->stream &&
           (!cards_are_several(&lib.cards) || !drv_is_default_stream(desc->stream) ||
            (!lib.drv->current_device(&card) && (card < 0 || card == outer->home)));
}

/* Whether the program has said that the work reaches only what is named. */
static bool is_vouched_for(const ebb_use_desc *desc) {
    const ebb_use *outer = this_thread.innermost_closed;
    return !(desc->flags & EBB_USE_EVERYTHING) &&
           (desc->flags & (EBB_USE_COMPLETE | EBB_USE_ONCE | EBB_USE_QUERY) ||
            thread_op_flags() & EBB_OP_COMPLETE || (outer && has_stream_of(outer, desc)));
}

ebb_use *use_gather(const ebb_use_desc *desc) {
    ebb_use *use = take_use();
    if (!use)
        return NULL;
    use->stream = desc->stream;
    use->devices = use->held = 0;
    use->range_count = use->scanned_bytes = use->layout = 0;
    use->closed = is_vouched_for(desc);
    use->heard = use->left_out = use->self_contained = use->live_only = false;
    use->scope = SCOPE_NONE;
    use->name = NULL;
    for (size_t i = 0; i < desc->range_count; i++)
        use_add(use, desc->ranges[i].pointer, desc->ranges[i].bytes, 0);
    if (desc->collect)
        desc->collect(use, desc->context);
    use->closed &= !use->left_out;
    return use;
}

/* False if that would take too long. */
static bool add_parts(ebb_use *use, thread_state *t, bool passive) {
    size_t count = t->scope_depth ? t->part_count - min_of(t->scope_from, t->part_count) : 0;
    if (t->scope_ranges + count > SCOPE_RANGES_EACH * (t->part_count + ++t->scope_uses))
        return false;
    t->scope_ranges += count;
    for (size_t i = t->part_count - count; i < t->part_count; i++)
        use_add_range(use, (hold_range){.address = t->parts[i].block.address,
                                        .named = t->exact ? t->parts[i].named : (extent){0},
                                        .passive = passive});
    return true;
}

/* An op that has missed the ones inside it cannot say what a word stands for. */
static void forget_operands(ebb_use *use) {
    for (hold_range *range = use->ranges; range < use->ranges + use->range_count; range++)
        if (range->scanned)
            *range = (hold_range){.address = range->address, .scanned = true, .slot = range->slot};
}

void use_add_scope(ebb_use *use, const ebb_use_desc *desc) {
    thread_state *t = &this_thread;
    if (desc->flags & EBB_USE_ONCE) /* a copy follows no pointers */
        return;
    bool paused = lib.ops_paused; /* before the era, which changes before a pause ends */
    bool stands_alone = use->self_contained && use->closed && !(thread_op_flags() & EBB_OP_COMPLETE);
    use->scope = paused          ? SCOPE_PAUSED
                 : !stands_alone ? SCOPE_NEEDED
                 : t->op_depth   ? SCOPE_SPARE
                                 : SCOPE_NONE;
    if (!paused && !t->op_depth)
        return;
    thread_follow_era(t);
    if (!stands_alone) {
        bool added = add_parts(use, t, use->closed && !(thread_op_flags() & EBB_OP_TABLES));
        use->closed &= added && !use->left_out && !t->overflowed && !paused;
    } else if (t->op_depth && (paused || t->overflowed)) {
        forget_operands(use);
        t->exact = false;
    }
}

void use_describe_op(const ebb_use *use, hold *h) {
    bool is_explained = use->scope == SCOPE_PAUSED || (this_thread.op_depth && this_thread.exact);
    h->scope = use->scope;
    h->takes_list = thread_op_flags() & EBB_OP_UNSCOPED;
    h->layout = is_explained && use->closed ? use->layout : 0;
    if (this_thread.op_depth && this_thread.exact && thread_op_flags() & EBB_OP_TABLES)
        h->kernel = 0; /* it may only write the table, and then looks sparse */
    h->op = this_thread.described_depth ? &this_thread.describer : NULL;
    h->in_closed_op =
        use->closed && (use->live_only || thread_op_flags() & (EBB_OP_COMPLETE | EBB_OP_FRAMEWORK));
}
