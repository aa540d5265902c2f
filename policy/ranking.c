/* Ranks the pages for a plan. The eviction rule is policy_offer_resident. */
#include "policy/clean.h"
#include "policy/packing.h"
#include "policy/policy.h"

/* A block whose guess has passed is taken to be needed as far ahead as that was ago. So is a page that is
 * being filled: once it had left, each of the next blocks would begin another page. */
uint64_t policy_next_use(const policy *pol, const outlook *o) {
    const forecast *fc = &pol->forecast;
    uint64_t distance = o->use_at ? o->use_at - fc->cursor : UINT64_MAX;
    if (o->due_at)
        distance = min_of(distance, o->due_at - fc->now);
    if (o->overdue_at)
        distance = min_of(distance, fc->now - o->overdue_at + 1);
    if (o->roomy && o->born_at && fc->now - o->born_at < RARE_AFTER)
        distance = min_of(distance, fc->now - o->born_at + 1);
    return distance == UINT64_MAX ? policy_distance(pol, pol->clock - o->used_at) : distance;
}

/* Strictly by distance, a loop would page one unbroken run of its blocks, and leave the link idle for the
 * rest of its time. So each page counts as up to several times as far. A job whose memory rises and falls,
 * and that writes what it evicts, loses more by straying from the order of need. */
static uint64_t spread_bias(const policy *pol, const situation *s, const page_view *view, uint64_t distance) {
    bool is_level =
        forecast_is_complete(&pol->forecast) && s->growth.swing <= s->overflow / LEVEL_WITHIN_PART;
    if (pol->packing.on || !(is_level || pol->unchanged_share >= READ_ONLY_SHARE))
        return 0;
    return SPREAD_RATIO * distance * page_scatter(view->number) / 256;
}

/* While the ring is too small, any page should leave and be packed. Otherwise those take turns that are. */
static bool leaves_cheaply(const policy *pol, const page_view *view) {
    return view->has_clean_copy &&
           (pol->packing.on ? !pol->packing.lacks_ring && packing_suits(pol, view->outlook)
                            : clean_is_proven(view->outlook));
}

void policy_begin_survey(policy *pol, situation *s, int64_t free_frames, size_t frame_limit,
                         size_t used_pages, size_t fetching) {
    size_t ahead = frame_limit / (pol->needs_disk ? FRAMES_PER_DISK_LOOKAHEAD : FRAMES_PER_LOOKAHEAD);
    *s = (situation){.period = forecast_period(&pol->forecast),
                     .free_frames = free_frames,
                     .ahead = fetching,
                     .overflow = excess(used_pages, frame_limit),
                     .lookahead = pol->prefetch ? min_of(ahead, MOST_LOOKAHEAD) : 0,
                     .packs = pol->packing.on,
                     .callers_waited = pol->clock < pol->waited_until && !pol->victim_streamed,
                     .any_victim = pol->any_victim};
    forecast_growth(&pol->forecast, used_pages, s->period, &s->growth);
}

/* A page that is packed on the card comes quickly, so those that need the link go ahead of it. One on
 * the disk goes ahead of both, and cannot be used in place. */
void policy_offer_evicted(const policy *pol, situation *s, const page_view *view) {
    const outlook *o = view->outlook;
    uint64_t cursor = pol->forecast.cursor;
    bool fetched = (!pol->victim_streamed && o->stream_gap < pol->far_from) || !clean_is_likely(pol, o);
    uint64_t need_at = view->on_disk || (o->fetchable && fetched) ? o->use_at : o->need_at;
    uint64_t later = pol->needs_disk && !view->on_disk ? READ_SOONER_RATIO - 1 : view->on_card;
    if (need_at)
        plan_rank_nearest(&s->needed, (candidate){.page = view->page,
                                                  .distance = need_at - cursor,
                                                  .bias = later * (need_at - cursor)});
    else if (o->fetchable || o->sparse)
        plan_rank_nearest(&s->optional, (candidate){.page = view->page, .distance = o->use_at - cursor});
}

void policy_offer_resident(const policy *pol, situation *s, const page_view *view) {
    const outlook *o = view->outlook;
    uint64_t distance = view->unwanted ? DISTANCE_NEVER : policy_next_use(pol, o), bias = 0;
    /* A page that leaves without a copy costs half as much to send away and fetch again. */
    if (!view->unwanted && !o->prefetched)
        bias = spread_bias(pol, s, view, distance) + (leaves_cheaply(pol, view) ? distance : 0);
    s->hot += distance < s->period && !view->has_clean_copy &&
              distance + policy_distance(pol, pol->clock - o->used_at) <
                  min_of(s->period / HOT_DIVISOR, HOT_WITHIN);
    s->ahead += o->prefetched && o->use_at && (!s->needed.count || distance <= s->needed.best[0].distance);
    bool streamed = o->streak >= STREAMED_FROM_STREAK && clean_is_likely(pol, o);
    plan_rank_furthest(
        &s->victims,
        (candidate){.page = view->page, .distance = distance, .bias = bias, .streamed = streamed});
}

/* A kernel that streams carries a page over the link whether it is fetched or not. So a fetch pays only if
 * the page comes back well before the victim does, or needs no victim. */
void policy_decide(policy *pol, const situation *s, plan *out) {
    const candidate *victim = s->victims.count ? s->victims.best : &(candidate){.ready = true};
    pol->victim_streamed = victim->streamed;
    pol->far_from = victim->distance / 4 * (victim->streamed ? 1 : 3);
    if (s->free_frames > (int64_t)(s->growth.pages[GROWTH_STEPS - 1] + s->lookahead))
        pol->far_from = UINT64_MAX;
    plan_make(s, out);
    pol->any_victim &= !victim->ready;
}
