#include "policy/policy.h"

#include <stdlib.h>

#include "policy/clean.h"

bool policy_init(policy *pol) {
    pol->kernels = calloc(1, sizeof *pol->kernels);
    pol->layouts = calloc(LAYOUT_SLOTS, sizeof *pol->layouts);
    return pol->kernels && pol->layouts && forecast_init(&pol->forecast);
}

void policy_destroy(policy *pol) {
    forecast_destroy(&pol->forecast);
    free(pol->kernels);
    free(pol->layouts);
    pol->kernels = NULL;
    pol->layouts = NULL;
}

void policy_note(policy *pol, trail *tr, const sighting *seen) {
    pol->clock++;
    pol->recorded_share += ((tr != NULL) - pol->recorded_share) / (double)min_of(pol->clock, RECENT_TOUCHES);
    if (tr)
        forecast_note(&pol->forecast, tr, seen);
}

void policy_note_page(policy *pol, outlook *o, touch kind) {
    o->epoch = 0;
    if (kind == TOUCH_FREED)
        return;
    o->used_at = pol->clock;
    if (kind == TOUCH_BORN)
        o->born_at = pol->forecast.now;
    if (kind != TOUCH_SPARSE)
        o->streak = (uint8_t)(kind == TOUCH_STREAM ? min_of(o->streak + 1, LONGEST_STREAK) : o->streak / 2);
    pol->fetched_ahead -= o->prefetched && pol->fetched_ahead;
    o->prefetched = false;
}

void policy_note_wait(policy *pol, uint64_t waited_ns) {
    pol->any_victim |= waited_ns > ANY_VICTIM_AFTER_NS;
}

/* Mapping a host page costs more than copying it. A block that comes and goes never earns that back. A packed
 * page cannot be streamed, except to try once whether the kernel reads only a little of it. */
touch policy_touch(const policy *pol, const kernel *k, const trail *tr) {
    touch kind = !k || (tr && forecast_follows_twin(&pol->forecast, tr)) ? TOUCH_FETCH : kernel_touch(k);
    if (kind == TOUCH_STREAM && pol->packing.on && (k->tried || k->timing || k->runs < RUNS_BEFORE_TRIAL))
        return TOUCH_FETCH;
    return kind;
}

fetch_choice policy_choose(const kernel *k, touch kind, bool fits_budget) {
    if (kind == TOUCH_SPARSE)
        return USE_IN_PLACE;
    /* Part of what cannot fit is fetched only for a kernel known to need it: it may be a few rows of a table.
     */
    if (!fits_budget)
        return k && k->verdict == KERNEL_FETCHES ? FETCH : USE_IN_PLACE;
    return kind == TOUCH_FETCH ? FETCH : FETCH_UNLESS_FAR;
}

/* A wrong forecast would have streamed pages change places for nothing, so there the block's own past must
 * agree. */
bool policy_is_far(const policy *pol, trail *tr) {
    if (clean_is_rare(pol)) /* such a job keeps the link busy, and a run in place would wait for it */
        return false;
    const forecast *fc = &pol->forecast;
    prediction next = forecast_next(fc, tr);
    bool guessed = !next.at || pol->victim_streamed;
    return (next.at && (next.kind == TOUCH_FREED || next.at - fc->cursor >= pol->far_from)) ||
           (guessed && excess(forecast_guess(fc, tr), fc->now) >= pol->far_from);
}
