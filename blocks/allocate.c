/* Allocating a block. The warm path is block_allocate_plain. */
#include "blocks/blocks.h"

#include "alloc/quarantine.h"
#include "device/await.h"
#include "device/messages.h"
#include "device/thread.h"
#include "modes/modes.h"
#include "room/room.h"
#include "uses/uses.h"

/* With fewer frames than this, leaving holes unused costs more than it saves. */
enum { FRAMES_TO_AVOID_COLD = 16 };

static bool avoids_cold_pages(const device *dev, const order *o, size_t pages) {
    const space *sp = &dev->space;
    if (sp->set_aside)
        return true;
    return (mode_moves(&dev->space) || mode_is_settled(sp)) && !o->pool &&
           sp->frame_limit >= FRAMES_TO_AVOID_COLD &&
           (room_holds(dev, sp->used_pages + sp->used_pages / 8 + pages + 2) ||
            (sp->disk.count && room_holds(dev, sp->used_pages + pages + 2)));
}

static ebb_status find_ordered_place(device *dev, const order *o, heap **h, block **hole,
                                     drv_address *address) {
    space *sp = &dev->space;
    size_t bytes = block_bytes_for(sp, o->bytes);
    if (o->at) {
        LIST_EACH(heap, each, &sp->heaps, all)
            if (each->pool == o->pool)
                quarantine_end_in(sp, each);
        *hole = o->at % EBB_ALIGNMENT ? NULL : heap_hole_at(sp, o->at, bytes);
        if (!*hole || (*hole)->heap->pool != o->pool || (*hole)->heap->small != (bytes < sp->small_bytes))
            return fail(EBB_ERROR_INVALID_POINTER, "the pool has no free %zu bytes at %p", o->bytes,
                        as_pointer(o->at));
        *h = (*hole)->heap;
        *address = o->at;
        return EBB_OK;
    }
    streams_forget_ended(sp);
    quarantine_end_of_streams(sp);
    stream *st = stream_find(sp, o->key, true);
    if (!st || !(*h = heap_for(sp, st, o->pool, bytes)))
        return fail_malloc();
    block *same = o->admitted ? NULL : quarantine_admit(sp, *h, bytes, this_thread.launches);
    bool warm = avoids_cold_pages(dev, o, bytes >> sp->page_shift);
    if (same && (!warm || heap_is_warm(sp, same))) {
        *hole = heap_enter(sp, same);
        return EBB_OK;
    }
    if (same) /* in the bins, a part of it could go to this block */
        (*h)->recent[(*h)->recent_count++] = same;
    return heap_find(sp, *h, bytes, warm, hole, address);
}

static ebb_status cut_block(device *dev, const order *o, block **b) {
    space *sp = &dev->space;
    heap *h = NULL;
    block *hole = NULL;
    drv_address address = 0;
    ebb_status status = find_ordered_place(dev, o, &h, &hole, &address);
    if (status == EBB_ERROR_ADDRESS_SPACE && !(status = trim_device(dev)))
        status = find_ordered_place(dev, o, &h, &hole, &address);
    if (status || (is_hole(hole) && (status = heap_prepare(sp, h, address))))
        return status;
    size_t bytes = block_bytes_for(sp, o->bytes);
    bytes += !o->at && needs_padding(sp, address, bytes) ? EBB_ALIGNMENT : 0;
    *b = is_hole(hole) ? heap_cut(sp, h, hole, address, bytes) : hole;
    pages_enter(sp, *b);
    if (o->pool)
        o->pool->blocks++;
    return EBB_OK;
}

static void retain_pages(const space *sp, const block *b) {
    for (page *pg = first_page(sp, b); pg <= last_page(sp, b); pg++) {
        pg->live += !pg->retained;
        pg->retained = true;
    }
}

static bool has_frames(const space *sp, const block *b) {
    for (const page *pg = first_page(sp, b); pg <= last_page(sp, b); pg++)
        if (!page_primary(pg))
            return false;
    return true;
}

