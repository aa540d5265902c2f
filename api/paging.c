/* Moving and pinning on request, and the switches that allow and forbid moves. */
#include "api/paging.h"

#include "alloc/pages.h"
#include "api/messages.h"
#include "api/shortage.h"
#include "api/thread.h"
#include "pager/hold.h"
#include "pager/visibility.h"

/* Another thread's launch holds a page for microseconds; whatever holds it for this long will go on doing so.
 */
#define HELD_PATIENCE_NS (50 * MILLISECOND)

void request_move(device *dev, page *pg, ebb_place place) {
    if (!pg->live)
        return;
    bool there = !pg->busy && (!pg->frame || page_on_host(pg) == (place == EBB_CPU));
    pg->notes.request = there ? REQUEST_NONE : place == EBB_CPU ? REQUEST_HOST : REQUEST_DEVICE;
    pg->notes.asleep = place == EBB_CPU || !pg->frame;
    dev->pager.stale = true;
}

ebb_status await_move(device *dev, page *pg, ebb_place place, patience *pt) {
    pager *p = &dev->pager;
    bool to_host = place == EBB_CPU;
    uint64_t free_at_ns = pt->waited_ns;
    ebb_status status = EBB_OK;
    while (!status && pg->live && pg->frame && (pg->busy || page_on_host(pg) != to_host)) {
        bool held = pg->holds || (to_host && pg->claims) || p->blind_holds;
        if (pg->busy || !held)
            free_at_ns = pt->waited_ns;
        if (!pg->busy && (!pager_moving(p) || pt->waited_ns - free_at_ns > HELD_PATIENCE_NS))
            status = fail(EBB_ERROR_INVALID_STATE,
                          "the page at %p cannot move: it is pinned, in COMPUTE or in use",
                          as_pointer(page_address(&dev->space, pg)));
        else if (!pg->busy && !(to_host ? pager_host_has_room(p) : pager_can_supply(p)))
            status = fail(EBB_ERROR_OUT_OF_MEMORY, "the %s budget has no room for the page at %p",
                          to_host ? "host" : "device", as_pointer(page_address(&dev->space, pg)));
        else {
            request_move(dev, pg, place);
            status = pager_wait(p, pt);
        }
    }
    pg->notes.request = REQUEST_NONE;
    return status;
}

void recheck_budgets(device *dev) {
    if (dev->pager.host_full || dev->space.frame_limit <= dev->space.frame_count) {
        budget_refresh(&dev->budget, &dev->space, true);
        dev->pager.host_full = false;
    }
}

static ebb_status move_pages(device *dev, page *first, page *last, ebb_place place, bool wait) {
    recheck_budgets(dev);
    bool claim = wait && place == EBB_CUDA; /* or the later ones could evict the earlier */
    size_t bytes = (size_t)(last - first + 1) * dev->space.page_bytes;
    if (claim && (size_t)(last - first) >= dev->space.frame_limit)
        return fail(EBB_ERROR_OUT_OF_MEMORY, "%s do not fit the device budget", format_size(bytes).text);
    for (page *pg = first; pg <= last; pg++) {
        pg->claims += claim;
        request_move(dev, pg, place);
    }
    pager_nudge(&dev->pager, true);
    ebb_status status = claim ? provide_or_report(dev, first, last, bytes) : EBB_OK;
    patience pt = {.helps = true};
    for (page *pg = first; pg <= last && wait; pg++)
        if (status)
            pg->notes.request = REQUEST_NONE;
        else
            status = await_move(dev, pg, place, &pt);
    for (page *pg = first; pg <= last; pg++)
        pg->claims -= claim;
    return status;
}

static ebb_status move_range(const void *pointer, size_t bytes, ebb_place place, bool wait) {
    if (place != EBB_CPU && place != EBB_CUDA)
        return fail(EBB_ERROR_INVALID_ARGUMENT, "%d is not a place", (int)place);
    visit v;
    block *b = NULL;
    ebb_status status = visit_block(&v, pointer, &b);
    if (status)
        return status;
    space *sp = &v.dev->space;
    drv_address address = (drv_address)pointer;
    if (bytes > b->address + b->bytes - address)
        return visit_end(
            &v, fail(EBB_ERROR_INVALID_ARGUMENT, "%zu bytes at %p run past their block", bytes, pointer));
    page *first = bytes ? page_at(sp, address) : first_page(sp, b);
    page *last = bytes ? page_at(sp, address + bytes - 1) : last_page(sp, b);
    bool there = true;
    for (const page *pg = first; pg <= last; pg++)
        there &= pg->frame && !pg->busy && !pg->notes.request && page_on_host(pg) == (place == EBB_CPU);
    if (!there && !(status = require_paging(v.dev)))
        status = move_pages(v.dev, first, last, place, wait);
    return visit_end(&v, status);
}

ebb_status ebb_move(const void *pointer, size_t bytes, ebb_place place) {
    return move_range(pointer, bytes, place, true);
}

ebb_status ebb_prefetch(const void *pointer, size_t bytes, ebb_place place) {
    return move_range(pointer, bytes, place, false);
}

