#include "alloc/verify.h"

#include "alloc/heap.h"
#include "alloc/slots.h"

typedef struct tally {
    size_t holes, deferred_bytes, idle_frames, spare_frames, device_frames, freed_pages;
    size_t idle_short_frames, short_bytes;
} tally;

static const char *verify_state(const page *pg) {
    const frame *primary = page_primary(pg);
    for (tier t = 0; t < TIERS; t++) {
        const frame *f = pg->copies[t];
        NEED(!f || t == TIER_DEVICE || t == TIER_DISK || f == page_far_copy(pg));
        NEED(!f ||
             (f->tier == t && f->owner == pg && f->state == (f == primary ? FRAME_PRIMARY : FRAME_CLEAN)));
    }
    NEED(!page_is_packed(pg) || pg->busy || (!pg->mapped && !pg->holds));
    NEED(!pg->copies[TIER_DISK] || pg->copies[TIER_DEVICE] || pg->busy || !pg->mapped);
    NEED(!primary || !pg->discarded);
    NEED(pg->busy || pg->live || (!primary && !pg->discarded));
    NEED(pg->busy || !primary || !pg->mapped || pg->mapped == primary);
    return NULL;
}

static const char *verify_page(const space *sp, const page *pg, const heap *h) {
    uint32_t overlapping = 0;
    for (const block *b = page_first_block(pg); b; b = page_next_block(sp, pg, b))
        overlapping++;
    NEED(pg->heap == h);
    NEED(pg->live == overlapping + pg->retained && !pg->quarantined);
    return verify_state(pg);
}

static const char *verify_block(const space *sp, const block *b, const page **verified) {
    NEED(block_starting_at(sp, b->address) == b);
    NEED(b->status != BLOCK_LIVE || b->requested_bytes <= b->bytes);
    const char *broken = NULL;
    for (const page *pg = first_page(sp, b); pg <= last_page(sp, b) && !broken; pg++) {
        NEED(pg == first_page(sp, b) || pg->covering == b);
        broken = pg == *verified ? NULL : verify_page(sp, pg, b->heap);
        *verified = pg;
    }
    return broken;
}

/* Blocks and holes tile the span, and no two holes touch. */
static const char *verify_span(const space *sp, const span *s, tally *found) {
    drv_address end = s->address;
    const page *verified = NULL;
    for (const block *b = s->first, *below = NULL; b; below = b, b = b->above) {
        NEED(b->address == end && b->bytes && b->below == below && b->heap == s->heap);
        NEED(b->status != BLOCK_HOLE || !below || below->status != BLOCK_HOLE);
        end += b->bytes;
        found->holes += b->status == BLOCK_HOLE;
        found->deferred_bytes += b->status == BLOCK_DEFERRED ? b->bytes : 0;
        const char *broken = is_hole(b) ? NULL : verify_block(sp, b, &verified);
        if (broken)
            return broken;
    }
    NEED(s->address + s->bytes - end <= (sp->padded_below_bytes ? EBB_ALIGNMENT : 0));
    NEED(page_at(sp, s->address)->short_bytes == (s->bytes < sp->page_bytes ? s->bytes : 0));
    return NULL;
}

static const char *verify_bins(const heap *h, size_t *holes) {
    const bins *bs = &h->bins;
    for (unsigned row = 0; row < BIN_ROWS; row++) {
        NEED((bs->rows >> row & 1) == (bs->columns[row] != 0));
        for (uint64_t columns = bs->columns[row]; columns; columns &= columns - 1) {
            unsigned bin = row * BIN_COLUMNS + (unsigned)__builtin_ctzll(columns);
            NEED(bs->holes[bin]);
            for (const block *hole = bs->holes[bin]; hole; hole = hole->next_hole, ++*holes)
                NEED(hole->status == BLOCK_HOLE && hole->heap == h && bin_of(hole->bytes) == bin);
        }
    }
    return NULL;
}

