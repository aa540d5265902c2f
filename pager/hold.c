#include "pager/hold.h"

#include "alloc/heap.h"
#include "alloc/quarantine.h"
#include "base/array.h"
#include "base/error.h"
#include "pager/disk.h"
#include "pager/fills.h"
#include "pager/oversized.h"
#include "pager/ranges.h"
#include "pager/tiers.h"
#include "pager/timings.h"
#include "pager/unpack.h"

/* A packed page must be unpacked to be mapped, so even a use that needs no more than that has it fetched. */
typedef enum want { WANT_IN_PLACE, WANT_MAPPED, WANT_FETCHED } want;

static bool will_be_packed(const pager *p, const page *pg) {
    return pg->busy ? p->policy.packing.on : page_is_packed(pg);
}

/* To use such a page in place would cost it its copy there. */
static bool will_be_on_disk(const pager *p, const page *pg) {
    return pg->busy ? p->sp->disk.copies : pg->copies[TIER_DISK] && page_is_evicted(pg);
}

static void claim_page(pager *p, hold *h, page *pg, want how) {
    if (!pg->live || !(page_primary(pg) || pg->discarded))
        return;
    if (notes_of(p, pg)->claimed_in != p->holds.count) {
        if (!array_make_room(&h->pages, h->count, &h->capacity, sizeof(page *))) {
            h->is_open = true;
            return;
        }
        h->pages[h->count++] = pg;
        notes_of(p, pg)->claimed_in = p->holds.count;
        pg->claims++;
    }
    bool fetch =
        how == WANT_FETCHED || (how == WANT_MAPPED && will_be_packed(p, pg)) || will_be_on_disk(p, pg);
    /* A page that is busy and on the device is on its way out. */
    if (fetch && mode_moves(p->sp) && (page_is_evicted(pg) || pg->busy))
        notes_of(p, pg)->request = REQUEST_DEVICE;
}

static void claim_extent(pager *p, hold *h, extent named, want how) {
    for (page *pg = page_at(p->sp, named.from); pg <= page_at(p->sp, named.to - 1); pg++)
        claim_page(p, h, pg, how);
}

static void claim_freed(pager *p, hold *h, const hold_range *range, page_run pages) {
    if (!pages.first)
        return;
    if (p->sp->mode != MODE_FITS) { /* one that is stopped stays settled for such a launch */
        for (page *pg = pages.first; pg <= pages.last; pg++)
            if (!pg->live && pg->freed_at)
                notes_reset(p, pg);
        quarantine_renew(p->sp, pages, h->stream);
    }
    for (page *pg = pages.first; pg <= pages.last; pg++) /* a graph's ranges are free blocks of its pool */
        claim_page(p, h, pg,
                   h->is_open && h->stream && !range->passive && !pg->quarantined ? WANT_FETCHED
                                                                                  : WANT_MAPPED);
}

/* True if the range may also lie on freed memory. */
static bool claim_range(pager *p, hold *h, const hold_range *range, const kernel *k, uint64_t first_record) {
    block *b = range->block;
    if (!b)
        return true;
    bool learning = !range->passive && h->stream && mode_listens(p->sp);
    extent named = hold_range_in(range, b);
    touch kind = range_touch(p, h, range, k);
    if (learning) {
        quarantine_note_named(b);
        h->bytes += notes_touch(p, b, named, kind, h->kernel, first_record) ? named.to - named.from : 0;
    } else if (range->stray && h->stream &&
               packing_suits(&p->policy, outlook_of(p, page_at(p->sp, range->address)))) {
        /* Even a false pointer has its pages unpacked. It comes back with each period, and can be foreseen.
         */
        notes_touch(p, b, named, TOUCH_FETCH, h->kernel, first_record);
    }
    /* An open use covers it later, and until then it may make way for the others. */
    extent reach = range_reach(p->sp, range), wanted = range->bytes ? reach : named;
    if (!(h->is_open && range->launches && kind == TOUCH_STREAM))
        claim_extent(p, h, reach, learning && !h->once && kind != TOUCH_FETCH ? WANT_IN_PLACE : WANT_MAPPED);
    if (learning && !ranges_on_device(p->sp, wanted) && range_is_worth_fetching(p, h, range, k, kind))
        claim_extent(p, h, wanted, WANT_FETCHED);
    return freed_pages_at(p, h, range).first || freed_page_after(p, h, range);
}

