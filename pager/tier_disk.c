/* Copies in the file. A kernel packs a page into a buffer, from which threads write it, and a fetch takes the
 * same way back. The checksum is compared before the unpacking, which wrong bytes could lead astray. */
#include <errno.h>
#include <string.h>

#include "alloc/copies.h"
#include "base/error.h"
#include "pager/disk.h"
#include "pager/tiers.h"
#include "policy/disk.h"

static frame *take(pager *p, const page *pg, tier in) {
    (void)pg, (void)in;
    space *sp = p->sp;
    LIST_EACH(frame, f, &sp->clean[TIER_DISK], queue) {
        if (sp->disk.copies < sp->disk.count)
            break;
        if (!f->owner->busy)
            page_drop_clean_copy(sp, f);
    }
    disk_copy *copy = slots_take(sp);
    if (!copy)
        return NULL;
    frame_take(sp, &copy->packed.frame, NULL);
    return &copy->packed.frame;
}

static void give(pager *p, frame *f, stream *owner, bool suspect) {
    (void)owner, (void)suspect;
    slots_free(p->sp, disk_copy_of(f));
}

static bool awaits_work(const pager *p) {
    return disk_is_needed(p) && disk_free_frames(p->sp) < disk_free_frames_wanted(p->sp) && disk_can_write(p);
}

static bool writes(const move *m) {
    return m->to->tier == TIER_DISK;
}

static disk_copy *copy_of(const move *m) {
    return disk_copy_of(writes(m) ? m->to : m->from);
}

static packed_job job_of(const space *sp, const move *m) {
    unsigned shift = sp->page_shift - DISK_CHUNK_BITS;
    size_t bytes = round_up(copy_of(m)->packed.packed_bytes, UINT64_C(1) << shift);
    packed_job job = {.raw = (writes(m) ? m->from : m->to)->address + m->from_byte,
                      .tiles = (uint32_t)((m->to_byte - m->from_byte) / PACKED_TILE_BYTES),
                      .chunk_count = writes(m) ? DISK_CHUNKS : (uint32_t)(bytes >> shift),
                      .chunk_shift = shift,
                      .on_host = true};
    for (size_t i = 0; i < job.chunk_count; i++)
        job.chunks[i] = m->buffer->address + (i << shift);
    return job;
}

typedef struct disk_work {
    const space *sp;
    const move *m;
} disk_work;

/* A page in a store is packed already. Its chunks stay where they are while it is busy. */
static drv_status gather_chunks(const space *sp, const move *m, drv_stream stream) {
    const packed_copy *from = packed_copy_of(m->from);
    size_t bytes = store_chunk_bytes(sp);
    drv_status status = DRV_OK;
    for (unsigned first = 0, end = 1; first < from->count && !status; first = end++) {
        while (end < from->count && from->chunks[end].in == from->chunks[first].in &&
               from->chunks[end].index == from->chunks[first].index + end - first)
            end++;
        status = sp->drv->copy(m->buffer->address + first * bytes, chunk_address(sp, from->chunks[first]),
                               (end - first) * bytes, stream);
    }
    return status;
}

static drv_status enqueue(const driver *drv, const void *context, drv_stream stream) {
    const disk_work *work = context;
    const move *m = work->m;
    if (writes(m) && tier_is_packed(m->from->tier))
        return gather_chunks(work->sp, m, stream);
    packed_job job = job_of(work->sp, m);
    return writes(m) ? drv->pack(&job, m->digest, stream) : drv->unpack(&job, stream);
}

static drv_status begin_copy(pager *p, move *m) {
    link_queue *queue = writes(m) ? &p->moves.outbound : &p->moves.inbound;
    return tier_queue_copy(p, m, queue, enqueue, &(disk_work){p->sp, m});
}

/* Of a page that has reached the buffer. */
static size_t packed_bytes_of(const pager *p, const move *m) {
    if (tier_is_packed(m->from->tier))
        return packed_copy_of(m->from)->packed_bytes;
    uint64_t result[2];
    p->sp->drv->digest_read(m->digest, result);
    return result[0];
}

