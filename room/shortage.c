#include "room/room.h"

#include "alloc/pages.h"
#include "alloc/quarantine.h"
#include "device/messages.h"
#include "device/meter.h"
#include "device/thread.h"
#include "modes/modes.h"

bool room_holds(const device *dev, size_t pages) {
    const space *sp = &dev->space;
    return pages <=
           (lib.no_paging ? space_capacity(sp) : budget_pages(sp, mode_allows_moves(dev) ? SWAP_FRAMES : 0));
}

static bool find_in_budgets(device *dev, size_t extra_pages) {
    space *sp = &dev->space;
    if (room_holds(dev, sp->used_pages + extra_pages))
        return true;
    budget_refresh(&dev->budget, sp, true);
    if (room_holds(dev, extra_pages))
        trim_freed(dev, WAIT_FOR_GOOD);
    if (room_holds(dev, extra_pages) && !room_holds(dev, sp->used_pages + extra_pages))
        quarantine_end(&dev->space);
    if (!room_holds(dev, sp->used_pages + extra_pages))
        trim_misfits(dev, NULL, WAIT_FOR_GOOD);
    if (!room_holds(dev, sp->used_pages + extra_pages))
        neighbours_await_room(dev, sp->used_pages + extra_pages, true);
    return room_holds(dev, sp->used_pages + extra_pages);
}

static bool outgrows_memory(const space *sp, size_t extra_pages) {
    return !lib.no_paging && sp->used_pages + extra_pages > budget_memory_pages(sp);
}

/* A job takes to the disk only once all else has failed, and from then on without those waits. */
bool room_find(device *dev, size_t extra_pages) {
    enum { FREED_PART = 8 }; /* of the pages in use: more than that is not worth writing */
    space *sp = &dev->space;
    bool is_beyond =
        sp->disk.count && outgrows_memory(sp, extra_pages) && extra_pages <= budget_memory_pages(sp);
    if (is_beyond && sp->freed_pages > sp->used_pages / FREED_PART)
        quarantine_end(sp);
    if (is_beyond && (!outgrows_memory(sp, extra_pages) || room_on_disk(dev, extra_pages)))
        return true;
    if (is_beyond) {
        trim_freed(dev, WAIT_FOR_GOOD);
        quarantine_end(sp);
    }
    bool found = find_in_budgets(dev, extra_pages);
    if (!outgrows_memory(sp, extra_pages))
        return found;
    return room_on_disk(dev, extra_pages) || (found && !sp->disk.count);
}

ebb_status room_for_buffer(size_t bytes) {
    /* jemalloc adds up to a quarter, and either end may pin a granule. */
    size_t most_bytes = min_of(bytes, SIZE_MAX / 2) / 4 * 5 + 2 * GRANULE_BYTES;
    ebb_status status = EBB_OK;
    EACH_DEVICE(dev) {
        device_lock(dev);
        bool crowds = budget_lacks_room_to_unpack(&dev->space, most_bytes);
        device_unlock(dev);
        visit v;
        if (crowds && !status && !(status = visit_begin(&v, dev)))
            status = visit_end(&v, pager_unpack_all(dev->pager));
    }
    return status;
}

typedef enum purpose {
    FOR_NEW_BLOCK, /* which can go elsewhere */
    FOR_REQUEST,
    FOR_USE /* which must not fail while either place has a frame, even inside no_paging */
} purpose;

/* What one call has tried so far. */
typedef struct search {
    size_t missing, announced; /* pages without a frame; how many of them the pager knows of */
    purpose purpose;
    bool may_evict, reclaimed, unpacked, trimmed_hosts;
    patience patience;
} search;

static bool host_can_serve(const device *dev) {
    return !lib.no_paging && budget_pages(&dev->space, SWAP_FRAMES) > space_capacity(&dev->space);
}

void room_shed_quarantine(device *dev) {
    space *sp = &dev->space;
    if (mode_sees_uses(sp))
        return;
    /* On a card that is full, PyTorch's allocator would give it up too. */
    bool may_use_freed =
        lib.overreads && lib.foreign_kernels && dev->budget.device_bytes < sp->info.total_bytes;
    if (!may_use_freed || !mode_allows_moves(dev) || !host_can_serve(dev))
        quarantine_end(sp);
    LIST_EACH(heap, h, &sp->heaps, all)
        quarantine_release_pages(sp, h, false);
}

static void announce(pager *p, search *s, size_t frames) {
    pager_want_frames(p, s->announced, frames);
    s->announced = frames;
}