void hold_claim(pager *p, hold *h, hold_range *ranges, size_t count) {
    ASSERT_HELD(LOCK_DEVICE);
    h->count = h->acquired = h->bytes = h->host_bytes = 0;
    h->holds_all = false;
    h->timing = NULL;
    h->oversized.op = 0;
    p->packing.blockers += h->may_block;
    list_append(&p->holds.open, &h->open);
    kernel *k = mode_listens(p->sp) ? kernel_of(p, h) : NULL;
    if (h->scope != SCOPE_NONE && mode_listens(p->sp))
        scopes_stand_in(p, h, ranges, count);
    if (UNLIKELY(oversized_is_possible(p->sp, ranges_find_blocks(p, ranges, count, k))))
        oversized_arrange(p, h, ranges, count);
    p->holds.count++;
    if (mode_listens(p->sp) && h->stream) {
        scopes_learn(p, h, ranges, count);
        policy_note_work(&p->policy, k);
    }
    uint64_t first_record = p->policy.forecast.now + 1;
    bool on_freed = false;
    for (hold_range *range = ranges; range < ranges + count; range++)
        if (is_ours(p->sp, range))
            on_freed |= claim_range(p, h, range, k, first_record);
    for (const hold_range *range = ranges; on_freed && range < ranges + count; range++)
        if (is_ours(p->sp, range)) {
            page *after = freed_page_after(p, h, range);
            claim_freed(p, h, range, freed_pages_at(p, h, range));
            claim_freed(p, h, range, (page_run){after, after});
        }
}

/* While nothing can be written, a page that has a copy on the disk must make way. The request stands
 * meanwhile, or a fetch ahead would take the frame, and the page would lose its own copy to run in place. */
static bool can_supply(pager *p, const page *pg) {
    if (pager_can_supply(p))
        return true;
    return mode_moves(p->sp) && pg->copies[TIER_DISK] && !tiers_have_room(p) &&
           (pager_demote(p) || pg->busy); /* the lock may have been dropped */
}

static bool awaits_fetch(pager *p, page *pg, bool cannot_wait, patience *pt) {
    if (notes_of(p, pg)->request != REQUEST_DEVICE)
        return false;
    if (pg->live && page_is_evicted(pg) && !pg->holds && !cannot_wait && !disk_read_failed(pg) &&
        !patience_spent(p, pt) && can_supply(p, pg))
        return true;
    notes_of(p, pg)->request = REQUEST_NONE;
    return false;
}

/* Waits until a claimed page is at rest or being filled, and on the device if that was asked for and can be
 * had. */
static ebb_status hold_await_page(pager *p, const hold *h, page *pg, patience *pt) {
    patience_renew(pt);
    pt->failures = p->sp->failures; /* the earlier pages are served, however often the driver failed them */
    while (pg->busy || awaits_fetch(p, pg, h->cannot_wait, pt)) {
        if (pg->busy && fills_follow(p, h, pg))
            break;
        if (!pg->busy && !pt->began) {
            pager_nudge(p, URGENCY_WAITING);
        }
        ebb_status status = pager_wait_for_move(p, pt);
        if (status)
            return status;
    }
    return EBB_OK;
}

static ebb_status unpack_all_for(pager *p, const hold *h) {
    ebb_status status = disk_admit(p, h);
    if (status)
        return status;
    if (knows_ops(p))
        packing_stop(&p->policy);
    status = unpack_with_disk(p);
    return status != EBB_ERROR_OUT_OF_MEMORY
               ? status
               : fail(status,
                      "%.200s needs all pages unpacked, and neither device %d nor the host has room for that",
                      h->name ? h->name : "a launch", p->sp->device);
}

static ebb_status hold_all_pages(pager *p, hold *h) {
    uint64_t began_ns = p->sp->drv->now_ns();
    patience pt = {0};
    p->holds.awaiting_open++;
    ebb_status status = unpack_all_for(p, h); /* again, since the lock has been dropped */
    while (!status && mappings_in_flux(p))
        status = pager_wait_for_move(p, &pt);
    p->holds.awaiting_open--;
    h->holds_all = !status;
    p->sp->open_uses += h->holds_all;
    if (!status)
        status = mapping_restore_all(p);
    if (h->stream && mode_moves(p->sp)) {
        p->totals.open_launches++;
        culprits_note_kernel(&p->open_kernels, h->name);
        culprits_charge_last(&p->open_kernels, excess(p->sp->drv->now_ns(), began_ns));
    }
    return status;
}

