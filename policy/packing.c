#include "policy/packing.h"

#include <math.h>

double packing_most_share(const policy *pol, uint64_t page_link_ns) {
    double share = pol->needs_disk ? 1 : 1 - (double)TURN_NS / (double)(page_link_ns + 1);
    return fmin(share, MOST_PACKED_SHARE);
}

void packing_stop(policy *pol) {
    packing *k = &pol->packing;
    *k = (packing){.setbacks = (unsigned)min_of(k->setbacks + k->on, MOST_PACKING_SETBACKS)};
}

/* The next try would probably end alike. */
static void give_up(policy *pol) {
    pol->packing.setbacks += MOST_PACKING_SETBACKS / 2;
    packing_stop(pol);
}

/* The launches are charged as they come, since a part of a period may have few of them and much on the link.
 */
static void earn(packing *k, const stretch *last, uint64_t page_link_ns) {
    double launches_time = last->launches * (double)PACKED_LAUNCH_NS / (double)(page_link_ns + 1);
    double kept = fmax(1 - last->link_time / PAGES_AVERAGED, 0);
    k->raw = (stretch){.link_time = kept * k->raw.link_time + last->link_time,
                       .time = kept * k->raw.time + last->time,
                       .launches = kept * k->raw.launches + last->launches};
    k->credit = fmax(k->credit + last->link_time - last->time * BUSY_LINK_SHARE, 0);
    k->gain = fmin(fmax(k->gain + last->link_time - launches_time, 0), k->credit);
}

void packing_note_unchanged(policy *pol, stretch last, uint64_t page_link_ns) {
    packing *k = &pol->packing;
    last.time = fmin(last.time, LONGEST_IDLE_PAGES);
    if (pol->needs_disk)
        last.time = last.launches = 0;
    if (!k->on) {
        earn(k, &last, page_link_ns);
        return;
    }
    k->credit = fmin(k->credit + last.link_time, k->level);
    double raw_time = fmax(k->raw.time, k->raw.link_time); /* the launches may have run ahead of the device */
    if (k->raw.launches > 0)
        k->lead = fmin(k->lead + last.launches * raw_time / k->raw.launches - last.time, 2 * k->level);
    if (k->lead < 0) {
        give_up(pol);
    } else if ((double)++k->unchanged > PACKING_PROVEN_AFTER * k->level) {
        k->setbacks /= 2;
        k->unchanged = 0;
    }
}

void packing_note_copied(policy *pol) {
    packing *k = &pol->packing;
    k->credit -= pol->needs_disk ? 0 : k->on ? 1 : CREDIT_PER_COPY;
    if (k->credit < 0)
        packing_stop(pol);
}

void packing_note_packed(policy *pol, outlook *o, bool small_enough) {
    packing *k = &pol->packing;
    o->refused = !small_enough;
    k->refusals = small_enough ? k->refusals / 2 : k->refusals + 1;
    if (k->on && k->refusals >= REFUSALS_TO_STOP)
        give_up(pol);
}

void packing_note_launch(policy *pol, size_t pages) {
    pol->packing.most_launched = max_of(pol->packing.most_launched, pages);
}

bool packing_is_earned(const policy *pol, size_t excess_pages) {
    const packing *k = &pol->packing;
    if (pol->needs_disk && !k->setbacks)
        return !k->on;
    return !k->on && excess_pages && forecast_period(&pol->forecast) &&
           k->credit >= (double)((excess_pages + BURST_PAGES) << k->setbacks) &&
           k->gain >= (double)excess_pages / 2;
}

void packing_start(policy *pol, size_t used_pages) {
    packing *k = &pol->packing;
    k->on = true;
    k->credit = k->level = 2.0 * (double)used_pages; /* each may be packed in both places */
    k->lead = 2 * k->level;                          /* the first rounds, which pack them, are slow */
}

bool packing_auditions(policy *pol) {
    if (pol->packing.on)
        return true;
    if (pol->clock >= pol->audition.next) {
        pol->audition.until = pol->clock + AUDITION_TOUCHES;
        pol->audition.gap = AUDITION_GAP_RATIO * max_of(pol->audition.gap, AUDITION_TOUCHES);
        pol->audition.next = pol->audition.until + pol->audition.gap;
    }
    return pol->clock < pol->audition.until;
}

