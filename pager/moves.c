#include "pager/moves.h"

#include <string.h>

#include "alloc/pages.h"
#include "alloc/quarantine.h"
#include "base/error.h"
#include "pager/compaction.h"
#include "pager/disk.h"
#include "pager/host_copies.h"
#include "pager/packing.h"
#include "policy/clean.h"
#include "policy/disk.h"

enum { FRAMES_TRIED = 3 };
#define STUCK_NS (200 * MILLISECOND) /* all the moves in transit together take less, on any link */

ebb_status moves_init(pager *p) {
    const driver *drv = p->sp->drv;
    drv_status status = drv->stream_create(&p->moves.sums[0]);
    if (!status)
        status = drv->stream_create(&p->moves.sums[1]);
    if (!status && p->packs && !(status = drv->stream_create(&p->packing.stream)))
        status = compaction_init(p);
    if (!status && !(status = link_queue_init(&p->moves.inbound, drv)))
        status = link_queue_init(&p->moves.outbound, drv);
    for (move *m = p->moves.each; m < p->moves.each + MOVES && !status; m++)
        if (!(status = drv->event_create(true, &m->began)) && !(status = drv->event_create(true, &m->ended)))
            status = drv->event_create(false, &m->summed);
    ebb_status result = driver_result(drv, status);
    if (result)
        moves_destroy(p);
    return result;
}

bool moves_init_sums(pager *p) {
    for (move *m = p->moves.each; m < p->moves.each + MOVES; m++)
        if (!m->digest && p->sp->drv->digest_create(&m->digest))
            return false;
    return true;
}

void moves_destroy(pager *p) {
    const driver *drv = p->sp->drv;
    for (move *m = p->moves.each; m < p->moves.each + MOVES; m++) {
        if (m->began)
            drv->event_destroy(m->began);
        if (m->ended)
            drv->event_destroy(m->ended);
        if (m->summed)
            drv->event_destroy(m->summed);
        if (m->digest)
            drv->digest_destroy(m->digest);
        *m = (move){0};
    }
    link_queue_destroy(&p->moves.inbound, drv);
    link_queue_destroy(&p->moves.outbound, drv);
    drv_stream *streams[] = {&p->moves.sums[0], &p->moves.sums[1], &p->packing.stream};
    for (size_t i = 0; i < sizeof streams / sizeof *streams; i++) {
        if (*streams[i])
            drv->stream_destroy(*streams[i]);
        *streams[i] = NULL;
    }
    compaction_destroy(p);
}

static bool unobstructed(const pager *p, const page *pg) {
    return moves_may_begin(p) && pg->live && page_primary(pg) && !pg->busy && !pg->holds;
}

bool move_is_possible(pager *p, page *pg) {
    return unobstructed(p, pg) && page_is_quiet(p, pg);
}

/* Free bytes at either end need no copy, unless they keep their contents. */
static void find_live_bytes(const space *sp, move *m) {
    const page *pg = m->page;
    if (tier_is_packed(m->from->tier)) {
        m->from_byte = packed_copy_of(m->from)->from_byte;
        m->to_byte = packed_copy_of(m->from)->to_byte;
        return;
    }
    drv_address start = page_address(sp, pg);
    const block *b = pg->heap->pool || page_keeps_freed_bytes(pg) ? NULL : page_first_block(pg);
    m->from_byte = b ? excess(b->address, start) : 0;
    m->to_byte = page_length_bytes(sp, pg);
    for (; b; b = page_next_block(sp, pg, b))
        m->to_byte = min_of(b->address + b->bytes - start, sp->page_bytes);
    if (tier_is_packed(m->to->tier)) {
        m->from_byte -= m->from_byte % PACKED_TILE_BYTES;
        m->to_byte = round_up(m->to_byte, PACKED_TILE_BYTES);
    }
}

static void release_buffer(move *m) {
    if (m->buffer)
        m->buffer->taken = false;
    m->buffer = NULL;
}

