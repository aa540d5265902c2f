#include "policy/forecast.h"

#include <stdlib.h>

enum { CHUNK = 32 };

/* What so many records share. */
struct record_chunk {
    uint64_t work_ns; /* as of the first */
    uint32_t peak_pages;
};

struct record {
    uint32_t serial, twin_serial, tag;
    uint32_t previous, next, twin; /* distances; 0 for none */
    uint32_t units;                /* the block's size */
    uint32_t used_pages : 29, kind : 3;
};

static record *at(const forecast *fc, uint64_t position) {
    return &fc->records[position & (fc->capacity - 1)];
}

static record_chunk *chunk_at(const forecast *fc, uint64_t position) {
    return &fc->chunks[(position & (fc->capacity - 1)) / CHUNK];
}

/* Moves the history to a ring of a larger power of two. False, with nothing changed, if malloc fails. */
static bool enlarge(forecast *fc, uint64_t capacity) {
    forecast old = *fc;
    fc->records = calloc(capacity, sizeof(record));
    fc->chunks = calloc(capacity / CHUNK, sizeof(record_chunk));
    fc->capacity = capacity;
    if (!fc->records || !fc->chunks) {
        forecast_destroy(fc);
        *fc = old;
        return false;
    }
    for (uint64_t position = excess(old.now, old.capacity) + 1; position <= old.now; position++) {
        *at(fc, position) = *at(&old, position);
        *chunk_at(fc, position) = *chunk_at(&old, position);
    }
    forecast_destroy(&old);
    return true;
}

bool forecast_init(forecast *fc) {
    *fc = (forecast){.oldest = 1, .epoch = 1};
    return enlarge(fc, FIRST_HISTORY_RECORDS);
}

void forecast_destroy(forecast *fc) {
    free(fc->records);
    free(fc->chunks);
    *fc = (forecast){0};
}

static bool kept(const forecast *fc, uint64_t position) {
    return position >= fc->oldest;
}

/* A block that comes back after its records have gone shows that the period may be that long. The margin
 * keeps a chunk's peak, and the context before a record, from being overwritten first. */
static void keep_history(forecast *fc, const trail *tr) {
    enum { MARGIN = 2 * CHUNK + RECORDS_COMPARED };
    uint64_t needed = tr->last && !kept(fc, tr->last) ? (fc->now - tr->last) / 8 * 9 + MARGIN : 0;
    if (needed > fc->capacity && needed <= MOST_HISTORY_RECORDS)
        enlarge(fc, UINT64_C(2) << floor_log2(needed - 1));
    fc->oldest = max_of(fc->oldest, excess(fc->now + 2 + MARGIN, fc->capacity));
}

static uint64_t back(const forecast *fc, uint64_t position, uint32_t distance) {
    return distance && kept(fc, position - distance) ? position - distance : 0;
}

static uint64_t before(const forecast *fc, uint64_t position) {
    return back(fc, position, at(fc, position)->previous);
}

/* Moves along a chain to its first record after the cursor, or to its last if there is none. */
static uint64_t seek(const forecast *fc, uint64_t position) {
    while (before(fc, position) > fc->cursor)
        position = before(fc, position);
    while (position <= fc->cursor && at(fc, position)->next)
        position += at(fc, position)->next;
    return position;
}

/* A block that lives for just one period, as a growing cache does, still follows its twin. */
static bool lived_at_cursor(const forecast *fc, const trail *tr) {
    return tr->first && tr->first + (tr->twin ? EXPECTED_WITHIN : 0) <= fc->cursor;
}

/* A record of the block that predicts this one, or 0. */
static uint64_t model_of(const forecast *fc, const trail *tr) {
    uint64_t position = lived_at_cursor(fc, tr) ? tr->last : tr->twin;
    /* The cursor may have jumped back by whole periods: then the twin's twin stands there. */
    while (position != tr->last && kept(fc, position) && position > fc->cursor + EXPECTED_WITHIN)
        position = back(fc, position, at(fc, position)->twin);
    return kept(fc, position) ? position : 0;
}

