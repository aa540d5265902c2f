#include "uses/uses.h"

#include "alloc/quarantine.h"
#include "device/messages.h"
#include "device/thread.h"
#include "modes/modes.h"
#include "room/room.h"

/* Stands for every use that began while the job fit. */
static ebb_use unseen;

/* A wait must not pass for the kernel that a collective or a freed temporary still has coming. */
static inline bool is_a_launch(const ebb_use_desc *desc) {
    return !(desc->flags & (EBB_USE_QUERY | EBB_USE_MAY_BLOCK));
}

/* The device on whose stream the work goes, or -1 for a query or a capture, which queue none. */
static ebb_status find_home(const ebb_use_desc *desc, int *home) {
    const driver *drv = lib.drv;
    *home = -1;
    if (desc->flags & EBB_USE_QUERY)
        return EBB_OK;
    int current = -1;
    drv_status status = drv->current_device(&current);
    if (status)
        return driver_result(drv, status);
    for (int i = 0; current < 0 && i < lib.device_end; i++)
        current = lib.devices[i] ? i : -1;
    if (current < 0)
        return EBB_OK;
    drv_saved saved;
    bool capturing = false;
    if (!(status = drv_enter_in(drv, current, drv->current_context(), &saved))) {
        status = drv->stream_is_capturing(desc->stream, &capturing);
        drv->leave(&saved);
    }
    *home = capturing ? -1 : current;
    return driver_result(drv, status);
}

static ebb_status wake_discarded(device *dev, const hold *h) {
    for (size_t i = 0; i < h->count; i++) {
        page *pg = h->pages[i];
        ebb_status status = page_primary(pg) ? EBB_OK : room_for_use(dev, pg);
        if (status)
            return status;
    }
    return EBB_OK;
}

static ebb_status hold_on(device *dev, ebb_use *use, const ebb_use_desc *desc) {
    bool queues = use->home >= 0, home = dev->space.device == use->home;
    stream_key key = queues ? stream_key_on(dev, use->home, desc->stream) : (stream_key){0};
    visit v;
    ebb_status status = visit_begin(&v, dev);
    if (status)
        return status;
    mode_unsettle(dev);
    streams_forget_ended(&dev->space);
    hold *h = &use->holds[dev->space.device];
    h->stream = queues ? stream_find(&dev->space, key, true) : NULL;
    if (queues && !h->stream)
        return visit_end(&v, fail_malloc());
    if (queues && (status = driver_result(dev->space.drv, stream_find_context(&dev->space, h->stream))))
        return visit_end(&v, status);
    bool foreign = queues && stream_is_foreign(&dev->space, h->stream);
    if (UNLIKELY(foreign) && !use->closed) /* the stream need not be of the thread's card */
        use->devices |= cards_within_reach(&lib.cards, 1U << h->stream->card);
    h->handle = desc->stream;
    h->kernel = foreign ? 0 : desc->kernel; /* a verdict is about this card's link */
    h->name = use->name;
    h->once = desc->flags & EBB_USE_ONCE;
    h->is_open = !use->closed;
    h->may_block = home && desc->flags & EBB_USE_MAY_BLOCK;
    use_describe_op(use, h);
    h->cannot_wait = thread_blocks_pager();
    hold_claim(dev->pager, h, use->ranges, use->range_count);
    use->held |= 1U << dev->space.device;
    if (!(status = wake_discarded(dev, h)))
        status = hold_acquire(dev->pager, h, use->ranges, use->range_count);
    this_thread.open_uses += h->holds_all;
    if (!status && h->holds_all)
        status = sleep_wake_discarded(dev);
    message_if_stuck(dev);
    message_if_crawling(dev);
    return visit_end(&v, status);
}

static bool is_listed(const ebb_use *use, size_t count, const block *b, extent named) {
    for (size_t i = count; i-- > 0;)
        if (use->parts[i].block.serial == b->serial && use->parts[i].named.from == named.from &&
            use->parts[i].named.to == named.to)
            return true;
    return false;
}