static move *open_move(pager *p, page *pg, frame *to) {
    move *m = p->moves.each;
    while (m->phase != MOVE_FREE)
        m++;
    m->phase = MOVE_UNMAP;
    m->queued = m->has_clean_copy = m->promotes = false;
    m->copied_on = NULL;
    m->follower = NULL;
    m->ticket = ++p->moves.tickets;
    m->page = pg;
    m->from = page_primary(pg);
    m->to = to;
    m->owner = pg->heap->stream;
    to->owner = pg;
    m->fetch = to->tier == TIER_DEVICE;
    (*(m->fetch ? &p->moves.fetching : &p->moves.evicting))++;
    p->moves.demoting += m->demotes = to->tier == TIER_DISK && m->from->tier != TIER_DEVICE;
    if (m->from->tier == TIER_DISK || (to->tier == TIER_DISK && !packed_copy_of(to)->packed_bytes))
        (m->buffer = disk_find_buffer(p))->taken = true;
    page_make_busy(pg);
    return m;
}

static void give_back(pager *p, const move *m, frame *f) {
    tier_of(f->tier)->give(p, f, m->owner, false);
}

/* The tier that carries the contents. */
static const tier_ops *far_end(const move *m) {
    return tier_of((m->from->tier == TIER_DEVICE || m->demotes ? m->to : m->from)->tier);
}

static void let_page_rest(pager *p, page *pg) {
    policy_note_move(&p->policy);
    counters_place_page(p->counters, p->sp, pg);
    slots_recount(p->sp, pg);
    page_rest(p->sp, pg);
    pthread_cond_broadcast(&p->workers.changed);
}

static void close_move(pager *p, move *m) {
    (*(m->fetch ? &p->moves.fetching : &p->moves.evicting))--;
    p->moves.demoting -= m->demotes;
    release_buffer(m);
    m->phase = MOVE_FREE;
    m->queued = false;
    p->planning.stale = true;
    if (m->page)
        let_page_rest(p, m->page);
}

/* The page keeps its frame, and stays unmapped for the move that will probably follow. */
static void give_up(pager *p, move *m) {
    p->some_unmapped = true;
    give_back(p, m, m->to);
    close_move(p, m);
}

/* For an eviction whose clean copy is stale. One on the disk is not written again: the page may belong on the
 * host now. */
static void copy_anew(pager *p, move *m) {
    m->phase = MOVE_COPY;
    tier_disk_note_verdict(p, m, false);
    if (m->to->tier == TIER_DISK)
        give_up(p, m);
}

static bool unmap_step(pager *p, move *m) {
    space *sp = p->sp;
    page *pg = m->page;
    if ((!m->demotes && frame_make_addressable(sp, m->from->tier == TIER_DEVICE ? m->from : m->to)) ||
        page_map(sp, pg, NULL)) {
        space_note_failure(sp);
        give_back(p, m, m->to);
        close_move(p, m);
        return false;
    }
    find_live_bytes(sp, m); /* only now, when no block can be written any more */
    const clean_sum *summed = &notes_of(p, pg)->clean_sum;
    if (m->fetch || !m->has_clean_copy) {
        m->phase = m->from->tier == TIER_DISK ? MOVE_READ : MOVE_COPY;
    } else if (m->demotes) {
        m->phase = MOVE_MAP;
    } else if (summed->from_byte <= m->from_byte && m->to_byte <= summed->to_byte) {
        m->phase = MOVE_COMPARE;
        m->from_byte = summed->from_byte;
        m->to_byte = summed->to_byte;
    } else {
        copy_anew(p, m);
    }
    return true;
}

static drv_status begin_sum(pager *p, move *m) {
    space *sp = p->sp;
    drv_stream stream = p->moves.sums[m->fetch];
    drv_address address = (m->fetch ? m->to : m->from)->address + m->from_byte;
    space_unlock(sp);
    drv_status status = m->fetch ? sp->drv->stream_wait_event(stream, m->ended) : DRV_OK;
    bool summed = status || !sp->drv->digest_enqueue(m->digest, address, m->to_byte - m->from_byte, stream);
    if (!status)
        status = sp->drv->event_record(m->summed, stream);
    space_lock(sp);
    m->has_clean_copy &= summed;
    return status;
}

static bool needs_sum(const move *m) {
    return m->phase == MOVE_COMPARE || (m->fetch && m->has_clean_copy &&
                                        !(tier_is_packed(m->from->tier) && packed_copy_of(m->from)->summed));
}