/* Keeps a pending block's addresses out of the heap until the work on their old mappings is complete. */
static void set_aside(space *sp, block *b) {
    uint64_t streams = b->requested_bytes = b->serial = 0;
    for (const page *pg = first_page(sp, b); pg <= last_page(sp, b); pg++)
        streams |= page_primary(pg) ? 0 : pg->work.streams;
    quarantine_defer(sp, b, streams);
    sp->set_aside = true;
}

/* Gives a pending block frames and makes it live, or releases it. */
static ebb_status complete_block(device *dev, block *b, size_t requested_bytes) {
    space *sp = &dev->space;
    ebb_status status = EBB_OK;
    /* Packing leaves frames idle that the budgets could not give to raw pages. */
    if (!has_frames(sp, b) || lib.no_paging || budget_lacks_room_to_unpack(sp, 0)) {
        claim c;
        quarantine_release_pages(sp, b->heap, false);
        claim_begin(sp, &c, first_page(sp, b), last_page(sp, b));
        status = room_find(dev, 0) ? room_for_block(dev, b) : EBB_ERROR_OUT_OF_MEMORY;
        claim_end(&c);
    }
    if (status == EBB_ERROR_INVALID_STATE)
        set_aside(sp, b);
    else if (status)
        quarantine_skip(sp, b);
    if (status)
        return status;
    if (b->heap->pool)
        retain_pages(sp, b);
    counters_place_block(&dev->counters, sp, b);
    counters_add(&dev->counters, sp, b, requested_bytes);
    pager_note_born(dev->pager, b);
    op_note_allocated(dev, b);
    if (!lib.ops_paused)
        advice_note(&dev->profile, this_thread.op_depth ? this_thread.phase : EBB_PHASE_OTHER,
                    this_thread.op_depth ? this_thread.outermost_flags : 0,
                    dev->counters.live_bytes[EBB_SIZES_ALL].current, requested_bytes);
    return EBB_OK;
}

/* Whether the quarantine may be what makes a job page that has fit so far. */
static bool outgrows_the_device(const device *dev, size_t more_pages) {
    const space *sp = &dev->space;
    return !mode_sees_uses(sp) && !sp->host_pages && sp->used_pages + more_pages > space_capacity(sp);
}

static ebb_status place_block(device *dev, const order *o, block **b) {
    space *sp = &dev->space;
    if (sp->deferred_bytes)
        trim_poll_freed(dev);
    /* These want moves from the start. */
    if (dev->space.mode == MODE_FITS && (lib.settings.check || lib.placement == EBB_PLACEMENT_CPU))
        mode_start_paging(dev);
    /* The pages that lie wholly inside the block are certainly new, unless a pool has kept them. */
    size_t pages = excess(o->bytes >> sp->page_shift, 1);
    if ((sp->disk.count || !room_holds(dev, pages)) && !room_find(dev, pages))
        return EBB_ERROR_OUT_OF_MEMORY;
    if (outgrows_the_device(dev, pages + 2))
        room_shed_quarantine(dev);
    ebb_status status = cut_block(dev, o, b);
    return status ? status : complete_block(dev, *b, o->bytes);
}

static ebb_status allocate_in(device *dev, const order *o, block **b) {
    if ((*b = o->pending) && outgrows_the_device(dev, 0)) {
        quarantine_skip(&dev->space, *b);
        *b = NULL;
    }
    ebb_status status = *b ? complete_block(dev, *b, o->bytes) : place_block(dev, o, b);
    while (status == EBB_ERROR_INVALID_STATE && *b && !o->at) {
        *b = NULL;
        status = place_block(dev, o, b);
    }
    return status;
}