static void tell_listener(const listener *heard, ebb_use *use, const ebb_use_desc *desc) {
    device *dev = lib.devices[use->home];
    space *sp = &dev->space;
    size_t count = 0;
    in_place on_host = {0};
    device_lock(dev);
    uint64_t stamp = ++sp->clock;
    for (const hold_range *range = use->ranges; range < use->ranges + use->range_count; range++) {
        block *b = !range->passive && range->address - sp->base < sp->bytes
                       ? heap_block_around(sp, range->address)
                       : NULL;
        extent named = b ? hold_range_in(range, b) : (extent){0};
        if (b && (b->counted_in != stamp || !is_listed(use, count, b, named)) &&
            array_make_room(&use->parts, count, &use->part_capacity, sizeof *use->parts)) {
            b->counted_in = stamp;
            use->parts[count++] = (block_part){block_ref_of(dev, b), named, range->launches};
            on_host.bytes += sp->host_pages ? counters_host_bytes(sp, named.from, named.to - named.from) : 0;
        }
    }
    on_host.link_ns = pager_measured_link_ns(dev->pager, on_host.bytes);
    device_unlock(dev);
    use->heard = true;
    ebb_use_desc told = *desc;
    told.flags &= EBB_USE_ONCE | EBB_USE_QUERY;
    told.flags |= use->closed ? EBB_USE_COMPLETE : EBB_USE_EVERYTHING;
    if (heard->use_began)
        heard->use_began(use->home, &told, use->parts, count, on_host);
}

/* Uses hold nothing once the process is exiting, so nothing may stay unmapped or unfilled. It fails only if
 * pages stay on the disk, or if a fill is stuck. */
static ebb_status map_all_for_good(void) {
    ebb_status status = EBB_OK;
    EACH_DEVICE(dev) {
        visit v;
        if (visit_begin(&v, dev))
            continue;
        ebb_status filled = pager_await_fills(dev->pager);
        ebb_status mapped = filled ? filled : pager_map_all_if_at_rest(dev->pager);
        status = filled || (dev->space.disk.copies && mapped) ? mapped : status;
        visit_end(&v, mapped);
    }
    return status;
}

/* Only a peer's kernels reach another card, but any card's copies do, and those in its graphs. */
static ALWAYS_INLINE void note_origin(const ebb_use_desc *desc) {
    if (UNLIKELY(lib.drv->current_context()))
        origin_note_context();
    if (desc->flags & EBB_USE_QUERY)
        return;
    bool may_copy = desc->flags & (EBB_USE_ONCE | EBB_USE_EVERYTHING);
    if (UNLIKELY(desc->stream != this_thread.noted_stream || this_thread.noted_after != lib.streams_released))
        origin_note_stream(desc->stream);
    else if (UNLIKELY((may_copy ? lib.cards.all : lib.cards.peers) & ~lib.cards.met))
        origin_note_card();
}

/* The thread's own device comes first. Once an open use holds one device it waits for no fetch on another,
 * where a second thread might be doing the same. */
static ebb_status hold_everywhere(ebb_use *use, const ebb_use_desc *desc) {
    device *home = started_device(use->home);
    ebb_status status = home ? hold_on(home, use, desc) : EBB_OK;
    for (uint32_t rest, seen = use->held; !status && (rest = use->devices & ~seen); seen |= rest & -rest) {
        device *dev = started_device(__builtin_ctz(rest));
        status = dev ? hold_on(dev, use, desc) : EBB_OK;
    }
    return status;
}

/* `use` is NULL unless it has been gathered already. */
static ebb_status begin_reported(const ebb_use_desc *desc, ebb_use *use, ebb_use **opened) {
    int home = -1;
    ebb_status status = lib.device_end && !lib.exiting ? find_home(desc, &home) : EBB_OK;
    bool too_late = lib.exiting && !lib.settings.check;
    if (too_late)
        status = map_all_for_good();
    if (status || !lib.device_end || too_late) {
        if (use)
            use_put_away(use);
        return status;
    }
    if (!use && !(use = use_gather(desc)))
        return fail_malloc();
    use->home = home;
    this_thread.launched |= home >= 0 && is_a_launch(desc);
    if (home >= 0)
        use_add_scope(use, desc);
    else /* a launch that is being captured reaches nothing yet */
        use->closed |= !(desc->flags & EBB_USE_EVERYTHING) && !use->left_out;
    use->outer_closed = this_thread.innermost_closed;
    if (use->closed && home >= 0 && !(desc->flags & EBB_USE_ONCE))
        this_thread.innermost_closed = use;
    if (home >= 0) /* even with no range: it may follow pointers, and the pager must know that it ran */
        use->devices |= 1U << home;
    if (!use->closed)
        use->devices = home < 0 ? lib.cards.all : cards_within_reach(&lib.cards, use->devices);
    if (UNLIKELY(lib.cards.peers) && home >= 0) /* it may touch what is pinned there, without naming it */
        note_origin(desc);
    bool at_home = started_device(home);
    if ((status = hold_everywhere(use, desc))) {
        use_end(use);
        return status;
    }
    const listener *heard = lib.listener;
    if (heard && at_home)
        tell_listener(heard, use, desc);
    *opened = use;
    return EBB_OK;
}