static bool queue_step(pager *p, move *m) {
    space *sp = p->sp;
    if (m->phase == MOVE_READ || m->phase == MOVE_WRITE) {
        p->moves.transferring += m->transferring = true;
        tier_disk_begin_transfer(p, m);
        return true;
    }
    drv_status status = m->phase == MOVE_COPY ? far_end(m)->begin_copy(p, m) : DRV_OK;
    if (!status && (m->sums = needs_sum(m)))
        status = begin_sum(p, m);
    if (status)
        space_note_failure(sp);
    m->queued = !status;
    m->queued_ns = sp->drv->now_ns();
    m->ticket = ++p->moves.tickets;
    return m->queued;
}

static void after_copy(pager *p, move *m, const uint64_t sum[2]) {
    m->phase = m->to->tier == TIER_DISK ? MOVE_WRITE : MOVE_MAP;
    if (m->sums)
        notes_of(p, m->page)->clean_sum =
            (clean_sum){{sum[0], sum[1]}, (uint32_t)m->from_byte, (uint32_t)m->to_byte};
    if (m->sums && tier_is_packed(m->from->tier))
        packed_copy_of(m->from)->summed = m->has_clean_copy;
    if (m->from->tier == TIER_DISK)
        release_buffer(m);
    if (m->from->tier == TIER_DEVICE)
        packing_note_copied(&p->policy);
    if (!far_end(m)->end_copy(p, m))
        give_up(p, m);
}

static void after_queued_step(pager *p, move *m) {
    uint64_t sum[2] = {0};
    m->queued = false;
    if (m->sums)
        p->sp->drv->digest_read(m->digest, sum);
    if (m->phase == MOVE_COPY) {
        after_copy(p, m, sum);
        return;
    }
    bool clean = m->has_clean_copy && !memcmp(sum, notes_of(p, m->page)->clean_sum.sum, sizeof sum);
    clean_note_verdict(&p->policy, outlook_of(p, m->page), clean);
    p->totals.unchanged_bytes += clean && !m->promotes ? m->to_byte - m->from_byte : 0;
    if (!clean) {
        copy_anew(p, m);
        return;
    }
    count_unchanged(p, p->sp->page_bytes);
    tier_disk_note_verdict(p, m, true);
    m->phase = m->promotes ? MOVE_COPY : MOVE_MAP;
}

static void after_transfer(pager *p, move *m) {
    m->transferring = false;
    p->moves.transferring--;
    m->phase = m->phase == MOVE_READ ? MOVE_COPY : MOVE_MAP;
    if (!tier_disk_end_transfer(p, m))
        give_up(p, m);
}

static void answer_request(const pager *p, const move *m) {
    if (m->to->tier != TIER_PACKED_DEVICE &&
        notes_of(p, m->page)->request == (m->fetch ? REQUEST_DEVICE : REQUEST_HOST))
        notes_of(p, m->page)->request = REQUEST_NONE;
}

/* If the page takes its old frame back, the new one may be at fault, so that goes back to the driver. */
static void turn_back(pager *p, move *m) {
    if (page_map(p->sp, m->page, tier_is_packed(m->from->tier) ? NULL : m->from))
        return;
    if (++notes_of(p, m->page)->turned_back % FRAMES_TRIED == 0)
        answer_request(p, m); /* or a use would go on waiting, though the page serves from the host */
    tier_of(m->to->tier)->give(p, m->to, m->owner, true);
    close_move(p, m);
}

/* A spill is for a caller that maps the page itself, if at all. */
static bool maps_lazily(const pager *p, const move *m) {
    return !m->fetch && (far_end(m) != &tier_host || (!p->sp->stopped && policy_maps_lazily(&p->policy)));
}

static bool map_step(pager *p, move *m) {
    page *pg = m->page;
    bool lazily = maps_lazily(p, m);
    p->some_unmapped |= lazily;
    if (!lazily && page_map(p->sp, pg, m->to)) {
        space_note_failure(p->sp);
        turn_back(p, m);
        return false;
    }
    if (m->fetch && m->has_clean_copy) {
        frame_set_state(p->sp, m->from, FRAME_CLEAN, pg, NULL);
    } else {
        pg->copies[m->from->tier] = NULL;
        if (!tier_packed_adopt(p, m->from))
            give_back(p, m, m->from);
    }
    page_set_primary(p->sp, pg, m->to);
    notes_of(p, pg)->turned_back = 0;
    outlook_of(p, pg)->prefetched = m->fetch && !pg->claims && !m->follower;
    p->policy.fetched_ahead += outlook_of(p, pg)->prefetched;
    answer_request(p, m);
    close_move(p, m);
    return true;
}

