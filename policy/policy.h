/* The policy. It is pure: it is told of uses and pages, gives
 * decisions, and knows no lock, driver or clock.
 *
 * To make a plan, the pager calls policy_begin_survey, offers each host page and then each device page that
 * could move, says which victims are ready, and calls policy_decide. */
#ifndef EBB_POLICY_POLICY_H
#define EBB_POLICY_POLICY_H

#include "policy/memory.h"
#include "policy/plan.h"

/* `pol` is zeroed but for `prefetch`. False if malloc fails. */
bool policy_init(policy *pol);
void policy_destroy(policy *pol);

/* A block was allocated, touched or freed: once for the block, and then for each of its pages. */
void policy_note(policy *pol, trail *tr, const sighting *seen);
void policy_note_page(policy *pol, outlook *o, touch kind);
/* Of a launch that queues work. `k` may be NULL. */
static inline void policy_note_work(policy *pol, const kernel *k) {
    pol->forecast.work_ns += max_of(k ? k->resident_ns : 0, LEAST_LAUNCH_NS);
}
void policy_note_wait(policy *pol, uint64_t waited_ns);
static inline void policy_note_waiter(policy *pol) {
    pol->waited_until = pol->clock + RECENT_WAIT_TOUCHES;
}

/* Settling (calm.c). `unmapped_bytes` would have to be mapped first. */
static inline void policy_note_move(policy *pol) {
    pol->calm.moved_at = pol->clock;
}
bool policy_is_calm(const policy *pol, size_t unmapped_bytes);
void policy_put_off_settling(policy *pol);
bool policy_may_try_settling(const policy *pol);
void policy_note_unsettled(policy *pol, uint64_t settled_uses);

/* Whether an evicted page should stay unmapped (laziness.c). */
void policy_note_launch(policy *pol, bool open);
bool policy_maps_lazily(const policy *pol);

typedef enum fetch_choice { USE_IN_PLACE, FETCH, FETCH_UNLESS_FAR } fetch_choice;

/* Both are for a block that a kernel, if known, is about to use. */
touch policy_touch(const policy *pol, const kernel *k, const trail *tr);
fetch_choice policy_choose(const kernel *k, touch kind, bool fits_budget);
/* Whether the block's next touch after this one is too far off to deserve frames. */
bool policy_is_far(const policy *pol, trail *tr);

/* Sums up the forecasts of a page's blocks: if the first gives true, call the second for each, then the
 * third. `free_at` begins as 0, and keeps the last of their frees. */
bool outlook_begin(const policy *pol, outlook *o, bool small);
void outlook_add(const policy *pol, outlook *o, trail *tr, bool only_if_foreseen, uint64_t *free_at);
void outlook_end(outlook *o, uint64_t free_at);

typedef struct page_view {
    void *page;
    const outlook *outlook;
    size_t number; /* pages that are neighbours have adjacent ones */
    bool has_clean_copy, on_card, on_disk;
    bool unwanted; /* a caller asked to be rid of it */
} page_view;

/* The distance to the page's next use; without a forecast, since its last. */
uint64_t policy_next_use(const policy *pol, const outlook *o);
void policy_begin_survey(policy *pol, situation *s, int64_t free_frames, size_t frame_limit,
                         size_t used_pages, size_t fetching);
void policy_offer_evicted(const policy *pol, situation *s, const page_view *view);
void policy_offer_resident(const policy *pol, situation *s, const page_view *view);
void policy_decide(policy *pol, const situation *s, plan *out);

#endif