ebb_status pin_block(device *dev, block *b) {
    if (b->flags & BLOCK_PINNED)
        return EBB_OK;
    pager *p = &dev->pager;
    block_ref ref = block_ref_of(dev, b);
    page *first = first_page(&dev->space, b);
    page *last = last_page(&dev->space, b);
    block_change_claims(&dev->space, b, 1);
    for (page *pg = first; pg <= last && pager_moving(p) && (size_t)(last - first) < dev->space.frame_limit;
         pg++)
        request_move(dev, pg, EBB_CUDA);
    ebb_status status = provide_or_report(dev, first, last, ref.bytes);
    patience pt = {0};
    page *held_end = first;
    while (
        !status && held_end <= last && !(status = hold_await_page(p, held_end, thread_blocks_pager(), &pt)) &&
        (!held_end->frame || held_end->mapped == held_end->frame || !(status = visibility_show(p, held_end))))
        held_end++->holds++;
    b = block_around(&dev->space, ref.address);
    if (!status && (!b || b->serial != ref.serial))
        status = fail(EBB_ERROR_INVALID_POINTER, "the block at %p was freed while being pinned",
                      as_pointer(ref.address));
    bool keep = !status && b && !(b->flags & BLOCK_PINNED);
    for (page *pg = first; pg <= last; pg++) {
        pg->claims--;
        pg->holds -= !keep && pg < held_end;
    }
    if (keep)
        b->flags |= BLOCK_PINNED;
    return status;
}

/* A pinned block may have been used without a report, on any stream. */
void unpin_block(device *dev, block *b) {
    if (!(b->flags & BLOCK_PINNED))
        return;
    space *sp = &dev->space;
    mark all = {.lanes = UINT64_MAX};
    mark_lanes_now(sp, &all);
    for (page *pg = first_page(sp, b); pg <= last_page(sp, b); pg++) {
        mark_merge(&pg->mark, &all);
        pg->holds--;
    }
    b->flags ^= BLOCK_PINNED;
    pager_nudge(&dev->pager, false);
}

ebb_status ebb_pin(const void *pointer) {
    visit v;
    block *b = NULL;
    ebb_status status = visit_block(&v, pointer, &b);
    return status ? status : visit_end(&v, pin_block(v.dev, b));
}

ebb_status ebb_unpin(const void *pointer) {
    device *dev = NULL;
    block *b = NULL;
    ebb_status status = lock_block(pointer, &dev, &b);
    if (status)
        return status;
    if (b->flags & BLOCK_SHARED)
        status = fail(EBB_ERROR_INVALID_STATE, "the block around %p is shared with another process", pointer);
    else
        unpin_block(dev, b);
    device_unlock(dev);
    return status;
}

ebb_status ebb_enable_moves(void) {
    lib.moves_enabled = true;
    EACH_DEVICE(dev) {
        visit v;
        visit_regardless(&v, dev);
        if (v.entered && dev->short_before)
            start_paging(dev);
        visit_end(&v, EBB_OK);
    }
    return EBB_OK;
}

static ebb_status stop_pager(device *dev) {
    pager *p = &dev->pager;
    p->stopped = true;
    patience pt = {0};
    ebb_status status = EBB_OK;
    while (!status && pager_in_transit(p))
        status = pager_wait(p, &pt);
    return status ? status : visibility_show_all(p);
}

void ebb_stop_moves(const char *reason) {
    if (!atomic_exchange(&lib.moves_stopped, true))
        note_moves_stopped(reason);
    EACH_DEVICE(dev) {
        visit v;
        visit_regardless(&v, dev);
        visit_end(&v, stop_pager(dev));
    }
}

ebb_status ebb_enable_peer_access(int index, int peer) {
    visit v;
    ebb_status status = visit_index(&v, index);
    if (status)
        return status;
    space *sp = &v.dev->space;
    if (peer < 0 || peer >= lib.device_count)
        return visit_end(&v, fail(EBB_ERROR_INVALID_DEVICE, "there is no device %d", peer));
    uint32_t bit = 1U << peer;
    if (sp->access_mask & bit)
        return visit_end(&v, EBB_OK);
    if (!v.dev->pager.stopped)
        note_moves_stopped("another GPU has peer access to them");
    if (!(status = stop_pager(v.dev))) {
        sp->access_mask |= bit;
        if ((status = frames_widen_access(sp)))
            sp->access_mask &= ~bit;
    }
    return visit_end(&v, status);
}

ebb_status ebb_set_placement(ebb_placement placement) {
    if (placement != EBB_PLACEMENT_AUTO && placement != EBB_PLACEMENT_CUDA && placement != EBB_PLACEMENT_CPU)
        return fail(EBB_ERROR_INVALID_ARGUMENT, "%d is not a placement policy", (int)placement);
    lib.placement = placement;
    if (placement == EBB_PLACEMENT_CPU && lib.moves_enabled)
        library_begin_reporting(lib.device_end > 0);
    ebb_status status = EBB_OK;
    EACH_DEVICE(dev) {
        visit v;
        if ((status = visit_begin(&v, dev)))
            return status;
        dev->pager.placement = placement;
        if (placement == EBB_PLACEMENT_CPU)
            start_paging(dev);
        pager_nudge(&dev->pager, false);
        visit_end(&v, EBB_OK);
    }
    return status;
}

void ebb_no_paging_begin(void) {
    lib.no_paging++;
}

void ebb_no_paging_end(void) {
    int depth = lib.no_paging;
    while (depth > 0 && !atomic_compare_exchange_weak(&lib.no_paging, &depth, depth - 1))
        continue;
}