/* Takes a move as far as it goes without waiting. False if a step failed. */
static bool advance(pager *p, move *m) {
    if (!m->page) {
        m->from->readers--;
        p->moves.abandoned--;
        give_back(p, m, m->to);
        close_move(p, m);
        return true;
    }
    m->working = true;
    bool going = true;
    if (m->queued)
        after_queued_step(p, m);
    else if (m->transferring)
        after_transfer(p, m);
    if (m->phase == MOVE_UNMAP)
        going = unmap_step(p, m);
    if (going && m->phase != MOVE_FREE && !host_copy_defers(p, m))
        going = m->phase == MOVE_MAP ? map_step(p, m) : queue_step(p, m);
    m->working = false;
    return going;
}

/* Checksums share one queue, and each tier has one for each direction. */
static unsigned queue_of(const move *m) {
    return m->phase == MOVE_COPY ? 1U + m->from->tier * TIERS + m->to->tier : 0;
}

/* Queries hold the lock, so only the first work in each queue is asked about. */
static bool behind_another(pager *p, const move *m) {
    for (const move *other = p->moves.each; other < p->moves.each + MOVES; other++)
        if (other->queued && other->ticket < m->ticket && queue_of(other) == queue_of(m))
            return true;
    return false;
}

/* A page that is asked for again need not leave while its copy waits for its turn. One that has been tried
 * may be running. */
static bool recall(pager *p, move *m) {
    if (m->working || m->copied_on || !host_copy_defers(p, m) || !m->page->claims)
        return false;
    p->totals.recalled_evictions++;
    give_up(p, m);
    return true;
}

bool moves_advance(pager *p) {
    for (move *m = p->moves.each; m < p->moves.each + MOVES; m++) {
        if (recall(p, m))
            return true;
        if (m->phase == MOVE_FREE || m->working || (m->queued && behind_another(p, m)) ||
            host_copy_defers(p, m) || (m->transferring && !tier_disk_transfer_is_done(p, m)))
            continue;
        drv_status status = m->queued ? p->sp->drv->event_query(move_event(m)) : DRV_OK;
        if (status && status != DRV_NOT_READY)
            space_note_failure(p->sp);
        if (!status && advance(p, m))
            return true;
    }
    return false;
}

static bool may_abandon(const move *m) {
    return !tier_is_packed(m->from->tier) && !m->follower;
}

move *moves_find_stuck(pager *p) {
    uint64_t now_ns = p->sp->drv->now_ns();
    move *found = NULL;
    for (move *m = p->moves.each; m < p->moves.each + MOVES && !(found && may_abandon(found)); m++)
        if (m->queued && m->page && !m->working && excess(now_ns, m->queued_ns) > STUCK_NS)
            found = m;
    return found;
}

bool move_abandon(pager *p, move *m) {
    page *pg = m->page;
    if (!may_abandon(m))
        return false;
    m->working = true;
    bool mapped = !page_map(p->sp, pg, m->from);
    m->working = false;
    if (!mapped) {
        space_note_failure(p->sp);
        return false;
    }
    m->page = m->to->owner = NULL;
    m->from->readers++;
    p->moves.abandoned++;
    let_page_rest(p, pg);
    return true;
}

static bool is_compacting(const page *pg) {
    const frame *f = page_far_copy(pg);
    return f && tier_is_packed(f->tier) && packed_copy_of(f)->compacting;
}

static bool is_readable(const pager *p, const page *pg) {
    return page_is_on_disk(pg) ? disk_find_buffer(p) && !disk_read_failed(pg) : !is_compacting(pg);
}

bool move_can_unpack(const pager *p, const page *pg) {
    return page_is_packed(pg) && !pg->busy && is_readable(p, pg) && p->moves.fetching < MOVES_EACH_WAY &&
           p->moves.evicting < MOVES_EACH_WAY;
}

static bool can_begin(pager *p, page *pg, bool fetch) {
    return (fetch ? p->moves.fetching : p->moves.evicting) < MOVES_EACH_WAY && page_is_evicted(pg) == fetch &&
           (fetch || !pg->claims) && is_readable(p, pg) && move_is_possible(p, pg);
}

static bool can_fetch(pager *p, page *pg) {
    return can_begin(p, pg, true);
}

static bool can_evict(pager *p, page *pg) {
    return !p->disk.gathering && can_begin(p, pg, false);
}

