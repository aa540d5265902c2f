#include "pager/packing.h"

#include "alloc/short.h"
#include "pager/disk.h"
#include "pager/pinning.h"
#include "policy/disk.h"

unsigned packing_most_chunks(const pager *p) {
    double share = packing_most_share(&p->policy, link_ns(p, p->sp->page_bytes));
    return share > 0 ? (unsigned)(share * FRAME_CHUNKS) : 0;
}

packed_census packing_census(const pager *p) {
    const space *sp = p->sp;
    const store *device = store_of(sp, TIER_PACKED_DEVICE), *host = store_of(sp, TIER_PACKED_HOST);
    size_t raw_on_host = excess(pinning_frames_in_use(sp), host->frames);
    size_t on_disk = sp->disk.copies - sp->disk.doubled;
    return (packed_census){.frame_limit = sp->frame_limit,
                           .bare_pages = excess(frames_for_pages(sp, sp->used_pages),
                                                device->copies + host->copies + raw_on_host + on_disk),
                           .on_disk = on_disk,
                           .on_host = host->copies,
                           .device_frames = (double)store_used_chunks(device) / FRAME_CHUNKS,
                           .host_frames = (double)store_used_chunks(host) / FRAME_CHUNKS};
}

static size_t most_frames(const pager *p, tier t) {
    return t == TIER_PACKED_DEVICE ? packing_most_frames(&p->policy, p->sp->frame_limit)
           : p->policy.packing.on  ? SIZE_MAX
                                   : 0;
}

bool packing_may_grow(const pager *p, tier t) {
    return store_of(p->sp, t)->frames < most_frames(p, t);
}

bool packing_must_shrink(const pager *p, tier t) {
    return store_of(p->sp, t)->frames > most_frames(p, t);
}

static bool has_room(const pager *p, const page *pg, tier t) {
    return pg->copies[t] || store_of(p->sp, t)->free_chunks >= packing_most_chunks(p);
}

static bool suits(const pager *p, const page *pg) {
    return packing_suits(&p->policy, outlook_of(p, pg)) && !pg->short_bytes && budget_holds_raw(p->sp, 0);
}

tier packing_first_tier(const pager *p, const page *pg) {
    if (!suits(p, pg) || notes_of(p, pg)->request == REQUEST_HOST || p->placement == EBB_PLACEMENT_CPU)
        return TIER_HOST;
    packed_census census = packing_census(p);
    bool on_device = packing_prefers_device(&p->policy, &census, page_number(p, pg),
                                            pg->copies[TIER_PACKED_DEVICE], pg->copies[TIER_PACKED_HOST]) &&
                     !packing_must_shrink(p, TIER_PACKED_DEVICE) &&
                     (has_room(p, pg, TIER_PACKED_DEVICE) || packing_may_grow(p, TIER_PACKED_DEVICE));
    return on_device ? TIER_PACKED_DEVICE : TIER_PACKED_HOST;
}

/* How many more pages the memory could take. */
static size_t room_for(const pager *p, const packed_census *census, bool packed) {
    size_t host_frames = excess(disk_free_frames(p->sp), disk_free_frames_wanted(p->sp));
    return packed ? packing_room(&p->policy, census, host_frames) : host_frames;
}

bool packing_leaves_for_disk(const pager *p, const page *pg) {
    if (!page_falls_back_on_disk(pg))
        return false;
    packed_census census = packing_census(p);
    return (p->host.full && !p->sp->spare_host_count) ||
           !disk_promotes(&p->policy, page_number(p, pg), room_for(p, &census, suits(p, pg)),
                          p->sp->used_pages);
}

bool packing_needs_host_frame(const pager *p, const page *pg) {
    tier t = packing_first_tier(p, pg);
    if (packing_leaves_for_disk(p, pg) ||
        (t == TIER_PACKED_DEVICE && (has_room(p, pg, t) || p->moves.evicting > p->moves.demoting)))
        return false;
    return !pg->copies[TIER_HOST] && (t == TIER_HOST || !has_room(p, pg, TIER_PACKED_HOST));
}

bool packing_keeps(const pager *p, const page *pg) {
    tier t = page_primary(pg)->tier;
    if (t == TIER_HOST)
        return !suits(p, pg) && !p->host.full && !p->sp->disk.copies;
    packed_census census = packing_census(p);
    return suits(p, pg) && (t == TIER_PACKED_HOST || packing_keeps_copy(&p->policy, &census));
}

static bool is_possible(const pager *p) {
    return p->packing.loaded && p->packs && p->policy.prefetch && !*p->packing_bans && !p->sp->stopped &&
           p->placement != EBB_PLACEMENT_CUDA && packing_most_chunks(p) >= FRAME_CHUNKS / 4 &&
           budget_holds_raw(p->sp, 0);
}

bool packing_is_allowed(pager *p) {
    space *sp = p->sp;
    return is_possible(p) && mode_moves(sp) && !sp->open_uses && !p->holds.awaiting_open &&
           !p->packing.blockers && tracker_done(sp, &p->packing.blocking_work);
}

/* Without ops, a settled pager takes most launches for open ones. So it goes by those that it saw before. */
bool packing_is_due(const pager *p) {
    return packing_is_earned(&p->policy, excess(p->sp->used_pages, space_capacity(p->sp))) &&
           (mode_moves(p->sp) ? knows_ops(p) : policy_maps_lazily(&p->policy)) && is_possible(p);
}

void packing_review(pager *p) {
    space *sp = p->sp;
    p->policy.needs_disk = disk_is_needed(p);
    if (packing_is_due(p) && packing_is_allowed(p))
        packing_start(&p->policy, sp->used_pages);
    packing_note_excess(&p->policy, excess(sp->used_pages, space_capacity(sp)));
    packed_census census = packing_census(p);
    packing_note_census(&p->policy, &census);
    if (sp->disk.count)
        disk_note_census(&p->policy, census.on_disk, room_for(p, &census, p->policy.packing.on));
    p->packing.most_limit_bytes =
        max_of(stores_in_use(sp) ? p->packing.most_limit_bytes : 0, sp->limit_bytes);
}
