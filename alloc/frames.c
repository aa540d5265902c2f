#include "alloc/frames.h"

#include <stdlib.h>

#include "base/error.h"

enum { UNDO_TRIES = 3 };

/* Nothing else records the address as mapped, so the unmap is tried several times. */
static drv_status grant_or_unmap(const space *sp, drv_address address, const frame *f, uint32_t mask) {
    drv_status status = sp->drv->set_access(address, f->bytes, mask, false);
    for (int i = 0; status && i < UNDO_TRIES && sp->drv->unmap(address, f->bytes); i++)
        continue;
    return status;
}

static drv_status map_with_access(const space *sp, drv_address address, const frame *f, uint32_t mask) {
    drv_status status = sp->drv->map(address, f->bytes, f->handle);
    return status ? status : grant_or_unmap(sp, address, f, mask);
}

ebb_status page_map(space *sp, page *pg, frame *to) {
    ASSERT(pg->busy);
    drv_address address = page_address(sp, pg);
    drv_status status = DRV_OK;
    if (UNLIKELY(to && to->tier == TIER_HOST)) /* no checksum would show a change there */
        page_drop_clean_copy_in(sp, pg, TIER_DISK);
    if (pg->mapped && pg->mapped != to) {
        size_t bytes = pg->mapped->bytes;
        space_unlock(sp);
        status = sp->drv->unmap(address, bytes);
        space_lock(sp);
        if (!status) {
            list_remove(&pg->alias);
            pg->mapped = NULL;
        }
    }
    if (!status && to && !pg->mapped) {
        uint32_t mask = sp->access_mask;
        space_unlock(sp);
        status = map_with_access(sp, address, to, mask);
        space_lock(sp);
        while (!status && sp->access_mask & ~mask) { /* frames_widen_access could not see this page */
            mask = sp->access_mask;
            space_unlock(sp);
            status = grant_or_unmap(sp, address, to, mask);
            space_lock(sp);
        }
        if (!status) {
            list_append(&to->aliases, &pg->alias);
            pg->mapped = to;
        }
    }
    return driver_result(sp->drv, status);
}

ebb_status page_remap(space *sp, page *pg, frame *to) {
    page_make_busy(pg);
    ebb_status status = page_map(sp, pg, to);
    page_rest(sp, pg);
    return status;
}

static frame *new_frame(const space *sp, tier where, size_t bytes) {
    frame *f = calloc(1, sizeof *f);
    if (f) {
        f->tier = (uint8_t)where;
        f->is_short = bytes < sp->page_bytes;
        f->bytes = bytes;
        list_init(&f->aliases);
    }
    return f;
}

static void count_device_frame(space *sp, const frame *f, int change) {
    *(f->is_short ? &sp->short_count : &sp->frame_count) += (size_t)change;
    sp->short_bytes += f->is_short ? (size_t)change * f->bytes : 0;
    space_set_limit(sp, sp->limit_bytes);
}

ebb_status frame_create_on_device(space *sp, page *owner, size_t bytes, frame **created) {
    if (!frame_fits(sp, bytes))
        return EBB_ERROR_OUT_OF_MEMORY;
    frame *f = new_frame(sp, TIER_DEVICE, bytes);
    if (!f)
        return fail_malloc();
    count_device_frame(sp, f, 1);
    space_unlock(sp);
    drv_status status = sp->drv->create(DRV_DEVICE, bytes, &f->handle);
    space_lock(sp);
    if (status) {
        count_device_frame(sp, f, -1);
        free(f);
        if (status == DRV_OUT_OF_MEMORY) /* someone else has the card; the next look at it may lift this */
            space_set_limit(sp, min_of(sp->limit_bytes, space_frame_bytes(sp)));
        return driver_result(sp->drv, status);
    }
    frame_take(sp, f, owner);
    list_append(&sp->frames[TIER_DEVICE], &f->all);
    gauge_add(&sp->device_frame_bytes, bytes);
    gauge_add(&sp->device_frame_count, 1);
    *created = f;
    return EBB_OK;
}

