/* The free and total memory that a program is told of, by which many size their caches and tiles.
 *
 * A job that pages has no free memory, and yet it can allocate. So it is offered what could stay on the
 * device beside the pages that pass through. An offer that never shrank would lead a greedy program on until
 * the host is full, so what a program takes because it was offered counts against later offers. */
#include "status/status.h"

#include "alloc/pages.h"

/* In eighths of the budget. */
enum { PAGING_OFFER = 7, LEAST_OFFER = 2, ALL_OFFERS = 10 };
/* No offer reaches into this part of the host budget. */
enum { HOST_KEPT_PART = 8 };

static uint64_t eighths(const ebb_stats *s, unsigned count) {
    return s->budget_bytes / 8 * count;
}

/* A program that takes far more than it saw does not size itself, and one that takes little only checks. */
static void follow_program(offer_history *h, const ebb_stats *s) {
    uint64_t live_bytes = s->live_bytes[EBB_SIZES_ALL].current,
             more_bytes = excess(live_bytes, h->live_bytes);
    if (more_bytes > h->offered_bytes + eighths(s, LEAST_OFFER))
        h->taken_bytes = 0;
    else if (more_bytes >= h->offered_bytes / 4 * 3)
        h->taken_bytes += min_of(more_bytes, h->offered_bytes);
    h->taken_bytes = excess(h->taken_bytes, excess(h->live_bytes, live_bytes));
    h->live_bytes = live_bytes;
}

/* What paging can make room for. */
static uint64_t paged_room_bytes(const device *dev, const ebb_stats *s) {
    const space *sp = &dev->space;
    uint64_t left_bytes = excess(budget_pages(sp, SWAP_FRAMES), sp->used_pages) * sp->page_bytes;
    return lib.no_paging ? 0
                         : min_of(excess(left_bytes, s->host_budget_bytes / HOST_KEPT_PART),
                                  excess(eighths(s, ALL_OFFERS), dev->offers.taken_bytes));
}

static uint64_t offer_bytes(const device *dev, const ebb_stats *s, bool as_driver) {
    const space *sp = &dev->space;
    if (sp->host_pages || stores_in_use(sp))
        return min_of(eighths(s, PAGING_OFFER), paged_room_bytes(dev, s));
    /* A program that checks before each allocation must get past a stated budget, to where it pages. */
    uint64_t card_bytes = excess(s->card_free_bytes, budget_reserve_bytes(&dev->budget, sp));
    return as_driver ? min_of(min_of(eighths(s, LEAST_OFFER), card_bytes), paged_room_bytes(dev, s)) : 0;
}

/* Each page counts once and raw, as it does for an allocation, however many copies it has. */
static uint64_t bytes_beyond_device(const ebb_stats *s) {
    return max_of(s->host_frame_bytes.current, excess(s->used_page_bytes, s->device_frame_bytes.current));
}

ebb_status offer_read(device *dev, bool as_driver, size_t *free_bytes, size_t *total_bytes) {
    ebb_stats s;
    ebb_status status = stats_read(dev, true, &s);
    if (status)
        return status;
    uint64_t frame_bytes = s.device_frame_bytes.current;
    uint64_t idle_bytes = as_driver ? excess(frame_bytes, s.used_page_bytes) : 0;
    uint64_t held_bytes =
        max_of(frame_bytes - idle_bytes, s.rounded_bytes[EBB_SIZES_ALL].current + s.deferred_bytes);
    uint64_t room_bytes =
        min_of(excess(s.budget_bytes, frame_bytes - idle_bytes), s.card_free_bytes + idle_bytes);
    uint64_t host_bytes = lib.settings.count_host ? s.host_budget_bytes + s.disk_capacity_bytes : 0;

    device_lock(dev);
    follow_program(&dev->offers, &s);
    if (lib.settings.count_host)
        room_bytes += excess(host_bytes, bytes_beyond_device(&s));
    else
        room_bytes = max_of(room_bytes, offer_bytes(dev, &s, as_driver));
    *free_bytes = dev->offers.offered_bytes = room_bytes;
    *total_bytes = max_of(s.budget_bytes + host_bytes, held_bytes + room_bytes);
    return unlock_with(dev, EBB_OK);
}