/* Seeks in the chain that predicts this block. 0 if it has none. */
static uint64_t seek_model(const forecast *fc, trail *tr) {
    uint64_t model = fc->cursor ? model_of(fc, tr) : 0;
    if (!model)
        return 0;
    bool hinted = kept(fc, tr->hint) && at(fc, tr->hint)->serial == at(fc, model)->serial;
    return tr->hint = seek(fc, hinted ? tr->hint : model);
}

bool forecast_follows_twin(const forecast *fc, const trail *tr) {
    return tr->twin && !lived_at_cursor(fc, tr);
}

bool forecast_is_scratch(const forecast *fc, const trail *tr) {
    return fc->now - tr->last <= RARE_AFTER && tr->last - tr->first > 2 * RARE_AFTER;
}

bool forecast_is_untouched(const forecast *fc, const trail *tr) {
    return kept(fc, tr->last) && at(fc, tr->last)->kind == TOUCH_BORN;
}

prediction forecast_next(const forecast *fc, trail *tr) {
    uint64_t position = seek_model(fc, tr);
    if (position <= fc->cursor)
        return (prediction){0};
    const record *r = at(fc, position);
    uint64_t gap = r->next ? r->next : forecast_period(fc);
    if (r->next && at(fc, position + r->next)->kind == TOUCH_FREED)
        gap = UINT64_MAX;
    return (prediction){.at = position, .kind = (touch)r->kind, .gap = gap};
}

uint64_t forecast_guess(const forecast *fc, const trail *tr) {
    uint64_t earlier = kept(fc, tr->last) ? before(fc, tr->last) : 0;
    return earlier ? 2 * tr->last - earlier : tr->last;
}

/* The next allocation after the cursor, or one of the next few if it has the very size. */
static uint64_t find_twin(const forecast *fc, uint32_t units) {
    uint64_t first = 0;
    int choices = 0;
    for (uint64_t p = fc->cursor + 1;
         p <= min_of(fc->cursor + EXPECTED_WITHIN, fc->now) && choices < TWIN_CHOICES; p++) {
        if (at(fc, p)->kind != TOUCH_BORN)
            continue;
        if (at(fc, p)->units == units)
            return p;
        first = first ? first : p;
        choices++;
    }
    return first;
}

/* The record near the cursor that a touch or a free repeats, or 0. */
static uint64_t find_repeat(const forecast *fc, trail *tr) {
    uint64_t position = seek_model(fc, tr);
    if (!position)
        return 0;
    uint64_t ahead = position > fc->cursor ? position : 0;
    uint64_t behind = ahead ? before(fc, position) : position;
    uint64_t ahead_by = ahead ? ahead - fc->cursor : UINT64_MAX;
    uint64_t behind_by = behind ? 2 * (fc->cursor - behind) + EXPECTED_WITHIN / 4 : UINT64_MAX;
    if (min_of(ahead_by, behind_by) > EXPECTED_WITHIN)
        return 0;
    return ahead_by <= behind_by ? ahead : behind;
}

/* How much the records up to `position` resemble the newest. The same block, or its twin, says more than the
 * same kernel, which changes with the sizes. */
static unsigned resemblance(const forecast *fc, uint64_t position, bool by_twins) {
    unsigned score = 0;
    for (uint64_t i = 0; i < RECORDS_COMPARED && i < position; i++) {
        const record *then = at(fc, position - i);
        const record *now = at(fc, fc->now - i);
        score += (then->tag == now->tag) +
                 3U * (then->serial == now->serial || (by_twins && then->serial == now->twin_serial));
    }
    return score;
}

/* Operands of one launch were mostly made together, and would agree on anything, so they share one vote. */
static void propose(const forecast *fc, proposals *made, uint64_t position) {
    proposal *new = &made->each[made->count++];
    *new = (proposal){.period = (uint32_t)(fc->now - position), .votes = 1, .voted_at = fc->now};
    for (const proposal *old = fc->proposed.each; old < fc->proposed.each + fc->proposed.count; old++) {
        uint64_t since = fc->now - old->voted_at;
        uint64_t tolerance = min_of(SHORT_JUMP + since / 8, EXPECTED_WITHIN / 2);
        uint32_t votes = old->votes + (since >= VOTE_SPACING);
        if (new->period + tolerance - old->period <= 2 * tolerance && votes >= new->votes) {
            new->votes = votes;
            new->voted_at = votes > old->votes ? fc->now : old->voted_at;
        }
    }
}