ebb_status frame_add_spare(space *sp) {
    if (!sp->arena)
        return EBB_ERROR_OUT_OF_MEMORY;
    frame *f = new_frame(sp, TIER_HOST, sp->page_bytes);
    if (!f)
        return fail_malloc();
    sp->pins_begun++;
    space_unlock(sp);
    ebb_status status = host_arena_take_frame(sp->arena, &f->address, &f->handle);
    space_lock(sp);
    sp->pins_ended++;
    if (status) {
        free(f);
        return status;
    }
    list_append(&sp->frames[TIER_HOST], &f->all);
    frame_spare(sp, f);
    return EBB_OK;
}

static frame *newest_spare(const space *sp) {
    return LIST_ITEM(sp->spare_host.previous, frame, queue);
}

frame *frame_take_spare(space *sp, page *owner) {
    if (!sp->spare_host_count)
        return NULL;
    frame *f = newest_spare(sp);
    frame_take(sp, f, owner);
    f->work = (tracker){0};
    sp->least_spares = min_of(sp->least_spares, sp->spare_host_count);
    return f;
}

void frames_unpin_spares(space *sp, size_t keep) {
    while (sp->spare_host_count > keep && !newest_spare(sp)->readers) {
        frame *f = newest_spare(sp);
        frame_set_state(sp, f, FRAME_UNLISTED, NULL, NULL);
        list_remove(&f->all);
        space_unlock(sp);
        host_arena_give_frame(f->address);
        free(f);
        space_lock(sp);
    }
    space_unlock(sp);
    host_arena_purge(sp->arena);
    space_lock(sp);
}

ebb_status frame_make_addressable(space *sp, frame *f) {
    if (f->address)
        return EBB_OK;
    drv_address address = 0;
    space_unlock(sp);
    drv_status status = sp->drv->reserve(f->bytes, sp->info.granularity_bytes, &address);
    if (!status && (status = map_with_access(sp, address, f, 1U << sp->device)))
        sp->drv->unreserve(address, f->bytes);
    space_lock(sp);
    if (!status)
        f->address = address;
    return driver_result(sp->drv, status);
}

frame *frame_find_quiet(space *sp) {
    EACH_STREAM_WITH_IDLE(st, sp) {
        frame *oldest = LIST_ITEM(st->idle.next, frame, queue);
        if (tracker_done(sp, &oldest->work))
            return oldest;
    }
    return NULL;
}

static bool unmap_alias(space *sp, page *pg) {
    ebb_status status = page_remap(sp, pg, NULL);
    if (status)
        space_note_failure(sp);
    return !status;
}

/* A frame's tracker covers the work on all of its aliases, since each owner inherits that of the last. */
static bool strip_aliases(space *sp, frame *f) {
    while (!list_empty(&f->aliases)) {
        page *pg = LIST_ITEM(f->aliases.next, page, alias);
        if (pg->busy || !unmap_alias(sp, pg))
            return false;
    }
    return true;
}

static drv_status release_device_frame(const space *sp, frame *f) {
    if (f->address) {
        drv_status status = sp->drv->unmap(f->address, f->bytes);
        if (status)
            return status;
        if (sp->drv->unreserve(f->address, f->bytes))
            sp->drv->unreserve(f->address, f->bytes);
        f->address = 0;
    }
    return sp->drv->release(f->handle);
}

/* For the wait until another thread's mapping call is over. */
static void let_others_run(space *sp) {
    space_unlock(sp);
    sched_yield();
    space_lock(sp);
}