uint64_t packing_window(const policy *pol) {
    return max_of(RESERVE_PERIODS * pol->packing.longest_period, RECENT_TOUCHES);
}

bool packing_finds_idle(const policy *pol, const outlook *o) {
    return policy_distance(pol, pol->clock - o->used_at) > packing_window(pol);
}

void packing_note_excess(policy *pol, size_t excess_pages) {
    packing *k = &pol->packing;
    if (excess_pages)
        k->exceeded_at = pol->forecast.now;
    else if (k->on && pol->forecast.now - k->exceeded_at > packing_window(pol))
        packing_stop(pol);
}

void packing_note_survey(policy *pol, const situation *s, size_t pending) {
    packing *k = &pol->packing;
    k->longest_period = max_of(k->longest_period, s->period);
    if (pol->forecast.now >= k->window_end) {
        uint64_t periods =
            min_of(++k->windows, RESERVE_PERIODS); /* what it needs at first is soon forgotten */
        k->window_end = pol->forecast.now + max_of(periods * s->period, RECENT_TOUCHES);
        k->reserves[1] = k->reserves[0];
        k->reserves[0] = 0;
    }
    k->hot += ((double)s->hot - k->hot) / SURVEYS_AVERAGED;
    /* Blocks fall on a few pages more or fewer in each period, and the ring can lend those. */
    double coming = (double)excess(s->growth.pages[GROWTH_STEPS - 1], s->lookahead);
    k->coming += (coming - k->coming) / SURVEYS_AVERAGED;
    size_t ring =
        max_of(s->lookahead + PAGES_IN_TURN, max_of(pending, k->most_launched) + PAGES_BESIDE_LAUNCH);
    if (pol->needs_disk) /* a launch waits long for its pages there, and the next ones' are read meanwhile */
        k->reserves[0] = k->reserves[1] =
            (size_t)k->hot + ring + min_of(s->lookahead / 2, pol->disk.pages / READS_PER_WAITING_FRAME);
    else
        k->reserves[0] = max_of(k->reserves[0], (size_t)(k->hot + k->coming) + ring);
    k->most_launched = 0;
}

size_t packing_most_frames(const policy *pol, size_t frame_limit) {
    const packing *k = &pol->packing;
    return k->on ? excess(frame_limit, max_of(k->reserves[0], k->reserves[1])) : 0;
}

/* The frames that are left once the store, the bare pages and the reserve have theirs. */
static double surplus(const policy *pol, const packed_census *c) {
    return (double)packing_most_frames(pol, c->frame_limit) - c->device_frames -
           fmax(0, (double)c->bare_pages - pol->packing.hot);
}

size_t packing_room(const policy *pol, const packed_census *c, size_t host_frames) {
    double pages_per_frame = c->on_host ? (double)c->on_host / fmax(c->host_frames, 1) : 1;
    return (size_t)fmax(((double)host_frames + surplus(pol, c)) * pages_per_frame, 0);
}

bool packing_suits(const policy *pol, const outlook *o) {
    return pol->packing.on && !o->refused && !o->sparse;
}

/* The pages on the host are scattered, so that the link is busy throughout. Their share stays the same while
 * two pages change places. A page keeps its place near the edge, since packing it again costs more. */
bool packing_prefers_device(const policy *pol, const packed_census *c, size_t number, bool is_there,
                            bool is_on_host) {
    double all = c->device_frames + c->host_frames;
    double beyond = all - (double)packing_most_frames(pol, c->frame_limit) + (c->on_host ? 1 : 0);
    if (beyond <= 0 || all <= 0)
        return true;
    double margin = is_there ? -SCATTER_MARGIN : is_on_host ? SCATTER_MARGIN : 0;
    return page_scatter(number) / 256.0 >= beyond / all * (1 + margin);
}

void packing_note_census(policy *pol, const packed_census *c) {
    packing *k = &pol->packing;
    k->lacks_ring = surplus(pol, c) < 0 && (double)c->bare_pages > k->hot + 1;
    k->lacked_at = k->lacks_ring ? pol->forecast.now : k->lacked_at;
}

/* The surplus comes and goes within a period, and a page that loses its copy would be packed again. */
bool packing_keeps_copy(const policy *pol, const packed_census *c) {
    return c->on_host || surplus(pol, c) < SURPLUS_FRAMES ||
           pol->forecast.now - pol->packing.lacked_at < packing_window(pol);
}