/* Goes back along a chain until only a few of its records are left after the job's place in the cycle. */
static uint64_t skip_to_cycle(const forecast *fc, uint64_t position) {
    uint64_t lead = position;
    for (int i = 0; i < MOST_TOUCHES_SKIPPED && lead > fc->cycle.reached; i++) {
        lead = before(fc, lead);
        position = i < CYCLE_PROPOSALS / 2 ? position : before(fc, position);
    }
    return position;
}

static uint64_t apart(uint64_t one, uint64_t other) {
    return max_of(one, other) - min_of(one, other);
}

/* A block that was made and then rested may replace another, as in `x = f(x)`. That one was touched shortly
 * before, as this one is now: by the same kernel, and after a like rest. 0 if there is none. */
static uint64_t find_replaced(const forecast *fc, const trail *tr) {
    const record *newest = at(fc, fc->now);
    uint64_t made = before(fc, fc->now), found = 0, least = newest->previous / ALIKE_WITHIN_PART;
    if (newest->previous <= RARE_AFTER || !made || made - tr->first > EXPECTED_WITHIN)
        return 0;
    for (uint64_t p = made - 1; p + EXPECTED_WITHIN > tr->first && kept(fc, p); p--)
        if (at(fc, p)->tag == newest->tag && apart(at(fc, p)->previous, newest->previous) < least) {
            least = apart(at(fc, p)->previous, newest->previous);
            found = p;
        }
    return found;
}

/* The newest record was not expected. It may repeat an earlier one of its block, or one of its twin or of the
 * block that it replaces. */
static proposals propose_periods(const forecast *fc, const trail *tr) {
    proposals made = {0};
    uint64_t own = before(fc, fc->now), replaced = find_replaced(fc, tr);
    if (replaced) { /* its own records are then those of its making, which this one does not repeat */
        propose(fc, &made, replaced);
        own = 0;
    }
    for (; own && made.count < RECENT_PROPOSALS; own = before(fc, own))
        propose(fc, &made, own);
    own = skip_to_cycle(fc, own);
    for (; own && made.count < RECENT_PROPOSALS + CYCLE_PROPOSALS; own = before(fc, own))
        propose(fc, &made, own);
    uint64_t twins = kept(fc, tr->twin) ? tr->twin : 0;
    while (twins && made.count < PROPOSALS && at(fc, twins)->next)
        propose(fc, &made, twins += at(fc, twins)->next);
    return made;
}

/* Moves the cursor to a proposal that has enough votes and a past more similar than `score`. Among those that
 * are about as similar as the best, it takes the nearest to the job's place in the cycle. */
static void relocate(forecast *fc, const proposals *made, uint32_t votes, unsigned score, bool by_twins) {
    unsigned scores[PROPOSALS], best = 0;
    for (unsigned i = 0; i < made->count; i++) {
        const proposal *one = &made->each[i];
        scores[i] = one->votes >= votes ? resemblance(fc, fc->now - one->period, by_twins) : 0;
        best = (unsigned)max_of(best, scores[i]);
    }
    uint64_t found = 0;
    for (unsigned i = 0; i < made->count; i++) {
        uint64_t position = fc->now - made->each[i].period;
        if (scores[i] > score && scores[i] >= best - best / ALIKE_WITHIN_PART &&
            (!found || apart(position, fc->cycle.reached) < apart(found, fc->cycle.reached)))
            found = position;
    }
    if (found) {
        fc->cursor = fc->furthest = found;
        fc->furthest_at = fc->now;
        fc->misses = fc->proposed.count = 0;
        fc->epoch++;
    }
}

/* A short period explains the new blocks of any loop, and they outnumber the surprises, so the cursor is
 * never lost. A block that has rested for longer than that period is the only sign of a longer one. */
static bool outlasts_short_period(const forecast *fc) {
    return fc->now - fc->short_since > SHORT_DOUBTED_AFTER && forecast_period(fc) < at(fc, fc->now)->previous;
}

/* New blocks and much-used ones fit every layer of a model alike, so only a rarely touched block tells where
 * the job stands. One of those may be a stale pointer; several in a row that agree on the period are not. */
