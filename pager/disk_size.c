/* The file grows before an allocation counts on it, so that a full disk refuses that allocation and no later
 * move. */
#include <string.h>

#include "alloc/copies.h"
#include "base/error.h"
#include "pager/disk.h"
#include "policy/disk.h"

enum { SLOTS_AHEAD = 16 }; /* so that few allocations wait for the file system */
#define SLOTS_KEPT_NS (10 * SECOND)

/* Those that stand in for buffers still to come and for free host frames, and those to swap with. */
static size_t working_slots(const pager *p) {
    size_t coming = excess(disk_buffers_wanted(p->sp), p->disk.buffer_count);
    return coming + (coming > 0) + disk_free_frames_wanted(p->sp);
}

static size_t slots_for(const pager *p, size_t pages) {
    return excess(pages, budget_memory_pages(p->sp)) + working_slots(p);
}

/* Clean copies take slots too, and to drop one may mean to write it again. */
static size_t slots_wanted(const pager *p) {
    const space *sp = p->sp;
    return disk_is_needed(p)
               ? max_of(slots_for(p, sp->used_pages + sp->disk.overdrawn), sp->disk.copies + DISK_BUFFERS)
               : sp->disk.copies;
}

static void count_slots(pager *p) {
    space *sp = p->sp;
    ebb_gauge *bytes = &p->totals.disk_bytes;
    size_t file_bytes = sp->disk.count * disk_slot_bytes(sp);
    sp->disk.pages = excess(sp->disk.count, working_slots(p));
    gauge_remove(bytes, excess(bytes->current, file_bytes));
    gauge_add(bytes, excess(file_bytes, bytes->current));
}

/* It runs without the lock. On success `count` is from `least` to what it was. */
static ebb_status grow_file(pager *p, size_t least, size_t *count) {
    page_file *file = &p->disk.file;
    size_t slot_bytes = disk_slot_bytes(p->sp);
    *count = min_of(*count, p->disk.setup.budget_bytes / slot_bytes);
    if (*count < least)
        return fail(EBB_ERROR_OUT_OF_MEMORY, "it would need %s, and --disk-budget allows it %s",
                    format_size(least * slot_bytes).text, format_size(p->disk.setup.budget_bytes).text);
    if (p->sp->drv->time_only) /* it has no contents to keep */
        return EBB_OK;
    if (!file->is_open) {
        ebb_status status = place_find(p->disk.setup.directory, &file->place);
        if (status || (status = file_open(file)))
            return status;
    }
    uint64_t most_bytes = max_of(file_most_bytes(file, disk_is_automatic(p)), file->bytes);
    *count = min_of(*count, most_bytes / slot_bytes);
    if (*count < least)
        return fail(EBB_ERROR_OUT_OF_MEMORY, "it would need %s, and %s at %.200s has %s for it%s",
                    format_size(least * slot_bytes).text, file->place.file_system, file->place.directory,
                    format_size(most_bytes).text,
                    disk_is_automatic(p)
                        ? ", since without --disk-budget all jobs together take half of the free space"
                        : "");
    int error = file_resize(file, *count * slot_bytes);
    return error
               ? fail(EBB_ERROR_OUT_OF_MEMORY, "%s at %.200s did not give it %s: %s", file->place.file_system,
                      file->place.directory, format_size(*count * slot_bytes).text, strerror(error))
               : EBB_OK;
}

static ebb_status add_slots(pager *p, size_t least, size_t count) {
    space_unlock(p->sp);
    ebb_status status = grow_file(p, least, &count);
    space_lock(p->sp);
    return status || slots_set_count(&p->sp->disk, count) ? status : fail_malloc();
}

/* If the file system refuses, the space is only given back later. */
static void remove_slots(pager *p, size_t count) {
    slots_set_count(&p->sp->disk, count);
    count_slots(p);
    space_unlock(p->sp);
    if (p->disk.file.is_open)
        file_resize(&p->disk.file, count * disk_slot_bytes(p->sp));
    space_lock(p->sp);
}

ebb_status disk_grow(pager *p, size_t pages) {
    ASSERT(!p->disk.changing);
    space *sp = p->sp;
    size_t before = sp->disk.count, least = max_of(slots_for(p, pages), before);
    p->disk.changing = true;
    ebb_status status = add_slots(p, least, least + SLOTS_AHEAD);
    if (!status && !p->disk.buffer_count && (status = disk_add_buffer(p)))
        remove_slots(p, before);
    count_slots(p);
    p->disk.changing = false;
    p->disk.needed_all_ns = sp->drv->now_ns();
    return status;
}

void disk_shrink(pager *p) {
    slots *all = &p->sp->disk;
    size_t wanted = slots_wanted(p), count = max_of(wanted ? wanted + SLOTS_AHEAD : 0, slots_end(all));
    p->disk.needed_all_ns = p->sp->drv->now_ns();
    if (p->disk.changing || count >= all->count)
        return;
    p->disk.changing = true;
    remove_slots(p, count);
    p->disk.changing = false;
}

void disk_drop_clean_copies(pager *p) {
    LIST_EACH(frame, f, &p->sp->clean[TIER_DISK], queue)
        if (!f->owner->busy)
            page_drop_clean_copy(p->sp, f);
}

/* Further buffers wait for the frames that the first one's demotions free. */
static bool lacks_buffer(const pager *p) {
    return disk_is_needed(p) && p->disk.buffer_count < disk_buffers_wanted(p->sp) &&
           disk_free_frames(p->sp) >= SWAP_FRAMES && !p->host.pinning;
}

bool disk_follow_needs(pager *p) {
    space *sp = p->sp;
    if (!sp->disk.count || p->disk.changing)
        return false;
    if (!disk_is_needed(p) && disk_is_over(&p->policy))
        disk_drop_clean_copies(p);
    uint64_t now_ns = sp->drv->now_ns();
    size_t wanted = slots_wanted(p);
    if (wanted + SLOTS_AHEAD >= sp->disk.count && wanted)
        p->disk.needed_all_ns = now_ns;
    if (excess(now_ns, p->disk.needed_all_ns) > SLOTS_KEPT_NS) {
        disk_shrink(p);
        return true;
    }
    bool lacks_slots =
        wanted > sp->disk.count && (sp->disk.count + 1) * disk_slot_bytes(sp) <= p->disk.setup.budget_bytes;
    if (now_ns < p->disk.retry_ns || !(lacks_slots || lacks_buffer(p)))
        return false;
    p->disk.changing = true;
    ebb_status status =
        lacks_buffer(p) ? disk_add_buffer(p) : add_slots(p, sp->disk.count + 1, wanted + SLOTS_AHEAD);
    count_slots(p);
    p->disk.changing = false;
    p->disk.retry_ns = status ? now_ns + DISK_RETRY_NS : 0;
    return true;
}