/* Whether a use can go unreported. If not, the caller may get it `gathered`, since its `collect` must not be
 * called again. */
static bool settled_devices_allow(const ebb_use_desc *desc, ebb_use **gathered) {
    if (desc->flags & EBB_USE_QUERY || lib.exiting)
        return true;
    ebb_use *use = use_gather(desc);
    if (!use)
        return false;
    hold h = {.kernel = desc->kernel,
              .layout = use->layout,
              .once = desc->flags & EBB_USE_ONCE,
              .is_open = !use->closed,
              .may_block = desc->flags & EBB_USE_MAY_BLOCK};
    bool allowed = !use->left_out;
    EACH_DEVICE(dev)
        if (allowed && (h.may_block || use->devices & 1U << dev->space.device)) {
            device_lock(dev);
            allowed = pager_allows(dev->pager, &h, use->ranges, use->range_count);
            device_unlock(dev);
        }
    if (allowed) {
        use_put_away(use);
        return true;
    }
    for (size_t i = 0; i < use->range_count; i++) /* a running pager judges them anew */
        use->ranges[i].passive = use->ranges[i].reach;
    *gathered = use;
    return false;
}

ebb_status use_begin(const ebb_use_desc *desc, ebb_use **use) {
    ebb_use *gathered = NULL;
    this_thread.launches += is_a_launch(desc);
    /* The count goes up before the flag is read, and the pager sets the flag before it reads the count. */
    if (LIKELY(!lib.reporting)) {
        lib.unseen_uses++;
        if (LIKELY(!lib.reporting) && (LIKELY(!lib.some_settled) || settled_devices_allow(desc, &gathered))) {
            if (lib.device_end)
                note_origin(desc);
            this_thread.unseen_uses++;
            this_thread.launched |= is_a_launch(desc);
            *use = &unseen;
            return EBB_OK;
        }
        lib.unseen_uses--;
        mode_unsettle_all();
    }
    *use = NULL;
    return begin_reported(desc, gathered, use);
}

static void release_on(device *dev, hold *h) {
    this_thread.open_uses -= h->holds_all;
    visit v;
    visit_regardless(&v, dev);
    hold_release(dev->pager, h, v.entered);
    if (UNLIKELY(pager_is_calm(dev->pager)) && v.entered)
        mode_settle(dev);
    bool paused = lib.ops_paused, changes = pager_wants_ops(dev->pager, h, paused) == paused;
    visit_end(&v, EBB_OK);
    if (UNLIKELY(changes))
        reporting_pause_ops(!paused);
}

/* Uses need not end in the reverse order of their beginnings. */
static void leave_closed(const ebb_use *use) {
    ebb_use **link = &this_thread.innermost_closed;
    while (*link && *link != use)
        link = &(*link)->outer_closed;
    if (*link)
        *link = use->outer_closed;
}

void use_end(ebb_use *use) {
    if (LIKELY(use == &unseen)) {
        this_thread.unseen_uses--;
        lib.unseen_uses--;
        return;
    }
    if (!use)
        return;
    leave_closed(use);
    const listener *heard = lib.listener;
    if (use->heard && heard && heard->use_ended)
        heard->use_ended(use->home, use->stream);
    EACH_DEVICE(dev)
        if (use->held & 1U << dev->space.device)
            release_on(dev, &use->holds[dev->space.device]);
    use_put_away(use);
}