static void note_surprise(forecast *fc, const trail *tr, bool rare) {
    bool lost = !fc->cursor || fc->misses > LOST_AFTER_MISSES / 2;
    if (!rare && !lost && !outlasts_short_period(fc))
        return;
    proposals made = propose_periods(fc, tr);
    if (rare) {
        fc->proposed = made;
        relocate(fc, &made, VOTES_TO_JUMP, RECORDS_COMPARED / 4, true);
    }
    if (lost && (fc->misses || !fc->cursor))
        relocate(fc, &made, 1,
                 fc->cursor ? resemblance(fc, fc->cursor + 1, true)
                            : min_of(RECORDS_COMPARED, fc->now / 4) / 2 + 3,
                 true);
    if (fc->cursor && fc->misses && outlasts_short_period(fc)) /* the twins are that period's own choice */
        relocate(fc, &made, 1, resemblance(fc, fc->cursor + 1, false), false);
}

static void append(forecast *fc, trail *tr, const sighting *seen, uint32_t units) {
    uint64_t position = ++fc->now;
    record *r = at(fc, position);
    *r = (record){.serial = (uint32_t)seen->serial,
                  .twin_serial = kept(fc, tr->twin) ? at(fc, tr->twin)->serial : (uint32_t)seen->serial,
                  .tag = seen->kind <= TOUCH_FREED ? seen->kind
                                                   : (uint32_t)(seen->kernel ^ seen->kernel >> 32) | 2U,
                  .twin = seen->kind == TOUCH_BORN && tr->twin ? (uint32_t)(position - tr->twin) : 0,
                  .units = units,
                  .used_pages = (uint32_t)seen->used_pages,
                  .kind = seen->kind};
    if (kept(fc, tr->last))
        r->previous = at(fc, tr->last)->next = (uint32_t)(position - tr->last);
    tr->last = position;
    if (!tr->first) /* a block from before the history began has always lived */
        tr->first = seen->kind == TOUCH_BORN ? position : 1;
    record_chunk *chunk = chunk_at(fc, position);
    if (position % CHUNK == 0)
        *chunk = (record_chunk){.work_ns = fc->work_ns};
    chunk->peak_pages = (uint32_t)max_of(chunk->peak_pages, r->used_pages);
}

/* A stale pointer among a launch's arguments looks like a touch. So the cursor makes a long jump only when a
 * second touch lands near the first. */
static void follow(forecast *fc, uint64_t repeat) {
    bool near_cursor = repeat + SHORT_JUMP - fc->cursor <= 2 * SHORT_JUMP;
    bool confirmed = fc->jump_to && repeat - fc->jump_to - 1 < SHORT_JUMP;
    fc->cursor = near_cursor || confirmed ? repeat : fc->cursor;
    fc->jump_to = near_cursor || confirmed ? 0 : repeat;
}

/* A twin is only as right as the cursor was when it was chosen. A cache that is copied in each period would
 * hand such an error on for good, so a block with a past of its own counts for more. */
static bool contradicts_anchor(const forecast *fc, uint64_t repeat) {
    return repeat > fc->cursor + SHORT_JUMP && fc->anchored_at &&
           fc->now - fc->anchored_at <= RECORDS_COMPARED;
}

/* Touches that the cursor has just passed are no surprise, and pull it back. So it can circle among a few old
 * records for as long as the job keeps to their blocks, while the period grows without end. */
static bool is_circling(forecast *fc) {
    if (fc->cursor > fc->furthest) {
        fc->furthest = fc->cursor;
        fc->furthest_at = fc->now;
    }
    return fc->now - fc->furthest_at > CIRCLING_AFTER;
}

static bool is_alike(uint64_t rest, uint64_t to) {
    return apart(rest, to) <= to / ALIKE_WITHIN_PART;
}

/* One long rest is no cycle. It may end with a checkpoint, or with a stale pointer to an idle block. */
static bool has_rested_alike(const forecast *fc, uint64_t rest) {
    uint64_t position = before(fc, fc->now);
    for (int i = 0; i < TOUCHES_BETWEEN_RESTS && position; i++, position = before(fc, position))
        if (is_alike(at(fc, position)->previous, rest))
            return true;
    return false;
}