/* Passive ranges are rarely touched, and do not count as used in place. */
static void begin_timing(pager *p, hold *h, const hold_range *ranges, size_t count) {
    const space *sp = p->sp;
    uint64_t stamp = ++p->sp->clock;
    extent last = {0};
    for (const hold_range *range = ranges; range < ranges + count && sp->host_pages; range++) {
        block *b = !range->passive && is_ours(sp, range) ? heap_block_around(sp, range->address) : NULL;
        if (!b)
            continue;
        extent named = hold_range_in(range, b);
        bool whole = named.to - named.from == b->bytes;
        if (b->counted_in != stamp || (!whole && named.from != last.from))
            h->host_bytes += counters_host_bytes(sp, named.from, named.to - named.from);
        b->counted_in = stamp;
        last = named;
    }
    bool in_primary = !h->stream->context && !stream_is_foreign(sp, h->stream); /* where its events are */
    if (UNLIKELY(h->oversized.op) && oversized_begin_timing(p, h, ranges, count, in_primary))
        return;
    if (p->policy.prefetch && !h->once && in_primary)
        h->timing = timing_begin(p, h->kernel, h->bytes, h->host_bytes, h->handle);
    if (h->host_bytes)
        count_in_place(p, kernel_of(p, h), h->host_bytes, h->timing);
}

ebb_status hold_acquire(pager *p, hold *h, const hold_range *ranges, size_t count) {
    patience pt = {.helps = true};
    ebb_status refusal = UNLIKELY(p->sp->disk.count) ? disk_admit(p, h) : EBB_OK;
    if (refusal)
        return refusal;
    if (h->stream && knows_ops(p))
        policy_note_launch(&p->policy, h->is_open);
    packing_note_launch(&p->policy, h->count);
    p->packing.launches++;
    if (UNLIKELY(h->may_block || h->is_open)) {
        ebb_status status = unpack_all_for(p, h);
        if (status)
            return status;
    }
    for (; h->acquired < h->count; h->acquired++) {
        page *pg = h->pages[h->acquired];
        ebb_status status = hold_await_page(p, h, pg, &pt);
        if (!status && UNLIKELY(page_is_unmapped(pg)))
            status = pager_map(p, pg);
        if (status)
            return status;
        pg->claims--;
        pg->holds++;
        notes_of(p, pg)->sent_to_host &= !h->stream;
    }
    ebb_status status = h->is_open              ? hold_all_pages(p, h)
                        : p->check && h->stream ? mapping_remove_unused(p)
                                                : EBB_OK;
    if (!status && h->stream && mode_listens(p->sp))
        begin_timing(p, h, ranges, count);
    return status;
}

/* Whoever waits for a tracker fences it, but then waits for all the work since. So a fence follows about each
 * page's worth of work, and a launch that touches little makes no driver call. During a capture, nobody else
 * records one, and a capture on another card begins without this one's fences. */
static void fence_now_and_then(space *sp, const hold *h) {
    enum { MOST_USES_UNFENCED = 32 };
    h->stream->unfenced_bytes += h->bytes + sp->page_bytes / MOST_USES_UNFENCED;
    if (h->stream->unfenced_bytes >= sp->page_bytes || h->is_open || h->may_block || sp->captures ||
        stream_is_foreign(sp, h->stream))
        stream_fence(sp, h->stream);
}

void hold_release(pager *p, hold *h, bool entered) {
    ASSERT_HELD(LOCK_DEVICE);
    space *sp = p->sp;
    uint64_t time = ++sp->clock;
    list_remove(&h->open);
    for (size_t i = 0; i < h->count; i++) {
        page *pg = h->pages[i];
        (*(i < h->acquired ? &pg->holds : &pg->claims))--;
        if (h->stream && i < h->acquired)
            tracker_add(sp, &pg->work, h->stream, time);
    }
    if (h->stream && !h->acquired) /* a fill could still be queued behind it */
        stream_track(sp, h->stream, time);
    if (h->holds_all && h->stream)
        tracker_add(sp, &p->sp->open_work, h->stream, time);
    if (h->may_block && h->stream)
        tracker_add(sp, &p->packing.blocking_work, h->stream, time);
    p->packing.blockers -= h->may_block;
    p->sp->open_uses -= h->holds_all;
    if (h->holds_all && !use_is_in_the_way(p))
        pager_note_cleared(p, OBSTACLE_USE);
    for (size_t i = 0; i < h->count; i++)
        if (h->pages[i]->live)
            quarantine_note_launched(sp, h->pages[i]->heap);
    if (h->stream)
        quarantine_end_of_streams(sp);
    if (UNLIKELY(p->given_up.obstacles[OBSTACLE_WORK]))
        p->given_up.last_launch_ns = sp->drv->now_ns();
    if (h->timing && entered)
        timing_end(p, h->timing, h->handle);
    if (h->stream && entered && mode_listens(p->sp)) /* else nothing waits for the trackers yet */
        fence_now_and_then(sp, h);
    pager_nudge(p, URGENCY_NONE);
}