static bool can_pack(pager *p, page *pg) {
    return p->policy.packing.on && can_evict(p, pg);
}

static bool can_unpack(pager *p, page *pg) {
    return move_can_unpack(p, pg);
}

/* The lock may be dropped, and the page may even pass to another span. NULL unless the move can still begin.
 */
static frame *take_frame(pager *p, page *pg, tier in, bool (*can)(pager *, page *)) {
    stream *owner = pg->heap->stream;
    frame *f = tier_of(in)->take(p, pg, in);
    if (!f || (can(p, pg) && (!f->is_short || f->bytes == page_length_bytes(p->sp, pg))))
        return f;
    tier_of(in)->give(p, f, owner, f->is_short); /* no other page could have a smaller one */
    return NULL;
}

bool move_begin_fetch(pager *p, page *pg) {
    frame *to = can_fetch(p, pg) ? take_frame(p, pg, TIER_DEVICE, can_fetch) : NULL;
    if (!to)
        return false;
    move *m = open_move(p, pg, to);
    m->has_clean_copy =
        m->from->tier == TIER_DISK ||
        (p->moves.can_sum && packing_keeps(p, pg) && clean_copy_is_worthwhile(&p->policy, outlook_of(p, pg)));
    return advance(p, m);
}

bool move_begin_unpack(pager *p, page *pg, tier to) {
    frame *f = can_unpack(p, pg) ? take_frame(p, pg, to, can_unpack) : NULL;
    if (!f)
        return false;
    move *m = open_move(p, pg, f);
    m->has_clean_copy = m->fetch && m->from->tier == TIER_DISK && disk_is_needed(p);
    return advance(p, m);
}

/* `to` is a frame that has been taken, or the page's clean copy. */
static bool send_away(pager *p, page *pg, frame *to) {
    bool is_clean_copy = to->state == FRAME_CLEAN;
    if (pg->copies[TIER_DEVICE] && p->sp->disk.count)
        disk_note_eviction(&p->policy, outlook_of(p, pg), page_falls_back_on_disk(pg));
    if (is_clean_copy) {
        frame_take(p->sp, to, pg);
        pg->copies[to->tier] = NULL;
    }
    for (tier t = TIER_DEVICE + 1; t < TIER_DISK; t++)
        page_drop_clean_copy_in(p->sp, pg, t);
    if (to->tier == TIER_HOST)
        p->moves.evicted_ns = p->sp->drv->now_ns();
    if (pg->copies[TIER_DEVICE])
        clean_note_eviction(&p->policy, outlook_of(p, pg));
    move *m = open_move(p, pg, to);
    m->has_clean_copy = is_clean_copy || pg->copies[TIER_DISK];
    m->promotes = m->has_clean_copy && !is_clean_copy;
    return advance(p, m);
}

/* The page goes to the first tier in memory that suits it and has its clean copy, or room for a new one. */
bool move_begin_evict(pager *p, page *pg) {
    if (!can_evict(p, pg))
        return false;
    if (packing_leaves_for_disk(p, pg))
        return send_away(p, pg, pg->copies[TIER_DISK]);
    for (tier t = packing_first_tier(p, pg); t < TIER_DISK && can_evict(p, pg); t++) {
        frame *to =
            pg->copies[t] ? pg->copies[t] : take_frame(p, pg, t, tier_is_packed(t) ? can_pack : can_evict);
        if (to)
            return send_away(p, pg, to);
        if (t == TIER_PACKED_DEVICE && p->moves.evicting > p->moves.demoting)
            return false; /* the store gets the next frame that comes free */
    }
    return false;
}

bool move_can_demote(pager *p, page *pg) {
    return page_is_unused(pg) && !pg->busy && !page_is_on_disk(pg) && !is_compacting(pg) &&
           !p->sp->open_uses && !p->moves.abandoned && p->moves.evicting < MOVES_EACH_WAY &&
           (pg->copies[TIER_DISK] || disk_find_buffer(p)) && page_is_quiet(p, pg);
}

bool move_begin_demote(pager *p, page *pg) {
    if (!move_can_demote(p, pg))
        return false;
    frame *to = pg->copies[TIER_DISK] ? pg->copies[TIER_DISK] : tier_disk.take(p, pg, TIER_DISK);
    return to && send_away(p, pg, to);
}