static const char *verify_frames(const space *sp, tally *found) {
    EACH_FRAME(f, sp) {
        NEED((f->state == FRAME_IDLE) == (f->idle_on != NULL));
        NEED(f->state != FRAME_SPARE || (f->tier == TIER_HOST && list_empty(&f->aliases)));
        NEED(f->state >= FRAME_TAKEN || (f->state != FRAME_UNLISTED && !f->owner));
        NEED(f->state < FRAME_PRIMARY || f->owner->copies[f->tier] == f);
        NEED(!f->is_short || !f->owner || f->owner->short_bytes == f->bytes);
        found->device_frames += f->tier == TIER_DEVICE && !f->is_short;
        found->idle_frames += f->tier == TIER_DEVICE && !f->is_short && f->idle_on;
        found->idle_short_frames += f->is_short && f->idle_on;
        found->short_bytes += f->is_short ? f->bytes : 0;
        found->spare_frames += f->state == FRAME_SPARE;
        const char *broken = f->owner ? verify_state(f->owner) : NULL;
        LIST_EACH(page, pg, &f->aliases, alias) {
            NEED(pg->mapped == f);
            broken = broken ? broken : verify_state(pg);
        }
        if (broken)
            return broken;
    }
    return NULL;
}

/* Each chunk that is in use belongs to one copy, or is a compaction's. */
static const char *verify_store(const space *sp, tier t) {
    const store *st = store_of(sp, t);
    size_t chunks = 0, free_chunks = 0, copies = 0, raw_bytes = 0;
    LIST_EACH(packed_copy, copy, &sp->frames[t], frame.all) {
        for (const chunk *c = copy->chunks; c < copy->chunks + copy->count; c++)
            NEED(c->in->owners[c->index] == copy && c->in->frame->state == FRAME_STORE);
        chunks += copy->count;
        raw_bytes += copy->packed_bytes ? copy->to_byte - copy->from_byte : 0;
        copies++;
    }
    LIST_EACH(store_frame, sf, &st->partial, link)
        free_chunks += FRAME_CHUNKS - sf->used;
    NEED(free_chunks == st->free_chunks && copies == st->copies && raw_bytes == st->raw_bytes);
    NEED(st->leaving || chunks == store_used_chunks(st));
    return NULL;
}

static const char *verify_slots(const space *sp) {
    size_t copies = 0, doubled = 0, taken = 0, raw_bytes = 0;
    LIST_EACH(disk_copy, copy, &sp->frames[TIER_DISK], packed.frame.all) {
        const page *pg = copy->packed.frame.owner;
        NEED(!pg || pg->busy || copy->doubled == (page_far_copy(pg)->tier != TIER_DISK));
        doubled += copy->doubled;
        NEED(copy->slot < sp->disk.count && sp->disk.taken[copy->slot]);
        NEED(copy->packed.packed_bytes || copy->packed.frame.state == FRAME_TAKEN);
        raw_bytes += copy->packed.packed_bytes ? copy->packed.to_byte - copy->packed.from_byte : 0;
        copies++;
    }
    for (size_t i = 0; i < sp->disk.count; i++)
        taken += sp->disk.taken[i];
    NEED(copies == sp->disk.copies && taken == copies && raw_bytes == sp->disk.raw_bytes);
    NEED(doubled == sp->disk.doubled);
    return NULL;
}

static const char *verify_quarantine(const heap *h, tally *found) {
    LIST_EACH(page, pg, &h->quarantine, quarantine) {
        NEED(pg->quarantined && pg->live == 1 && pg->heap == h && !page_first_block(pg));
        found->freed_pages++;
    }
    for (unsigned i = 0; i < h->recent_count; i++)
        NEED(h->recent[i]->status == BLOCK_QUARANTINED && h->recent[i]->heap == h);
    return NULL;
}

const char *space_broken_invariant(const space *sp) {
    tally found = {0};
    size_t binned_holes = 0;
    const char *broken = verify_frames(sp, &found);
    for (tier t = TIER_PACKED_DEVICE; t <= TIER_PACKED_HOST; t++)
        broken = broken ? broken : verify_store(sp, t);
    broken = broken ? broken : verify_slots(sp);
    LIST_EACH(span, s, &sp->spans, by_address)
        broken = broken ? broken : verify_span(sp, s, &found);
    LIST_EACH(heap, h, &sp->heaps, all) {
        broken = broken ? broken : verify_bins(h, &binned_holes);
        broken = broken ? broken : verify_quarantine(h, &found);
    }
    if (broken)
        return broken;
    NEED(found.holes == binned_holes);
    NEED(found.deferred_bytes == sp->deferred_bytes);
    NEED(found.idle_frames == sp->idle_count);
    NEED(found.idle_short_frames == sp->idle_short_count && found.short_bytes <= sp->short_bytes);
    NEED(found.spare_frames == sp->spare_host_count);
    NEED(found.freed_pages == sp->freed_pages);
    NEED(found.device_frames <= sp->frame_count); /* the rest are being created */
    return NULL;
}