static void follow_cycle(forecast *fc) {
    cycle *c = &fc->cycle;
    const record *newest = at(fc, fc->now);
    uint64_t rest = newest->kind > TOUCH_FREED ? newest->previous : 0;
    if (newest->kind > TOUCH_FREED && !rest)
        fc->unknown_at = fc->now;
    if (fc->cursor < c->ended_at && forecast_spans_cycle(fc))
        c->reached = fc->cursor;
    if (!rest || rest > LONGEST_CYCLE)
        return;
    if (is_alike(rest, c->records) ||
        (rest < c->records ? fc->now - c->ended_at > 2 * c->records : has_rested_alike(fc, rest)))
        *c = (cycle){.records = rest, .ended_at = fc->now, .reached = fc->now - rest};
}

void forecast_note(forecast *fc, trail *tr, const sighting *seen) {
    uint32_t units = (uint32_t)(seen->bytes / EBB_ALIGNMENT);
    bool old = lived_at_cursor(fc, tr);
    bool rare = tr->last && fc->now - tr->last > RARE_AFTER;
    uint64_t repeat = 0;
    if (fc->cursor && seen->kind == TOUCH_BORN)
        repeat = tr->twin = find_twin(fc, units);
    else if (fc->cursor)
        repeat = find_repeat(fc, tr);
    if (repeat && (seen->kind == TOUCH_FREED) != (at(fc, repeat)->kind == TOUCH_FREED))
        repeat = 0;
    /* Long-lived blocks may have no twin or the wrong one, and a run of their frees says nothing of the
     * place. */
    bool free_due = fc->cursor && fc->cursor < fc->now && at(fc, fc->cursor + 1)->kind == TOUCH_FREED;
    if (!repeat && free_due && seen->kind == TOUCH_FREED) {
        repeat = fc->cursor + 1;
        rare = false;
    }
    keep_history(fc, tr);
    append(fc, tr, seen, units);
    follow_cycle(fc);

    if (repeat) {
        if (old || (repeat > fc->cursor && !contradicts_anchor(fc, repeat)))
            follow(fc, repeat);
        fc->misses -= fc->misses > 0;
        if (rare) /* the surprises before it were of blocks with a wrong twin */
            fc->proposed.count = 0;
        if (rare && old)
            fc->anchored_at = fc->cursor == repeat ? fc->now : 0;
    } else {
        fc->misses = (unsigned)min_of(fc->misses + 2, LOST_AFTER_MISSES + 1);
        if (seen->kind > TOUCH_FREED)
            note_surprise(fc, tr, rare);
    }
    if (fc->cursor && (fc->misses > LOST_AFTER_MISSES || !kept(fc, fc->cursor) || is_circling(fc))) {
        fc->cursor = 0;
        fc->epoch++;
    }
    if (!fc->cursor || forecast_period(fc) >= RARE_AFTER)
        fc->short_since = fc->now;
}

/* The pages in use may differ from those at the cursor, as they do when the batch has another length. That
 * difference is taken to last only until as many pages have been freed. */
void forecast_growth(const forecast *fc, uint64_t present, uint64_t horizon, growth *out) {
    out->step = horizon / GROWTH_STEPS + 1;
    uint64_t then = fc->cursor ? at(fc, fc->cursor)->used_pages : 0;
    uint64_t peak = present, freed = 0, position = fc->cursor + 1;
    for (size_t i = 0; i < GROWTH_STEPS; i++) {
        uint64_t end = fc->cursor ? min_of(fc->cursor + (i + 1) * out->step, fc->now) : 0;
        while (position <= end) {
            bool whole = position % CHUNK == 0 && out->step >= CHUNK / 2 && position + CHUNK <= fc->now;
            uint64_t pages = whole ? chunk_at(fc, position)->peak_pages : at(fc, position)->used_pages;
            freed = max_of(freed, excess(then, pages));
            peak = max_of(peak, excess(pages + excess(present, then + freed), excess(then, present + freed)));
            position += whole ? CHUNK : 1;
        }
        out->pages[i] = (uint32_t)(peak - present);
        out->ns[i] = fc->cursor ? excess(chunk_at(fc, end)->work_ns, chunk_at(fc, fc->cursor)->work_ns) : 0;
    }
    out->swing = freed + peak - present;
}