static supply supply_from_host(device *dev, page *pg, search *s, ebb_status *status) {
    pager *p = dev->pager;
    announce(p, s, 0);
    supply result = page_supply_host(&dev->space, pg, status);
    if (result != SUPPLY_SHORT)
        return result;
    if (pager_drop_clean_copy(p))
        return SUPPLY_DONE;
    if (pager_expects_host_frame(p) || pager_demote(p) || (dev->space.idle_count && !dev->space.captures))
        return s->patience.waited_ns > 3 * PATIENCE_NS ? SUPPLY_SHORT : SUPPLY_WAIT;
    if (stores_in_use(&dev->space) && !s->unpacked) {
        s->unpacked = true;
        return (*status = pager_unpack_all(p)) ? SUPPLY_FAILED : SUPPLY_DONE;
    }
    if (s->trimmed_hosts)
        return SUPPLY_SHORT;
    s->trimmed_hosts = true;
    quarantine_end(&dev->space);
    trim_freed(dev, WAIT_FOR_GOOD);
    trim_all_hosts(dev);
    return SUPPLY_DONE;
}

/* SUPPLY_DONE means here that something changed, and that it is worth looking at the page again. */
static supply supply_in_shortage(device *dev, page *pg, search *s, ebb_status *status) {
    pager *p = dev->pager;
    if (mode_unsettle(dev))
        return SUPPLY_DONE;
    if (!s->reclaimed && !mode_moves(&dev->space)) { /* a job that fits must not page */
        s->reclaimed = true;
        budget_refresh(&dev->budget, &dev->space, !dev->short_before);
        waiting how = host_can_serve(dev) ? WAIT_A_WHILE : WAIT_FOR_GOOD;
        trim_freed(dev, how);
        room_shed_quarantine(dev);
        trim_misfits(dev, pg, how);
        neighbours_await_room(dev, dev->space.used_pages, false);
        return SUPPLY_DONE;
    }
    if (!dev->space.arena || (s->purpose != FOR_USE && !room_holds(dev, dev->space.used_pages)))
        return SUPPLY_SHORT;
    dev->short_before = true;
    message_paging_begins(dev);
    if (dev->space.mode == MODE_FITS && (mode_start_paging(dev) || pg->busy || page_primary(pg) || !pg->live))
        return SUPPLY_DONE;
    if (!s->may_evict || patience_spent(p, &s->patience) || !pager_can_supply(p)) {
        message_if_stuck(dev);
        return supply_from_host(dev, pg, s, status);
    }
    announce(p, s, s->missing);
    return SUPPLY_WAIT;
}

static ebb_status await_old_work(pager *p, const page *pg, search *s, supply why) {
    /* A launch on freed memory harms nobody while a device frame under it is idle with that stream. */
    bool with_own_stream =
        pg->mapped && pg->mapped->tier == TIER_DEVICE && pg->mapped->idle_on == pg->heap->stream;
    if (s->purpose == FOR_USE && pg->quarantined && with_own_stream && patience_spent(p, &s->patience))
        return EBB_ERROR_OUT_OF_MEMORY;
    if (s->purpose == FOR_NEW_BLOCK && (why == SUPPLY_CAPTURED || patience_spent(p, &s->patience)))
        return fail(EBB_ERROR_INVALID_STATE,
                    "the addresses are still in use by work that cannot be waited for");
    return (why == SUPPLY_CAPTURED ? pager_wait_unless_stuck : pager_wait)(p, &s->patience);
}

static ebb_status provide(device *dev, page *pg, search *s) {
    ebb_status status = EBB_OK;
    while (!status && pg->live && !page_primary(pg)) {
        supply result = pg->busy ? SUPPLY_WAIT : page_supply_device(&dev->space, pg, &status);
        if (result == SUPPLY_WAIT && !pg->busy && host_can_serve(dev) &&
            patience_spent(dev->pager, &s->patience))
            result = SUPPLY_SHORT; /* the work on the idle frames may be waiting for this thread */
        if (result == SUPPLY_SHORT && !pg->busy && !page_primary(pg) && pg->live)
            result = supply_in_shortage(dev, pg, s, &status);
        else if (result == SUPPLY_SHORT)
            continue;
        if (result == SUPPLY_SHORT)
            return EBB_ERROR_OUT_OF_MEMORY;
        if (result == SUPPLY_WAIT)
            status = pager_wait_for_move(dev->pager, &s->patience);
        else if (result == SUPPLY_IN_USE || result == SUPPLY_CAPTURED)
            status = await_old_work(dev->pager, pg, s, result);
    }
    counters_place_page(&dev->counters, &dev->space, pg);
    return status;
}

