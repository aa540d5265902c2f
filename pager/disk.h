/* What the pager's files for the disk share. The caller holds the lock and has entered the driver.
 *
 *   disk_buffers.c   the pinned buffers through which pages pass
 *   disk_size.c      the size of the file
 *   disk_wear.c      whether the job rewrites pages more than `auto` allows
 *   tier_disk.c      the steps of a move
 *   demotion.c       sending pages there before the host is full
 *   disk_growth.c    letting allocations count on the disk, and refusing the launches that it cannot serve */
#ifndef EBB_PAGER_DISK_H
#define EBB_PAGER_DISK_H

#include "pager/internal.h"
#include "pager/pinning.h"
#include "pager/types.h"

/* A buffer has room for the largest packed form, in chunks of twice the size of a store's. */
enum { DISK_CHUNK_BITS = CHUNK_BITS - 1, DISK_CHUNKS = (1 << DISK_CHUNK_BITS) + 1 };
#define DISK_RETRY_NS SECOND

static inline size_t disk_slot_bytes(const space *sp) {
    return round_up(DISK_CHUNKS * (sp->page_bytes >> DISK_CHUNK_BITS), FILE_ALIGNMENT);
}

static inline bool disk_is_automatic(const pager *p) {
    return p->disk.setup.budget_bytes == BUDGET_AUTO;
}

/* The job has grown onto the disk, and its pages could not all be raw in memory. */
static inline bool disk_is_needed(const pager *p) {
    return p->sp->disk.count && p->sp->used_pages > budget_memory_pages(p->sp);
}

/* Buffers, and the host frames that demotions keep free, each take this part of the host budget at most. */
static inline size_t disk_share_of_host(const space *sp, size_t least, size_t most) {
    enum { HOST_PART = 16 };
    return min_of(max_of((sp->host_budget->limit_bytes >> sp->page_shift) / HOST_PART, least), most);
}

static inline size_t disk_buffers_wanted(const space *sp) {
    return disk_share_of_host(sp, 1, DISK_BUFFERS);
}

static inline size_t disk_free_frames_wanted(const space *sp) {
    return disk_share_of_host(sp, SWAP_FRAMES, MOVES_EACH_WAY);
}

/* The host frames that hold nothing, with the holes in the host's store. */
static inline size_t disk_free_frames(const space *sp) {
    return excess(budget_host_frames(sp) + store_of(sp, TIER_PACKED_HOST)->free_chunks / FRAME_CHUNKS,
                  pinning_frames_in_use(sp));
}

/* Whether a demotion can have a slot, and may succeed. */
static inline bool disk_can_write(const pager *p) {
    const space *sp = p->sp;
    return disk_is_needed(p) && p->disk.buffer_count && sp->drv->now_ns() >= p->disk.write_again_ns &&
           (sp->disk.copies < sp->disk.count || !list_empty(&sp->clean[TIER_DISK]));
}

static inline bool disk_read_failed(const page *pg) {
    return page_is_on_disk(pg) && disk_copy_of(pg->copies[TIER_DISK])->error;
}

/* ---- disk_buffers.c ---- */

/* One that no move has, or NULL. */
disk_buffer *disk_find_buffer(const pager *p);
/* These two need `changing` set, and drop the lock. The second needs that no move has a buffer. */
ebb_status disk_add_buffer(pager *p);
void disk_remove_buffers(pager *p);
/* For the start of the pager's time in a context. Drops the lock. Not ready while `changing` is set. */
drv_status disk_register_buffers(pager *p);
/* For its end, when no other thread uses the buffers. */
void disk_unregister_buffers(pager *p);
/* After the last of those. It needs no lock. */
void disk_destroy_buffers(pager *p);

/* ---- disk_size.c. All drop the lock. ---- */

/* Grows the file for a job of so many pages, and gives it a first buffer. `changing` is not set. */
ebb_status disk_grow(pager *p, size_t pages);
/* Follows the job's needs with the file and the buffers. True if it did something. */
bool disk_follow_needs(pager *p);
/* Cuts off the slots that the job does not need now. */
void disk_shrink(pager *p);
/* Those of the pages at rest. This one keeps the lock. */
void disk_drop_clean_copies(pager *p);

/* ---- disk_wear.c ---- */

/* These fail if the disk budget is `auto`, and the job has rewritten too much for one more block, or launch.
 */
ebb_status disk_check_wear_to_grow(pager *p);
ebb_status disk_check_wear_to_launch(pager *p);

/* ---- tier_disk.c ---- */

/* For MOVE_READ and MOVE_WRITE. The first may drop the lock, and the last is false if the transfer failed. */
void tier_disk_begin_transfer(pager *p, move *m);
bool tier_disk_transfer_is_done(const pager *p, const move *m);
bool tier_disk_end_transfer(pager *p, move *m);
/* An eviction has found whether its page is unchanged. A stale copy on the disk is dropped, unless it is
 * `to`. */
void tier_disk_note_verdict(pager *p, const move *m, bool clean);
/* Gives the error of the page's last read, once. The next fetch then tries again. */
ebb_status tier_disk_take_error(const pager *p, const page *pg);
/* Fails with the reason if writes are failing. */
ebb_status tier_disk_check_writes(const pager *p);

/* ---- disk_growth.c ---- */

/* Before a hold acquires its pages. It may drop the lock if the hold is open or may block. */
ebb_status disk_admit(pager *p, const hold *h);

#endif
