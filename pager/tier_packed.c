/* Packed copies in the two stores, whose frames come from the raw tiers, and the kernels that move them. */
#include "alloc/frames.h"
#include "pager/packing.h"
#include "pager/tiers.h"

/* While it may grow, a store keeps so many frames of holes for the copies that come and go. */
enum { SPARE_FRAMES = 2 };

static const tier_ops *raw_tier(tier packed) {
    return packed == TIER_PACKED_DEVICE ? &tier_device : &tier_host;
}

static bool add_frame(pager *p, tier t, frame *f) {
    if (!packing_may_grow(p, t) || !store_add_frame(store_of(p->sp, t), f))
        return false;
    frame_set_state(p->sp, f, FRAME_STORE, NULL, NULL);
    p->packing.starved &= t != TIER_PACKED_DEVICE;
    return true;
}

bool tier_packed_adopt(pager *p, frame *f) {
    return p->packing.starved && f->tier == TIER_DEVICE && !f->is_short &&
           add_frame(p, TIER_PACKED_DEVICE, f);
}

/* An idle frame belongs to a stream, and any will do for one with no work. */
static void give_raw(pager *p, tier t, frame *f) {
    raw_tier(t)->give(p, f, LIST_ITEM(p->sp->streams.next, stream, all), false);
}

static void grow(pager *p, tier t) {
    frame *f = packing_may_grow(p, t) ? raw_tier(t)->take(p, NULL, t) : NULL;
    bool failed = f && frame_make_addressable(p->sp, f);
    if (failed)
        space_note_failure(p->sp);
    if (f && (failed || !add_frame(p, t, f)))
        give_raw(p, t, f);
}

static frame *take(pager *p, const page *pg, tier in) {
    (void)pg;
    if (store_of(p->sp, in)->free_chunks < packing_most_chunks(p))
        grow(p, in);
    packed_copy *copy = store_take(p->sp, in, (unsigned)max_of(packing_most_chunks(p), 1));
    if (!copy) {
        p->packing.starved |= in == TIER_PACKED_DEVICE;
        return NULL;
    }
    frame_take(p->sp, &copy->frame, NULL);
    return &copy->frame;
}

static void give(pager *p, frame *f, stream *owner, bool suspect) {
    (void)owner, (void)suspect;
    store_free(p->sp, packed_copy_of(f));
}

static bool drop_clean_copy(pager *p, tier t) {
    LIST_EACH(frame, f, &p->sp->clean[t], queue)
        if (!f->owner->busy) {
            page_drop_clean_copy(p->sp, f);
            return true;
        }
    return false;
}

static bool has_holes_to_give(const pager *p, tier t) {
    size_t kept_frames =
        packing_must_shrink(p, t) || (t == TIER_PACKED_HOST && p->host.full) ? 0 : SPARE_FRAMES;
    return store_of(p->sp, t)->free_chunks >= (kept_frames + 1) * FRAME_CHUNKS;
}

static bool tend_store(pager *p, tier t) {
    store *st = store_of(p->sp, t);
    if (!has_holes_to_give(p, t))
        return packing_must_shrink(p, t) && !st->leaving && drop_clean_copy(p, t);
    frame *f = store_remove_empty(st);
    if (!f)
        return store_begin_compaction(st);
    frame_take(p->sp, f, NULL);
    give_raw(p, t, f);
    p->planning.stale = true;
    return true;
}

static bool tend(pager *p) {
    return stores_in_use(p->sp) && (tend_store(p, TIER_PACKED_DEVICE) || tend_store(p, TIER_PACKED_HOST));
}

/* Only the raw tiers' room counts, since any page may turn out not to pack. */
static bool never(const pager *p) {
    (void)p;
    return false;
}

typedef struct packing_work {
    packed_job job;
    drv_digest *digest; /* NULL to unpack */
} packing_work;