static ebb_status provide_pages(device *dev, page *first, page *last, purpose why) {
    /* Evicting everything for a block that cannot fit anyway would only cost time. */
    search s = {.purpose = why,
                .may_evict = ((size_t)(last - first) < dev->space.frame_limit || dev->space.disk.count) &&
                             !thread_blocks_pager(),
                .patience.helps = true};
    for (page *pg = first; pg <= last; pg++)
        s.missing += !page_primary(pg);
    /* Any launch up to now may have been on freed memory, and no older fence covers it. */
    if (!mode_moves(&dev->space) && !dev->space.captures)
        tracker_add(&dev->space, &first->heap->unreported, first->heap->stream, ++dev->space.clock);
    /* Unpacking counts on the frames that the budgets keep for swapping. */
    ebb_status status = budget_lacks_room_to_unpack(&dev->space, 0) ? pager_unpack_all(dev->pager) : EBB_OK;
    for (page *pg = first; pg <= last && !status; pg++) {
        bool missing = !page_primary(pg);
        patience_renew(&s.patience);
        status = provide(dev, pg, &s);
        s.missing -= missing && s.missing;
        announce(dev->pager, &s, min_of(s.announced, s.missing));
    }
    announce(dev->pager, &s, 0);
    return status;
}

enum { MOST_OPERANDS_KEPT = 8 };

/* A result that does not fit beside its op's operands must not push them out, since the launch would only
 * fetch them again. Those that exceed the budget by themselves may be read sparsely. Returns the number of
 * claims. */
static size_t keep_operands(space *sp, const block *result, claim kept[MOST_OPERANDS_KEPT]) {
    const thread_state *t = &this_thread;
    if (!t->scope_depth || !t->exact || t->overflowed || t->part_count - t->scope_from > MOST_OPERANDS_KEPT ||
        sp->disk.count)
        return 0;
    const block_part *first = t->parts + t->scope_from, *end = t->parts + t->part_count;
    size_t bytes = 0, count = 0, budget_bytes = sp->frame_limit * sp->page_bytes;
    for (const block_part *part = first; part < end; part++)
        bytes += part->block.device == sp->device ? part->named.to - part->named.from : 0;
    if (bytes >= budget_bytes || bytes + result->bytes <= budget_bytes)
        return 0;
    for (const block_part *part = first; part < end; part++)
        if (part->block.device == sp->device)
            claim_begin(sp, &kept[count++], page_at(sp, part->named.from), page_at(sp, part->named.to - 1));
    return count;
}

ebb_status room_for_block(device *dev, const block *b) {
    uint64_t began_ns = meter_begin();
    claim kept[MOST_OPERANDS_KEPT];
    size_t claims = keep_operands(&dev->space, b, kept);
    ebb_status status =
        provide_pages(dev, first_page(&dev->space, b), last_page(&dev->space, b), FOR_NEW_BLOCK);
    while (claims)
        claim_end(&kept[--claims]);
    if (!status)
        status = pager_await_disk(dev->pager);
    meter_end(began_ns);
    return status;
}

ebb_status room_for_request(device *dev, page *first, page *last, size_t bytes) {
    ebb_status status = provide_pages(dev, first, last, FOR_REQUEST);
    return status == EBB_ERROR_OUT_OF_MEMORY ? message_out_of_memory(dev, bytes) : status;
}

/* A block that is still waiting for its frames answers for them itself. */
static bool is_needed(const space *sp, const page *pg) {
    const block *b = pg->live ? page_first_block(pg) : NULL;
    while (b && b->status != BLOCK_LIVE)
        b = page_next_block(sp, pg, b);
    return b || pg->retained;
}

ebb_status room_for_use(device *dev, page *pg) {
    claim c;
    claim_begin(&dev->space, &c, pg, pg);
    ebb_status status = provide_pages(dev, pg, pg, FOR_USE);
    claim_end(&c);
    if (status != EBB_ERROR_OUT_OF_MEMORY)
        return status;
    /* Freed memory is given up once both places are full, and the word that names it may be a false pointer.
     */
    return is_needed(&dev->space, pg) ? message_out_of_memory(dev, dev->space.page_bytes) : EBB_OK;
}