static bool end_copy(pager *p, const move *m) {
    size_t bytes = packed_bytes_of(p, m), raw_bytes = m->to_byte - m->from_byte;
    if (writes(m)) {
        p->totals.bytes_to_host += bytes;
        p->totals.bytes_to_device += m->from->tier == TIER_PACKED_HOST ? bytes : 0;
        return true;
    }
    p->totals.bytes_to_device += round_up(bytes, p->sp->page_bytes >> DISK_CHUNK_BITS);
    p->totals.bytes_to_host += m->fetch ? 0 : raw_bytes;
    return true;
}

const tier_ops tier_disk = {.take = take,
                            .give = give,
                            .tend = disk_follow_needs,
                            .awaits_work = awaits_work,
                            .has_room = disk_can_write,
                            .begin_copy = begin_copy,
                            .end_copy = end_copy};

void tier_disk_begin_transfer(pager *p, move *m) {
    const driver *drv = p->sp->drv;
    const disk_copy *copy = copy_of(m);
    disk_buffer *b = m->buffer;
    transfer t = {.fd = p->disk.file.fd,
                  .writes = writes(m),
                  .offset = copy->slot * disk_slot_bytes(p->sp),
                  .bytes = packed_bytes_of(p, m),
                  .checksum = copy->checksum};
    if (drv->time_only)
        b->staging.transfer = t;
    else
        staging_begin(&b->staging, t);
    if (in_lockstep(p)) {
        b->done_ns = drv->book_disk(t.bytes, t.writes);
        space_unlock(p->sp);
        staging_await(&b->staging);
        space_lock(p->sp);
    }
}

bool tier_disk_transfer_is_done(const pager *p, const move *m) {
    return in_lockstep(p) ? p->sp->drv->now_ns() >= m->buffer->done_ns : staging_is_done(&m->buffer->staging);
}

bool tier_disk_end_transfer(pager *p, move *m) {
    const transfer *t = &m->buffer->staging.transfer;
    disk_copy *copy = copy_of(m);
    *(t->writes ? &p->totals.bytes_to_disk : &p->totals.bytes_from_disk) +=
        t->error ? 0 : round_up(t->bytes, FILE_ALIGNMENT);
    if (!t->writes) {
        disk_note_read(&p->policy);
        copy->error = t->error;
    } else if (t->error) {
        p->disk.write_error = t->error;
        p->disk.write_again_ns = p->sp->drv->now_ns() + DISK_RETRY_NS;
    } else {
        p->disk.write_error = 0;
        copy->packed.from_byte = m->from_byte;
        copy->packed.to_byte = m->to_byte;
        slots_note_written(p->sp, copy, t->bytes, t->checksum);
    }
    return !t->error;
}

void tier_disk_note_verdict(pager *p, const move *m, bool clean) {
    frame *f = writes(m) ? m->to : m->page->copies[TIER_DISK];
    if (!f)
        return;
    disk_copy_of(f)->useful = clean || !disk_note_change(&p->policy, outlook_of(p, m->page));
    if (!clean && f != m->to)
        page_drop_clean_copy(p->sp, f);
}

ebb_status tier_disk_take_error(const pager *p, const page *pg) {
    if (pg->busy || !disk_read_failed(pg))
        return EBB_OK;
    disk_copy *copy = disk_copy_of(pg->copies[TIER_DISK]);
    int error = copy->error;
    copy->error = 0;
    return fail(error == EBADMSG ? EBB_ERROR_CORRUPT : EBB_ERROR_IO,
                "the page at %p cannot be read back from %s at %.200s: %s",
                as_pointer(page_address(p->sp, pg)), p->disk.file.place.file_system,
                p->disk.file.place.directory,
                error == EBADMSG ? "its bytes are not those that were written" : strerror(error));
}

ebb_status tier_disk_check_writes(const pager *p) {
    return p->disk.write_error && p->sp->drv->now_ns() < p->disk.write_again_ns
               ? fail(EBB_ERROR_OUT_OF_MEMORY, "a write to %s at %.200s failed: %s",
                      p->disk.file.place.file_system, p->disk.file.place.directory,
                      strerror(p->disk.write_error))
               : EBB_OK;
}
