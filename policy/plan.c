#include "policy/plan.h"

static uint64_t score(const candidate *c) {
    return c->distance + c->bias;
}

static void rank(ranking *r, candidate c, bool furthest) {
    size_t i = r->count;
    for (; i > 0 && (furthest ? score(&c) > score(&r->best[i - 1]) : score(&c) < score(&r->best[i - 1])); i--)
        if (i < RANKED)
            r->best[i] = r->best[i - 1];
    if (i < RANKED)
        r->best[i] = c;
    r->count += r->count < RANKED;
}

void plan_rank_nearest(ranking *r, candidate c) {
    rank(r, c, false);
}

void plan_rank_furthest(ranking *r, candidate c) {
    rank(r, c, true);
}

static int64_t growth_within(const growth *g, uint64_t distance) {
    return distance == DISTANCE_NOW ? 0 : g->pages[min_of((distance - 1) / g->step, GROWTH_STEPS - 1)];
}

/* Counts on from `count`, up to the first page that is needed later. */
static size_t needed_within(const situation *s, size_t count, uint64_t distance) {
    while (count < s->needed.count && s->needed.best[count].distance <= distance)
        count++;
    return count;
}

static int64_t headroom_frames(const situation *s) {
    return (int64_t)s->lookahead / 2;
}

/* After callers had to wait, the forecast is missing or wrong: keep a few frames for the next surprise. */
static int64_t headroom(const situation *s) {
    return s->callers_waited ? headroom_frames(s) : 0;
}

static bool would_be_next_victim(const situation *s, const candidate *c) {
    return s->victims.count && c->distance + c->distance / 4 > s->victims.best[0].distance;
}

/* The least time to spare within a period, if the link carried pages without rest from now on. It is negative
 * if the job would have to wait. Each page that comes in or is allocated may need a victim as well. */
static int64_t slack_ns(const situation *s) {
    int64_t least = INT64_MAX;
    size_t fetches = 0;
    for (size_t i = 0; i < GROWTH_STEPS; i++) {
        fetches = needed_within(s, fetches, (i + 1) * s->growth.step);
        int64_t evictions = (int64_t)(fetches + s->growth.pages[i]) - s->free_frames;
        int64_t pages = evictions > (int64_t)fetches ? evictions : (int64_t)fetches;
        int64_t spare_ns = (int64_t)(i ? s->growth.ns[i - 1] : 0) - pages * (int64_t)s->page_ns;
        least = pages && spare_ns < least ? spare_ns : least;
    }
    return least;
}

/* How many pages may wait for their use. A link that is mostly idle works further ahead of a burst. */
static size_t window_of(const situation *s, int64_t slack) {
    bool has_time = !s->packs && 2 * s->overflow * s->page_ns < s->growth.ns[GROWTH_STEPS - 1];
    size_t backlog = has_time && slack < 0 ? (size_t)-slack / s->page_ns : 0;
    return min_of(s->lookahead + backlog, WIDEST_WINDOW_RATIO * s->lookahead);
}

/* Returns the frames left. Optional pages get only those that no needed page could use. */
static int64_t plan_fetches(const situation *s, size_t window, plan *out) {
    int64_t left = s->free_frames;
    size_t taken = 0;
    for (; taken < s->needed.count; taken++) {
        const candidate *c = &s->needed.best[taken];
        /* The headroom is refilled by evictions, so spending it on far pages would never end. These leave it
         * even while nobody waits, because blocks fall on a few pages more or fewer in each period. */
        bool near = s->ahead + taken < window && !would_be_next_victim(s, c);
        int64_t kept = near ? 0 : headroom_frames(s);
        if (c->distance != DISTANCE_NOW && left <= growth_within(&s->growth, c->distance) + kept)
            break;
        out->fetch[out->fetch_count++] = c->page;
        left--;
    }
    for (size_t i = 0; i < s->optional.count && out->fetch_count < RANKED; i++) {
        const candidate *c = &s->optional.best[i];
        bool outranked = taken < s->needed.count && s->needed.best[taken].distance <= c->distance;
        if (outranked || left <= growth_within(&s->growth, c->distance) + headroom(s))
            break;
        out->fetch[out->fetch_count++] = c->page;
        left--;
    }
    return left;
}

/* Raises the count of victims towards `deficit`, as far as they are needed no sooner than `beyond`. */
static void cover(const situation *s, size_t *count, int64_t deficit, uint64_t beyond) {
    while ((int64_t)*count < deficit && *count < s->victims.count &&
           s->victims.best[*count].distance >= beyond)
        ++*count;
}

static void cover_lookahead(const situation *s, size_t *count, size_t asked, size_t window) {
    size_t fetches = asked;
    int64_t room = (int64_t)excess(window, s->ahead) + (int64_t)asked;
    for (size_t i = 0; i < GROWTH_STEPS; i++) {
        uint64_t distance = (i + 1) * s->growth.step;
        fetches = needed_within(s, fetches, distance);
        int64_t inflow = (int64_t)fetches + s->growth.pages[i];
        cover(s, count, (inflow < room ? inflow : room) - s->free_frames, distance + distance / 4);
        if (inflow >= room)
            return;
    }
}

/* A period may have several peaks, as with accumulation, and a page that is needed before the highest can
 * still make way for an earlier one. Frames lent to pages fetched early come back before a peak. Evicting for
 * them too would only free frames for still earlier fetches, without end. */
static void cover_peaks(const situation *s, size_t *count) {
    const growth *g = &s->growth;
    for (size_t i = 0; i < GROWTH_STEPS; i++) {
        uint64_t distance = (i + 1) * g->step;
        if (!i || g->pages[i] > g->pages[i - 1])
            cover(s, count, (int64_t)g->pages[i] - s->free_frames - (int64_t)s->ahead,
                  distance + min_of(distance / 2, s->period / 8));
    }
}

size_t plan_asked(const situation *s) {
    return needed_within(s, 0, DISTANCE_NOW);
}

void plan_make(const situation *s, plan *out) {
    out->fetch_count = out->evict_count = 0;
    out->blocked = false;
    out->coming_pages = min_of(s->growth.pages[GROWTH_STEPS / MAPPED_AHEAD_DIVISOR], MOST_PAGES_MAPPED_AHEAD);
    int64_t slack = s->period ? slack_ns(s) : 0;
    out->slack_ns = slack > 0 ? (uint64_t)slack : 0;
    size_t window = window_of(s, slack);
    int64_t frames_left = plan_fetches(s, window, out);

    size_t asked = plan_asked(s), count = 0;
    while (count < s->victims.count && s->victims.best[count].distance == DISTANCE_NEVER)
        count++;
    size_t unwanted = count;
    cover(s, &count, (int64_t)asked - s->free_frames, 0);
    if (s->period) {
        cover_lookahead(s, &count, asked, window);
        cover_peaks(s, &count);
    }
    if (s->callers_waited)
        cover(s, &count, headroom(s) - frames_left, s->period / 4 + s->lookahead);
    size_t choices = s->any_victim && count > unwanted ? s->victims.count : count;
    for (size_t i = 0; i < choices && out->evict_count < count; i++)
        if (s->victims.best[i].ready)
            out->evict[out->evict_count++] = s->victims.best[i].page;
    out->blocked = out->evict_count < count;
}