ebb_status block_allocate(device *dev, order *o, void **pointer) {
    visit v;
    ebb_status status = EBB_OK;
    *pointer = NULL;
    o->key = stream_key_of(dev, o->stream);
    mode_note_device_used(dev);
    if ((status = visit_begin(&v, dev)) && o->pending) {
        device_lock(dev);
        quarantine_skip(&dev->space, o->pending);
        device_unlock(dev);
    }
    if (status || !o->bytes)
        return status ? status : visit_end(&v, EBB_OK);
    block *b = NULL;
    block_ref made = {0};
    status = allocate_in(v.dev, o, &b);
    if (status == EBB_ERROR_OUT_OF_MEMORY) {
        message_out_of_memory(v.dev, o->bytes);
        dev->profile.refused_bytes = o->bytes;
        dev->profile.refused_beside_bytes = dev->counters.live_bytes[EBB_SIZES_ALL].current;
    }
    if (!status)
        made = block_ref_of(v.dev, b);
    bool needs_ops = UNLIKELY(lib.ops_paused) && pager_nears_disk(dev->pager);
    visit_end(&v, status);
    if (needs_ops)
        reporting_resume_ops();

    *pointer = as_pointer(made.address);
    const listener *heard = lib.listener;
    if (heard && !status && heard->allocated)
        heard->allocated(&made, o->stream);
    if (heard && status == EBB_ERROR_OUT_OF_MEMORY && heard->out_of_memory)
        heard->out_of_memory(dev->space.device, o->bytes);
    return status;
}

/* 0 if anything at all is in the way. */
static inline drv_address allocate_warm(device *dev, size_t requested_bytes, stream_key key, block **pending,
                                        bool *admitted) {
    space *sp = &dev->space;
    size_t bytes = block_bytes_for(sp, requested_bytes);
    stream *st = sp->last_stream;
    if (UNLIKELY(!st || !stream_key_equal(st->key, key)) && !(st = stream_find(sp, key, false)))
        return 0;
    heap *h = st->heaps[bytes < sp->small_bytes];
    if (UNLIKELY(!h || sp->deferred_bytes || sp->host_pages))
        return 0;
    block *b = quarantine_admit(sp, h, bytes, this_thread.launches);
    block *hole = b ? NULL : bins_find(&h->bins, bytes);
    if (UNLIKELY(!b &&
                 (!hole || !heap_prepared(sp, hole->address) || needs_padding(sp, hole->address, bytes)))) {
        *admitted = true;
        return 0;
    }
    b = b ? heap_enter(sp, b) : heap_cut(sp, h, hole, hole->address, bytes);
    if (UNLIKELY(!pages_enter(sp, b))) {
        *pending = b;
        return 0;
    }
    counters_add(&dev->counters, sp, b, requested_bytes);
    return b->address;
}

ebb_status block_allocate_plain(device *dev, size_t bytes, ebb_stream handle, void **pointer) {
    block *pending = NULL;
    bool admitted = false;
    if (LIKELY(!lib.reporting)) {
        bool primary = !handle && library_contexts == CONTEXTS_PRIMARY; /* asking the driver adds a fifth */
        stream_key key = primary ? (stream_key){0} : stream_key_of(dev, handle);
        device_lock(dev);
        drv_address address = allocate_warm(dev, bytes, key, &pending, &admitted);
        device_unlock(dev);
        *pointer = as_pointer(address);
        if (LIKELY(address))
            return EBB_OK;
    }
    return block_allocate(
        dev, &(order){.bytes = bytes, .stream = handle, .pending = pending, .admitted = admitted}, pointer);
}

ebb_status block_allocate_on_host(device *dev, size_t bytes, void **pointer) {
    host_arena *arena = dev->space.arena;
    if (!arena)
        return fail(EBB_ERROR_UNSUPPORTED, "the driver cannot map host memory for device %d",
                    dev->space.device);
    ebb_status status = room_for_buffer(bytes);
    if (status)
        return status;
    status = host_arena_alloc(arena, bytes, pointer);
    if (status != EBB_ERROR_OUT_OF_MEMORY)
        return status;
    trim_all_hosts(NULL);
    return host_arena_alloc(arena, bytes, pointer);
}
