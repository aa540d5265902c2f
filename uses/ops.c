#include "uses/uses.h"

#include "alloc/heap.h"
#include "device/thread.h"
#include "modes/modes.h"

/* How far back the list is searched. A block listed twice, or after its free, costs only time. */
enum { RECENT_BLOCKS = 32 };

static block_part *find_recent(const thread_state *t, const block_ref *ref, const extent *named) {
    size_t from = max_of(t->scope_depth ? t->scope_from : 0, excess(t->part_count, RECENT_BLOCKS));
    for (size_t i = t->part_count; i > from; i--) {
        block_part *part = &t->parts[i - 1];
        if (part->block.serial == ref->serial && part->block.device == ref->device &&
            (!named || (part->named.from <= named->from && named->to <= part->named.to)))
            return part;
    }
    return NULL;
}

/* A state that the user set holds pages, and is the user's to change. */
static void set_op_state(device *dev, block *b, ebb_state state) {
    if (!(b->flags & BLOCK_COMPUTING) && b->state != state)
        counters_set_state(&dev->counters, &dev->space, b, state);
}

static void enlist(device *dev, block *b, extent named) {
    thread_state *t = &this_thread;
    block_part part = {.block = block_ref_of(dev, b), .named = named};
    if (find_recent(t, &part.block, &named))
        return;
    if (!t->parts)
        thread_will_own_memory();
    if (!array_make_room(&t->parts, t->part_count, &t->part_capacity, sizeof part) ||
        (t->exact && !extents_add(&t->named, named))) {
        t->overflowed = true;
        t->exact = false;
        return;
    }
    t->parts[t->part_count++] = part;
    set_op_state(dev, b, EBB_COMPUTE);
}

void op_note_allocated(device *dev, block *b) {
    if (this_thread.op_depth)
        enlist(dev, b, extent_of(b));
}

void op_note_freed(const block_ref *freed) {
    thread_state *t = &this_thread;
    block_part *listed = t->op_depth ? find_recent(t, freed, NULL) : NULL;
    if (listed)
        *listed = t->parts[--t->part_count];
}

/* Part of a block that is no larger than a page is as good as all of it. */
static extent operand_extent(const device *dev, const block *b, const ebb_range *operand) {
    drv_address from = (drv_address)operand->pointer;
    if (!this_thread.exact || !operand->bytes || b->bytes <= dev->space.page_bytes)
        return extent_of(b);
    return (extent){from, from + min_of(operand->bytes, extent_of(b).to - from)};
}

/* Keeps one device locked along a list of addresses, which mostly all lie on it. */
static block *find_locking(device **locked, drv_address address) {
    device *dev = device_owning(as_pointer(address));
    if (dev != *locked) {
        if (*locked)
            device_unlock(*locked);
        if ((*locked = dev))
            device_lock(dev);
    }
    return dev ? heap_block_around(&dev->space, address) : NULL;
}

void op_begin(const ebb_op_desc *desc) {
    thread_state *t = &this_thread;
    if (desc && desc->flags & EBB_OP_COMPLETE) /* it comes from the program, and covers the framework's ops */
        reporting_resume_ops();
    thread_follow_era(t);
    unsigned flags = (desc ? desc->flags : 0) | (thread_op_flags() & EBB_OP_COMPLETE);
    if (flags & EBB_OP_DEFERS && t->wary_ops)
        flags &= ~(unsigned)EBB_OP_FRAMEWORK;
    if (t->op_depth < TRACKED_OP_DEPTH)
        t->op_flags[t->op_depth] = (uint8_t)flags;
    bool outermost = t->op_depth++ == 0;
    if (outermost) {
        t->part_count = t->named.count = t->scope_uses = t->scope_ranges = 0;
        t->exact = true;
        t->overflowed = !lib.reporting; /* the warm path lists no blocks */
        t->collective = t->launched = false;
        t->phase = desc ? desc->phase : EBB_PHASE_OTHER;
        t->outermost_flags = flags;
    }
    t->exact &= desc && desc->flags & EBB_OP_EXACT;
    if (!desc) {
        t->overflowed = true;
        return;
    }
    if (!t->scope_depth && !(desc->flags & EBB_OP_UNSCOPED)) {
        t->scope_depth = t->op_depth;
        t->scope_from = t->part_count;
    }
    if (!t->described_depth && desc->describe) {
        t->described_depth = t->op_depth;
        t->describer = (op_describer){desc->describe, desc->context};
    }
    if (desc->flags & EBB_OP_COLLECTIVE && !t->collective) {
        t->collective = true;
        t->launched = false;
    }
    if (flags & EBB_OP_DEFERS && !t->deferring_depth) {
        t->deferring_depth = t->op_depth;
        t->launches_before = t->launches;
    }
    device *dev = NULL;
    for (size_t i = 0; i < desc->operand_count; i++) {
        block *b = find_locking(&dev, (drv_address)desc->operands[i].pointer);
        if (b) {
            b->flags |= BLOCK_OPERAND;
            enlist(dev, b, operand_extent(dev, b, &desc->operands[i]));
        }
    }
    find_locking(&dev, 0);
    const listener *heard = lib.listener;
    if (outermost && heard && heard->op_began)
        heard->op_began(desc, t->parts, t->part_count);
}

static void close_outermost(thread_state *t) {
    const listener *heard = lib.listener;
    if (heard && heard->op_ended)
        heard->op_ended();
    ebb_state after = t->phase == EBB_PHASE_FORWARD    ? EBB_HOLD_AFTER_FWD
                      : t->phase == EBB_PHASE_BACKWARD ? EBB_HOLD_AFTER_BWD
                                                       : EBB_HOLD;
    device *dev = NULL;
    for (size_t i = 0; i < t->part_count; i++) {
        block_ref *ref = &t->parts[i].block;
        block *b = find_locking(&dev, ref->address);
        if (b && b->serial == ref->serial)
            set_op_state(dev, b, after);
        else
            ref->address = 0;
    }
    find_locking(&dev, 0);
    /* Its kernel comes later, outside the op, and may find these through pointers in device memory. */
    for (size_t i = 0; t->collective && !t->launched && i < t->part_count; i++) {
        drv_address address = t->parts[i].block.address;
        ebb_status status = address ? pin_around(as_pointer(address), PIN_FOR_LIFE) : EBB_OK;
        if (status && status != EBB_ERROR_INVALID_POINTER)
            mode_stop_moves("an operand of a collective could not be pinned");
    }
}

void op_end(void) {
    thread_state *t = &this_thread;
    if (!t->op_depth)
        return;
    if (t->scope_depth == t->op_depth)
        t->scope_depth = 0;
    if (t->described_depth == t->op_depth)
        t->described_depth = 0;
    if (t->deferring_depth == t->op_depth) {
        t->wary_ops = t->launches != t->launches_before ? (unsigned)excess(t->wary_ops, 1) : WARY_OPS;
        t->deferring_depth = 0;
    }
    if (--t->op_depth == 0)
        close_outermost(t);
}
