/* The staging buffers, which count against the host budget. */
#include "alloc/frames.h"
#include "base/error.h"
#include "pager/disk.h"

disk_buffer *disk_find_buffer(const pager *p) {
    for (const disk_buffer *b = p->disk.buffers; b < p->disk.buffers + p->disk.buffer_count; b++)
        if (!b->taken && b->address)
            return (disk_buffer *)b;
    return NULL;
}

static drv_status register_buffer(const driver *drv, const disk_buffer *b, drv_address *address) {
    return drv->register_host(b->staging.memory, b->staging.bytes, address);
}

static ebb_status create(pager *p, disk_buffer *b) {
    const space *sp = p->sp;
    *b = (disk_buffer){0};
    ebb_status status = staging_init(&b->staging, &p->disk.queue, disk_slot_bytes(sp));
    if (!status && (status = driver_result(sp->drv, register_buffer(sp->drv, b, &b->address))))
        staging_destroy(&b->staging);
    return status;
}

/* Frames that hold nothing, or only a clean copy, make way. A budget of `auto` may have just fallen, and
 * leaves the machine far more than the one buffer that is needed to get back within it. */
static bool charge(pager *p, size_t bytes) {
    space *sp = p->sp;
    if (pinned_charge(sp->host_budget, bytes))
        return true;
    while (frames_reclaim_idle_host(sp) || (sp->spare_host_count < SWAP_FRAMES && pager_drop_clean_copy(p)))
        continue;
    frames_unpin_spares(sp, 0);
    p->host.full = false;
    if (pinned_charge(sp->host_budget, bytes))
        return true;
    bool overdraws = !p->disk.buffer_count && p->budget->host_bytes == BUDGET_AUTO;
    sp->host_budget->pinned_bytes += overdraws ? bytes : 0;
    return overdraws;
}

ebb_status disk_add_buffer(pager *p) {
    space *sp = p->sp;
    size_t bytes = disk_slot_bytes(sp);
    if (!charge(p, bytes))
        return fail(EBB_ERROR_OUT_OF_MEMORY, "the host budget has no room for a buffer of %s",
                    format_size(bytes).text);
    space_unlock(sp);
    ebb_status status = create(p, &p->disk.buffers[p->disk.buffer_count]);
    space_lock(sp);
    if (status)
        sp->host_budget->pinned_bytes -= bytes;
    pinned_note_peak(sp->host_budget);
    p->disk.buffer_count += !status;
    return status;
}

static void destroy(const space *sp, disk_buffer *b) {
    staging_destroy(&b->staging);
    sp->host_budget->pinned_bytes -= b->staging.bytes;
}

void disk_remove_buffers(pager *p) {
    space *sp = p->sp;
    for (drv_status status = DRV_OK; !status && p->disk.buffer_count;) {
        disk_buffer *b = &p->disk.buffers[--p->disk.buffer_count];
        space_unlock(sp);
        if (!b->address || !(status = sp->drv->unregister_host(b->staging.memory)))
            destroy(sp, b);
        space_lock(sp);
        if (status) {
            space_note_failure(sp);
            p->disk.buffer_count++;
        }
    }
}

drv_status disk_register_buffers(pager *p) {
    if (p->disk.changing)
        return DRV_NOT_READY;
    drv_status status = DRV_OK;
    p->disk.changing = true;
    for (disk_buffer *b = p->disk.buffers; b < p->disk.buffers + p->disk.buffer_count && !status; b++) {
        drv_address address = 0;
        if (b->address)
            continue;
        space_unlock(p->sp);
        status = register_buffer(p->sp->drv, b, &address);
        space_lock(p->sp);
        b->address = status ? 0 : address;
    }
    p->disk.changing = false;
    return status;
}

/* After a failure, the end of the context does it. */
void disk_unregister_buffers(pager *p) {
    for (disk_buffer *b = p->disk.buffers; b < p->disk.buffers + p->disk.buffer_count; b++) {
        if (b->address)
            p->sp->drv->unregister_host(b->staging.memory);
        b->address = 0;
    }
}

void disk_destroy_buffers(pager *p) {
    while (p->disk.buffer_count)
        destroy(p->sp, &p->disk.buffers[--p->disk.buffer_count]);
}
