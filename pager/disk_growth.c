/* A page on the disk cannot be mapped, so a job that needs the disk can serve no open launch. An allocation
 * that fails is easier to recover from than a launch that does. So a job grows onto the disk only while its
 * launches have been closed. */
#include <stdio.h>

#include "alloc/frames.h"
#include "alloc/quarantine.h"
#include "base/error.h"
#include "pager/compaction.h"
#include "pager/demotion.h"
#include "pager/disk.h"
#include "pager/moves.h"
#include "pager/pinning.h"

#define DECLARE "If you know what it reaches, say so with --closed-kernels or ebbtide.reaches"

static bool refuse(pager *p) {
    snprintf(p->disk.refusal, sizeof p->disk.refusal, "The disk cannot take the rest: %.470s.",
             ebb_last_error());
    return false;
}

const char *pager_disk_refusal(pager *p) {
    if (tier_disk_check_writes(p))
        refuse(p);
    return p->disk.refusal[0] ? p->disk.refusal : NULL;
}

const char *pager_disk_directory(const pager *p) {
    return p->disk.file.place.directory;
}

static bool lacks_slots(const pager *p, size_t pages) {
    return pages > budget_memory_pages(p->sp) + p->sp->disk.pages;
}

static ebb_status check_job(pager *p, size_t pages) {
    if (p->sp->stopped) /* by another thread, since this one asked */
        return fail(EBB_ERROR_OUT_OF_MEMORY, "moves were stopped");
    if (p->disk.open_kernel[0])
        return fail(EBB_ERROR_OUT_OF_MEMORY, "%s has needed all pages in memory. " DECLARE,
                    p->disk.open_kernel);
    if (*p->packing_bans && lacks_slots(p, pages))
        return fail(EBB_ERROR_OUT_OF_MEMORY, "a process that uses several GPUs does not page to it");
    return disk_check_wear_to_grow(p);
}

bool pager_may_use_disk(pager *p, size_t pages) {
    p->disk.refusal[0] = '\0';
    return p->disk.setup.budget_bytes && (!check_job(p, pages) || refuse(p));
}

static bool fetch_any(pager *p) {
    for (tier t = TIER_PACKED_HOST; t <= TIER_HOST; t++)
        LIST_EACH(frame, f, &p->sp->frames[t], all)
            if (f->state == FRAME_PRIMARY && move_is_possible(p, f->owner))
                return move_begin_fetch(p, f->owner);
    return false;
}

/* A frame that is being pinned would come too late to make way. */
static bool host_has_frames_to_swap(const pager *p) {
    return !p->host.pinning && budget_host_frames(p->sp) >= pinning_frames_in_use(p->sp) + SWAP_FRAMES;
}

/* The first buffer takes the place of the frames to swap with, which may be idle on the device just now. */
static ebb_status gather_host_frames(pager *p) {
    space *sp = p->sp;
    patience pt = {0};
    ebb_status status = EBB_OK;
    while (!status && !p->disk.buffer_count && !host_has_frames_to_swap(p) && !patience_spent(p, &pt)) {
        p->host.full = true; /* so that the store closes its holes */
        if (pager_drop_clean_copy(p) || frames_reclaim_idle_host(sp) || tier_packed.tend(p) ||
            (!open_moves(p) && fetch_any(p)))
            continue;
        if (open_moves(p) || compaction_is_open(p) || p->host.pinning ||
            !tracker_done(sp, &(tracker){sp->clock, ALL_STREAMS}))
            pt.hoped_at_ns = pt.waited_ns;
        if (pt.waited_ns - pt.hoped_at_ns > HOPELESS_NS)
            break;
        status = pager_wait(p, &pt);
    }
    return status;
}

bool pager_reserve_disk(pager *p, size_t pages) {
    patience pt = {0};
    ebb_status status =
        p->packing.loaded ? EBB_OK : fail(EBB_ERROR_DRIVER, "the kernels that pack pages did not load");
    while (!status && !(status = check_job(p, pages)) && lacks_slots(p, pages)) {
        unsigned gathers = !p->disk.buffer_count;
        p->disk.gathering += gathers;
        if (!(status = gather_host_frames(p)))
            status = p->disk.changing ? pager_wait(p, &pt) : disk_grow(p, pages);
        p->disk.gathering -= gathers;
    }
    return !status || refuse(p);
}

/* Even if nothing more could be written. */
static bool can_swap(const pager *p) {
    const space *sp = p->sp;
    return sp->used_pages + p->moves.demoting <= budget_memory_pages(sp) + sp->disk.copies ||
           disk_free_frames(sp) >= SWAP_FRAMES;
}

/* Where a file system does not keep the space that it has set aside, the block is refused, and the job can go
 * on without it. */
ebb_status pager_await_disk(pager *p) {
    patience pt = {0};
    ebb_status status = EBB_OK;
    while (!status && disk_is_needed(p) && !can_swap(p) && !(status = tier_disk_check_writes(p)) &&
           !p->sp->stopped && !patience_spent(p, &pt) &&
           (p->moves.demoting || demotion_force_write(p) != DEMOTION_NEVER))
        status = pager_wait_for_move(p, &pt);
    return status;
}

/* The op in which the pager starts was not reported, so its launches say nothing of later ones. */
static bool is_telling(const pager *p, const hold *h) {
    return h->stream && mode_listens(p->sp) &&
           (p->sp->disk.count || p->holds.count > p->settling.started_at + LAUNCHES_PER_OP);
}

ebb_status disk_admit(pager *p, const hold *h) {
    space *sp = p->sp;
    if (LIKELY(!h->is_open && !h->may_block))
        return sp->disk.copies && h->stream && !h->once && disk_is_needed(p) ? disk_check_wear_to_launch(p)
                                                                             : EBB_OK;
    const char *name = h->name ? h->name : h->is_open ? "a launch" : "work that may wait for the host";
    if (disk_is_needed(p)) {
        quarantine_poll(sp);
        quarantine_end(sp);
    }
    if (disk_is_needed(p))
        return fail(EBB_ERROR_OUT_OF_MEMORY,
                    "%.200s was not run: it needs all pages in memory, and the job holds %s more than "
                    "device %d and the host have room for. " DECLARE ".",
                    name, format_size((sp->used_pages - budget_memory_pages(sp)) * sp->page_bytes).text,
                    sp->device);
    if (p->disk.setup.budget_bytes && is_telling(p, h))
        snprintf(p->disk.open_kernel, sizeof p->disk.open_kernel, "%s", name);
    return EBB_OK;
}

void pager_trim_disk(pager *p) {
    space *sp = p->sp;
    if (disk_is_needed(p))
        return;
    disk_drop_clean_copies(p);
    disk_shrink(p);
    if (sp->disk.count || p->disk.changing || sp->captures)
        return;
    p->disk.changing = true;
    disk_remove_buffers(p);
    file_close(&p->disk.file);
    p->disk.changing = false;
}

void pager_forget_in_child(pager *p) {
    file_close(&p->disk.file);
}
