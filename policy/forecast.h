/* Predicts when each block is needed next. Pure: it knows no driver and no clock.
 *
 * The history is a ring of records, one for each allocation, touch and free of a large block, and each
 * block's records are linked. The cursor is the earlier record that the present resembles, so the records
 * after it are the forecast, and their distance from it is the unit of time. A block that already lived at
 * the cursor is predicted from its own records. A newer one is predicted from those of its twin, the block
 * that was allocated at the same point of the sequence; neither addresses nor sizes have to repeat. When
 * touches are not where the cursor expects them, it jumps to an earlier touch of the block or of its twin:
 * one that they agree on, and that has a similar past. */
#ifndef EBB_POLICY_FORECAST_H
#define EBB_POLICY_FORECAST_H

#include <stdbool.h>
#include <stddef.h>

#include "ebbtide.h"
#include "policy/tuning.h"

/* A block's records. */
typedef struct trail {
    uint64_t first, last; /* its own */
    uint64_t twin;        /* the first of the block that was allocated in its place one period before */
    uint64_t hint;        /* where the last search ended, among its own or another block's */
} trail;

typedef enum touch {
    TOUCH_BORN,
    TOUCH_FREED,
    TOUCH_FETCH,  /* by a kernel that needs device pages */
    TOUCH_STREAM, /* by one that runs on host pages at the speed of the link */
    TOUCH_SPARSE  /* by one that reads little of the block */
} touch;

typedef struct record record;
typedef struct record_chunk record_chunk;

enum { PROPOSALS = RECENT_PROPOSALS + CYCLE_PROPOSALS + TWIN_PROPOSALS };

/* A period that would explain an unexpected touch, and how many of those in a row it explains. */
typedef struct proposal {
    uint32_t period, votes;
    uint64_t voted_at;
} proposal;

typedef struct proposals {
    proposal each[PROPOSALS];
    unsigned count;
} proposals;

/* The longest rest after which blocks keep being touched again, such as an optimizer's state. It may
 * span several passes that look alike, and tells them apart. */
typedef struct cycle {
    uint64_t records;
    uint64_t ended_at; /* the last touch after such a rest */
    uint64_t reached;  /* the record of that rest up to which the job has since repeated it */
} cycle;

typedef struct forecast {
    record *records;
    record_chunk *chunks;
    uint64_t work_ns;     /* that the launches so far would have taken with all pages on the device */
    uint64_t capacity;    /* a power of two */
    uint64_t oldest;      /* the first record that is still there */
    uint64_t now;         /* the newest record; they count from 1 */
    uint64_t cursor;      /* 0 while the present resembles nothing */
    uint64_t furthest;    /* the cursor's highest value since it last jumped */
    uint64_t furthest_at; /* the newest record when it got there */
    uint64_t short_since; /* from this record on, the period has been shorter than RARE_AFTER */
    uint64_t epoch;       /* changes when predictions made earlier may be wrong */
    uint64_t jump_to;     /* where the last touch would have put the cursor, had it been believed */
    uint64_t anchored_at; /* the last record of an old and rarely touched block that the cursor expected */
    uint64_t unknown_at;  /* the last touch of a block that had no record */
    unsigned misses;      /* two for each unexpected record, less one for each expected */
    proposals proposed;   /* by the last unexpected touch of a rarely touched block */
    cycle cycle;
} forecast;

typedef struct sighting {
    touch kind;
    uint64_t serial, kernel;
    size_t bytes, used_pages;
} sighting;

typedef struct prediction {
    uint64_t at; /* the record that stands for the next touch or the free; 0 if unknown */
    touch kind;
    uint64_t gap; /* from there to the touch after it; UINT64_MAX if the block is freed first */
} prediction;

/* The most by which the pages in use will exceed the present ones up to each distance, and how long the job
 * takes to get there if it never waits. */
typedef struct growth {
    uint64_t step;
    uint64_t swing;               /* from the fewest pages in use to the most */
    uint32_t pages[GROWTH_STEPS]; /* [i]: within (i + 1) * step */
    uint64_t ns[GROWTH_STEPS];
} growth;

bool forecast_init(forecast *fc);
void forecast_destroy(forecast *fc);
/* `tr` is zeroed before a block's first sighting. */
void forecast_note(forecast *fc, trail *tr, const sighting *seen);
bool forecast_follows_twin(const forecast *fc, const trail *tr);
/* Whether the block is old and was touched just now, as a library's workspace always is. */
bool forecast_is_scratch(const forecast *fc, const trail *tr);
/* Whether the block's allocation is all that has been seen of it. */
bool forecast_is_untouched(const forecast *fc, const trail *tr);
prediction forecast_next(const forecast *fc, trail *tr);
/* For a block with no forecast: where its next touch would be if its last interval repeats. It may have
 * passed. */
uint64_t forecast_guess(const forecast *fc, const trail *tr);
void forecast_growth(const forecast *fc, uint64_t used_pages, uint64_t horizon, growth *out);

static inline uint64_t forecast_period(const forecast *fc) {
    return fc->cursor ? fc->now - fc->cursor : 0;
}

/* If not, the cursor is lost, or on a detour such as an evaluation. */
static inline bool forecast_spans_cycle(const forecast *fc) {
    return forecast_period(fc) > fc->cycle.records / 2;
}

/* Whether the last period has all that the job is known to come back to. */
static inline bool forecast_is_complete(const forecast *fc) {
    return forecast_spans_cycle(fc) && fc->unknown_at <= fc->cursor;
}

#endif
