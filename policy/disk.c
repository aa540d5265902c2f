#include "policy/disk.h"

#include "policy/packing.h"

/* Like page_scatter, but unrelated to it, which divides the remaining pages between the two stores. */
static unsigned scatter(size_t number) {
    return (unsigned)(number * UINT64_C(0x6a09e667f3bcc909) >> 56);
}

/* Pages that stay unchanged go first, and of those the ones that are used least often. Equals are scattered,
 * so that the disk is busy throughout a period. Any other page is written anew each time, and goes by
 * Belady's rule.
 */
uint64_t disk_rank(const policy *pol, const page_view *view, bool transient) {
    const outlook *o = view->outlook;
    uint64_t distance = policy_next_use(pol, o), unused = policy_distance(pol, pol->clock - o->used_at);
    bool idle = unused > max_of(DISK_IDLE_PERIODS * forecast_period(&pol->forecast), RECENT_TOUCHES);
    if (!idle && (transient || o->rewritten))
        return distance;
    return UINT64_C(1) << 63 | floor_log2(distance + unused) / 2 << 8 | scatter(view->number);
}

/* A first change may be the loading of a weight, or only show that the page was a poor choice. */
bool disk_note_change(const policy *pol, outlook *o) {
    bool again = o->rewritten;
    o->rewritten = true;
    return again || pol->found_dirty > pol->found_clean;
}

/* At first only those that a demotion would choose last, so that the rest stay scattered. If that leaves room
 * for a whole round, the others of them are not in use. */
bool disk_promotes(const policy *pol, size_t number, size_t room, size_t job_pages) {
    const disk_rounds *r = &pol->disk;
    return room > PROMOTION_MARGIN_PAGES &&
           (r->full_at < r->began_at[1] ||
            (256 - scatter(number)) * job_pages >= 256 * excess(r->pages, room));
}

void disk_note_read(policy *pol) {
    disk_rounds *r = &pol->disk;
    packing_note_unchanged(pol, (stretch){.link_time = DISK_READ_CREDIT}, 0);
    r->debt -= r->debt > 0;
    if (++r->reads < r->pages)
        return;
    r->reads = 0;
    r->seeks_idle = true;
    for (size_t i = DISK_IDLE_ROUNDS; i > 0; i--)
        r->began_at[i] = r->began_at[i - 1];
    r->began_at[0] = pol->clock;
}

void disk_note_eviction(policy *pol, const outlook *o, bool was_read) {
    pol->disk.debt += was_read && o->prefetched ? READS_PER_WASTED : 0;
}

bool disk_reads_ahead(const policy *pol) {
    return pol->disk.debt <= (size_t)WASTED_READS_ALLOWED * READS_PER_WASTED;
}

bool disk_finds_idle(const policy *pol, const outlook *o) {
    return o->used_at < pol->disk.began_at[DISK_IDLE_ROUNDS] && packing_finds_idle(pol, o);
}

bool disk_is_over(const policy *pol) {
    const disk_rounds *r = &pol->disk;
    uint64_t records = max_of(DISK_IDLE_PERIODS * pol->packing.longest_period, RECENT_TOUCHES);
    return r->needed_at && pol->forecast.now - r->needed_at > records << r->setbacks;
}

void disk_note_census(policy *pol, size_t on_disk, size_t room) {
    disk_rounds *r = &pol->disk;
    r->pages = on_disk;
    if (room <= 2 * PROMOTION_MARGIN_PAGES)
        r->full_at = pol->clock;
    if (!pol->needs_disk)
        return;
    r->setbacks = (unsigned)min_of(r->setbacks + disk_is_over(pol), MOST_DISK_SETBACKS);
    r->needed_at = pol->forecast.now;
}