bool frame_release(space *sp, frame *f) {
    if (f->readers)
        return false;
    stream *st = f->idle_on;
    frame_take(sp, f, NULL);
    unsigned *releasing = f->is_short ? &sp->releasing_short : &sp->releasing;
    ++*releasing;
    while (sp->mapping_ahead) /* it may be giving this frame an alias, or taking one away */
        let_others_run(sp);
    bool released = strip_aliases(sp, f);
    if (released) {
        space_unlock(sp);
        released = !release_device_frame(sp, f);
        space_lock(sp);
        if (!released)
            space_note_failure(sp);
    }
    --*releasing;
    if (!released) {
        frame_idle(sp, f, st);
        return false;
    }
    frame_set_state(sp, f, FRAME_UNLISTED, NULL, NULL);
    list_remove(&f->all);
    count_device_frame(sp, f, -1);
    gauge_remove(&sp->device_frame_bytes, f->bytes);
    gauge_remove(&sp->device_frame_count, 1);
    free(f);
    return true;
}

bool frames_release_idle(space *sp) {
    frame *f = frame_find_quiet(sp);
    return f && frame_release(sp, f);
}

bool frames_release_misfit(space *sp) {
    LIST_EACH(frame, f, &sp->idle_short, queue)
        if (tracker_done(sp, &f->work))
            return frame_release(sp, f);
    return false;
}

static frame *quiet_idle_host(space *sp) {
    uint64_t waiting = 0; /* streams on which an earlier frame is not done, and so no later one is */
    LIST_EACH(frame, f, &sp->idle_host, queue) {
        if (!(f->idle_on->bit & waiting) && tracker_done(sp, &f->work))
            return f;
        waiting |= f->idle_on->bit;
    }
    return NULL;
}

bool frames_reclaim_idle_host(space *sp) {
    frame *f = quiet_idle_host(sp);
    if (!f)
        return false;
    stream *st = f->idle_on;
    frame_take(sp, f, NULL);
    bool stripped = strip_aliases(sp, f);
    if (stripped)
        frame_spare(sp, f);
    else
        frame_idle(sp, f, st);
    return stripped;
}

bool frames_unmap_stale_alias(space *sp) {
    LIST_EACH(frame, f, &sp->frames[TIER_DEVICE], all)
        if (f->owner || f->state == FRAME_STORE)
            LIST_EACH(page, pg, &f->aliases, alias)
                if (!pg->live && !pg->busy && tracker_done(sp, &pg->work)) {
                    list_remove(&f->all); /* so that the next search does not start over */
                    list_append(sp->frames[TIER_DEVICE].next, &f->all);
                    return unmap_alias(sp, pg);
                }
    return false;
}

static size_t list_mapped(const space *sp, drv_address *addresses) {
    size_t count = 0;
    EACH_FRAME(f, sp)
    LIST_EACH(page, pg, &f->aliases, alias) {
        if (addresses)
            addresses[count] = page_address(sp, pg);
        count++;
    }
    return count;
}

ebb_status frames_widen_access(space *sp) {
    size_t count = list_mapped(sp, NULL);
    drv_address *addresses = calloc(count + 1, sizeof *addresses);
    if (!addresses)
        return fail_malloc();
    list_mapped(sp, addresses);
    drv_status status = DRV_OK;
    uint32_t mask = sp->access_mask;
    for (size_t i = 0; i < count && !status; i++) {
        page *pg = page_at(sp, addresses[i]);
        while (pg->busy && pg->mapped) /* whoever maps it again gives the access */
            let_others_run(sp);
        if (!pg->mapped)
            continue;
        page_make_busy(pg);
        size_t bytes = pg->mapped->bytes;
        space_unlock(sp);
        status = sp->drv->set_access(addresses[i], bytes, mask, false);
        space_lock(sp);
        page_rest(sp, pg);
    }
    free(addresses);
    return driver_result(sp->drv, status);
}

void frames_destroy(space *sp) {
    EACH_FRAME(f, sp) {
        LIST_EACH(page, pg, &f->aliases, alias)
            sp->drv->unmap(page_address(sp, pg), f->bytes);
        if (f->tier == TIER_DEVICE)
            release_device_frame(sp, f);
        free(f);
    }
}