static drv_status enqueue(const driver *drv, const void *context, drv_stream stream) {
    const packing_work *work = context;
    return work->digest ? drv->pack(&work->job, work->digest, stream) : drv->unpack(&work->job, stream);
}

static bool packs(const move *m) {
    return tier_is_packed(m->to->tier);
}

static packing_work work_of(const space *sp, const move *m) {
    const packed_copy *copy = packed_copy_of(packs(m) ? m->to : m->from);
    packing_work work = {.job = {.raw = (packs(m) ? m->from : m->to)->address + copy->from_byte,
                                 .tiles = (uint32_t)((copy->to_byte - copy->from_byte) / PACKED_TILE_BYTES),
                                 .chunk_count = copy->count,
                                 .chunk_shift = sp->page_shift - CHUNK_BITS,
                                 .on_host = copy->frame.tier == TIER_PACKED_HOST},
                         .digest = packs(m) ? m->digest : NULL};
    for (unsigned i = 0; i < copy->count; i++)
        work.job.chunks[i] = chunk_address(sp, copy->chunks[i]);
    return work;
}

/* NULL for a move within the card. */
static link_queue *queue_of(pager *p, const move *m) {
    return m->to->tier >= TIER_PACKED_HOST     ? &p->moves.outbound
           : m->from->tier == TIER_PACKED_HOST ? &p->moves.inbound
                                               : NULL;
}

static drv_status begin_copy(pager *p, move *m) {
    space *sp = p->sp;
    link_queue *queue = queue_of(p, m);
    if (packs(m) && !m->copied_on) {
        store_resize(sp, packed_copy_of(m->to), (unsigned)max_of(packing_most_chunks(p), 1));
        store_set_range(sp, packed_copy_of(m->to), m->from_byte, m->to_byte);
    }
    packing_work work = work_of(sp, m);
    if (queue)
        return tier_queue_copy(p, m, queue, enqueue, &work);
    m->copied_on = m->copied_on ? m->copied_on : p->packing.stream;
    space_unlock(sp);
    drv_status status = enqueue(sp->drv, &work, m->copied_on);
    if (!status)
        status = sp->drv->event_record(m->ended, m->copied_on);
    space_lock(sp);
    return status;
}

static bool end_pack(pager *p, const move *m) {
    space *sp = p->sp;
    uint64_t result[2];
    sp->drv->digest_read(m->digest, result);
    size_t chunks = round_up(result[0], store_chunk_bytes(sp)) / store_chunk_bytes(sp);
    bool fits = result[0] <= m->to->bytes;
    p->totals.bytes_to_host += m->to->tier == TIER_PACKED_HOST ? min_of(result[0], m->to->bytes) : 0;
    *(fits ? &p->totals.bytes_packed : &p->totals.bytes_refused) += m->to_byte - m->from_byte;
    packing_note_packed(&p->policy, outlook_of(p, m->page), fits || chunks <= packing_most_chunks(p));
    if (fits) {
        store_resize(sp, packed_copy_of(m->to), (unsigned)chunks);
        store_note_filled(sp, packed_copy_of(m->to));
        packed_copy_of(m->to)->summed = m->page->copies[TIER_DISK]; /* the two have the same bytes */
    }
    p->totals.packed_to_bytes += fits ? m->to->bytes : 0;
    return fits;
}

static bool end_copy(pager *p, const move *m) {
    if (packs(m))
        return end_pack(p, m);
    p->totals.bytes_unpacked += m->to_byte - m->from_byte;
    p->totals.bytes_to_device += m->from->tier == TIER_PACKED_HOST ? m->from->bytes : 0;
    p->totals.bytes_to_host += m->fetch ? 0 : m->to_byte - m->from_byte;
    return true;
}

const tier_ops tier_packed = {.take = take,
                              .give = give,
                              .tend = tend,
                              .awaits_work = never,
                              .has_room = never,
                              .begin_copy = begin_copy,
                              .end_copy = end_copy};
