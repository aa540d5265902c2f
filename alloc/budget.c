#include "alloc/budget.h"

#include "alloc/host_limits.h"
#include "alloc/store.h"

#define REFRESH_NS (250 * MILLISECOND)
/* A stated budget is trusted further. */
#define AUTO_RESERVE_BYTES (512 * MIB)
#define STATED_RESERVE_BYTES (64 * MIB)
/* Simulated host frames take no real memory, and a simulated run should not depend on the machine. */
#define SIMULATED_HOST_BYTES (128 * GIB)

size_t budget_host_bytes(const budget *bg, const driver *drv, size_t pinned_bytes) {
    if (drv->simulated)
        return bg->host_bytes == BUDGET_AUTO ? SIMULATED_HOST_BYTES / bg->ranks : bg->host_bytes;
    return min_of(bg->host_bytes, host_limits_budget(host_limits_read(""), pinned_bytes, bg->ranks));
}

static size_t frames_pinned_for_others(const space *sp, size_t more_bytes) {
    size_t own_bytes = sp->arena ? host_arena_frame_bytes(sp->arena) : 0;
    size_t taken_bytes = excess(sp->host_budget->pinned_bytes, own_bytes) + more_bytes;
    return round_up(taken_bytes, sp->page_bytes) >> sp->page_shift;
}

size_t budget_host_frames(const space *sp) {
    return excess(sp->arena ? sp->host_budget->limit_bytes >> sp->page_shift : 0,
                  frames_pinned_for_others(sp, 0));
}

size_t budget_memory_pages(const space *sp) {
    return space_capacity(sp) + excess(budget_host_frames(sp), SWAP_FRAMES);
}

bool budget_holds_raw(const space *sp, size_t more_host_bytes) {
    return sp->used_pages <= budget_pages(sp, SWAP_FRAMES + frames_pinned_for_others(sp, more_host_bytes));
}

bool budget_lacks_room_to_unpack(const space *sp, size_t more_host_bytes) {
    return (stores_in_use(sp) || sp->disk.copies) && !budget_holds_raw(sp, more_host_bytes);
}

uint64_t budget_reserve_bytes(const budget *bg, const space *sp) {
    return bg->device_bytes == BUDGET_AUTO ? min_of(AUTO_RESERVE_BYTES, sp->info.total_bytes / 16)
                                           : STATED_RESERVE_BYTES;
}

/* The driver of an integrated GPU does not count the host's cache of files as free, although it can take
 * that. */
static size_t with_reclaimable(const space *sp, size_t free_bytes) {
    return sp->info.integrated && !sp->drv->simulated
               ? max_of(free_bytes, host_limits_read("").available_bytes)
               : free_bytes;
}

/* There a page takes the same memory in either place. So the host gets only what the device may not take. */
static size_t host_bytes_beside(const space *sp, size_t free_bytes, size_t device_limit_bytes) {
    size_t left_bytes = excess(free_bytes, excess(device_limit_bytes, space_frame_bytes(sp)));
    return host_limits_budget((host_limits){sp->info.total_bytes, left_bytes}, sp->host_budget->pinned_bytes,
                              1);
}

/* With all places full, no page could be unpacked or come back from the disk. So the host's limit stays where
 * raw pages would have kept it, and with a file both limits fall only as fast as that grows. */
static void keep_room_to_swap(space *sp, size_t device_before_bytes, size_t host_before_bytes) {
    host_budget *host = sp->host_budget;
    for (size_t bytes; (bytes = host->limit_bytes) < host_before_bytes && !budget_holds_raw(sp, 0);)
        host->limit_bytes = min_of(host_before_bytes, bytes + sp->page_bytes);
    while (sp->disk.copies && sp->limit_bytes < device_before_bytes && !budget_holds_raw(sp, 0))
        space_set_limit(sp, min_of(device_before_bytes, sp->limit_bytes + sp->page_bytes));
}

bool budget_refresh(budget *bg, space *sp, bool force) {
    uint64_t now_ns = sp->drv->now_ns();
    if (!force && excess(now_ns, bg->checked_ns) < REFRESH_NS)
        return false;
    bg->checked_ns = now_ns;
    budget asked = *bg;
    size_t frame_bytes = space_frame_bytes(sp);
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    uint64_t pins_ended = sp->pins_ended;
    space_unlock(sp);
    drv_status status = sp->drv->memory_info(&free_bytes, &total_bytes);
    free_bytes = with_reclaimable(sp, free_bytes);
    size_t host_bytes = budget_host_bytes(&asked, sp->drv, sp->host_budget->pinned_bytes);
    space_lock(sp);

    size_t device_before_bytes = sp->limit_bytes, host_before_bytes = sp->host_budget->limit_bytes;
    uint64_t reserve_bytes = budget_reserve_bytes(bg, sp);
    uint64_t room_bytes =
        status ? sp->info.total_bytes : max_of(frame_bytes, space_frame_bytes(sp)) + free_bytes;
    size_t limit_bytes = min_of(bg->device_bytes, excess(room_bytes, reserve_bytes));
    /* A frame that was being pinned meanwhile may count as both free and pinned. */
    if (sp->info.integrated)
        host_bytes =
            min_of(host_bytes, sp->pins_begun == pins_ended ? host_bytes_beside(sp, free_bytes, limit_bytes)
                                                            : host_before_bytes);
    sp->host_budget->limit_bytes = host_bytes;
    limit_bytes = min_of(limit_bytes, bg->share_bytes);
    size_t held_bytes = min_of(min_of(sp->limit_bytes, bg->device_bytes), space_frame_bytes(sp));
    space_set_limit(sp, now_ns < bg->ceiling_until_ns ? min_of(limit_bytes, bg->ceiling_bytes) : limit_bytes);
    size_t allowed_pages = budget_memory_pages(sp);
    /* Frames that only packing could spare would not come back from a card that others have filled. */
    while (sp->limit_bytes < held_bytes && budget_lacks_room_to_unpack(sp, 0))
        space_set_limit(sp, min_of(held_bytes, sp->limit_bytes + sp->page_bytes));
    if (sp->disk.copies || stores_in_use(sp))
        keep_room_to_swap(sp, device_before_bytes, host_before_bytes);
    sp->disk.overdrawn = excess(budget_memory_pages(sp), allowed_pages);
    return true;
}
