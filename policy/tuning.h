/* Every constant of the policy, with its reason. None of them affects correctness. CONTRIBUTING.md says how
 * to judge a change. */
#ifndef EBB_POLICY_TUNING_H
#define EBB_POLICY_TUNING_H

#include "base/numbers.h"

/* ---- The forecast. Distances are in records. ---- */
enum {
    FIRST_HISTORY_RECORDS = 1 << 20, /* 32 MiB when full, and enough for 400,000 uses a period */
    MOST_HISTORY_RECORDS =
        1 << 24,           /* a block that rests for longer is idle, and says nothing of the period */
    EXPECTED_WITHIN = 48,  /* a touch this near the cursor is no surprise, since threads reorder a few ops */
    RECORDS_COMPARED = 24, /* to judge a place for the cursor: several ops, but less than a layer */
    ALIKE_WITHIN_PART =
        3,            /* of a score or a cycle; batches differ in kernels, and evaluations come between */
    TWIN_CHOICES = 3, /* allocations looked at for one of the same size, as one may be skipped */
    RECENT_PROPOSALS = 12, /* of a block's last touches, that a surprise may repeat: a few passes */
    CYCLE_PROPOSALS = 6,   /* and of those around the job's place in the cycle, which may have many passes */
    TWIN_PROPOSALS = 12,   /* and of its twin's first ones */
    MOST_TOUCHES_SKIPPED = 1024, /* on the way to that place; it keeps a surprise quick */
    VOTES_TO_JUMP = 3,           /* one or two surprises that agree may be stale pointers */
    TOUCHES_BETWEEN_RESTS = 16,  /* an optimizer that is not fused passes over its state several times */
    LONGEST_CYCLE = 1 << 20,     /* a hundred passes or so; a survey reads the peaks of a whole period */
    VOTE_SPACING = 10,           /* nearer surprises belong to one launch, and share a vote */
    SHORT_JUMP = 6,              /* the cursor follows one touch this far, about a launch's operands */
    LOST_AFTER_MISSES = 64,      /* a surprise counts two and a hit takes one off, so a third may be wrong */
    CIRCLING_AFTER = 384, /* a cursor that gets no further for several layers' records has lost its place */
    SHORT_DOUBTED_AFTER = 8192, /* a short period that lasts so long is more than a model being set up */
    RECENT_TOUCHES = 1024,      /* that tell how many touches make a record: several layers */
    RARE_AFTER = 96,            /* a block that was last touched this long ago was not just made or used */
    PIECES_FROM_PAGES =
        4,             /* a smaller block is forecast as one, and so is a use of more than this part of it */
    GROWTH_STEPS = 128 /* points in a period at which the coming peak is known */
};

/* ---- Ranking pages ---- */
enum {
    RANKED = 48,             /* the best of each kind that a plan sees: enough for several full queues */
    FRAMES_PER_SURVEY = 512, /* of each place, on average; that holds the lock for about 0.1 ms */
    SPREAD_RATIO = 3, /* so a page that is due in a quarter of a loop can outrank one that was just used */
    LEVEL_WITHIN_PART =
        4, /* of the overflow; a loop's temporaries take less, and a step's activations more */
    STREAMED_FROM_STREAK =
        5,              /* training reads a weight a few times between two writes, and stays below this */
    LONGEST_STREAK = 16 /* it outlasts one prompt that needs the page fetched */
};
#define READ_ONLY_SHARE 0.3 /* of evictions that are unchanged; training has fewer */

/* ---- Looking ahead ---- */
enum {
    FRAMES_PER_LOOKAHEAD = 24, /* frames that wait for their use are lost to the job, so about 4% may */
    MOST_LOOKAHEAD = 12,       /* twice the moves in transit keeps the link fed */
    WIDEST_WINDOW_RATIO = 4,   /* to that, before a burst; a wider one made no recorded job faster */
    RECENT_WAIT_TOUCHES = 256  /* for how long after a caller waited some frames are kept for the next */
};
#define LEAST_LAUNCH_NS (10 * MICROSECOND)      /* of a framework, however short its kernel is */
#define ANY_VICTIM_AFTER_NS (500 * MILLISECOND) /* a caller has waited longer than a poor choice costs */

/* ---- Mapping ahead of allocations ---- */
enum {
    MAPPED_AHEAD_DIVISOR = 8,     /* the part of a period to prepare for; later, frames change hands first */
    MOST_PAGES_MAPPED_AHEAD = 24, /* a few layers' results, so that one large block finds its pages ready */
    FRAMES_COMPARED_AHEAD = 64    /* for one such page; this keeps the time under the lock short */
};

/* ---- Fetch or use in place ---- */
enum {
    RESIDENT_SAMPLES = 3, /* the first run may include loading the module */
    PROMISING_RATIO = 24, /* the card is about 50 times as fast as the link, so this allows two passes */
    LOPSIDED_RATIO = 8,   /* a product with so small a side has too few rows to read the large one again */
    STREAMING_PASSES = 3, /* a run in place that takes no more has shown that it streams */
    SPARSE_DIVISOR = 2,   /* a mixture may read a quarter of its stacked experts */
    SPARSE_PERIODS = 4,   /* how far off a sparse read ranks: beyond any page that is read whole */
    STRIKES = 3,        /* slow runs in place before a verdict is revoked, as one may have shared the link */
    KERNEL_SLOTS = 8192 /* kernels and grids remembered; a model has a few hundred */
};
#define TIMING_NOISE_NS (200 * MICROSECOND) /* what a launch and its two events can add */

/* ---- Which operand of an oversized launch stays on the host ---- */
enum {
    REREADING_PASSES = 8, /* a run that takes the link's time for so many may be rereading host pages */
    SLOW_RUNS_TO_TRY = 2, /* before each other choice, since a wrong one may be several times as slow */
    OTHER_CHOICES = 3,    /* enough for each operand of a product */
    BETTER_BY_PART = 4    /* of the time; a smaller gain may be noise, and would not repay the moves */
};

/* ---- How long evicted pages are mapped at once, after an open launch ---- */
enum {
    MAPPED_PERIODS = 4,      /* such a launch will come again, and would have to wait for them all */
    MAPPED_TOUCHES = 1 << 13 /* the same while no period is known: about a step */
};

/* ---- Settling. Reports cost a few microseconds a touch. ---- */
enum {
    CALM_TOUCHES = 4096,         /* their cost is that of a new start, with its wait for the device */
    CALM_PERIODS = 2,            /* a job that moves pages once a period does not settle in between */
    TOUCHES_PER_MAPPED_MIB = 10, /* as costly as mapping that much of a host frame */
    TOUCHES_PER_USE = 4,         /* with the allocation and the free of its result */
    LAUNCHES_PER_OP = 8,         /* at most, as a rule */
    RETRY_TOUCHES = 64,          /* whatever was in the way is mostly over by then */
    MOST_SETBACKS = 8,           /* a job that has calmed down settles within seconds */
    LAYOUT_SLOTS = 4096          /* kernels whose arguments are remembered */
};
#define SETTLED_IN_PLACE_NS (10 * SECOND) /* a new start this often costs about 1% */

/* ---- Pausing op scopes while pages move ---- */
enum {
    SCOPE_TRIAL_LAUNCHES = 4096, /* whose scopes cost about as much as an open launch that resumes them */
    SCOPE_TRIAL_ROUNDS = 2, /* of all that does not fit, so that a trial has a whole one with a forecast */
    SCOPE_MARGIN = 4, /* over the traffic that they spare, since false pointers also mislead the forecast */
    SCOPE_PAUSE_RATIO = 16,   /* to the trial; a job may since have come to need them */
    MOST_SCOPE_DOUBLINGS = 12 /* a trial then takes minutes */
};
#define SCOPE_NS (4 * MICROSECOND) /* for each launch, of PyTorch's callbacks and our own work in them */

/* ---- Clean copies ---- */
enum {
    PROBE_EVERY = 16,   /* one fetch in this many keeps a clean copy against the odds, to see if they hold */
    COPIES_PER_PIN = 4, /* a frame more spares a copy in every period, so a part of its cost is enough */
    CLEAN_PART = 4,     /* of the overflow, which such copies may take; more made no recorded job faster */
    MOST_PINS_EARNED = 4,      /* so that old copies pay for no frames */
    VERDICTS_REMEMBERED = 32,  /* few, so that the writes which set weights up are soon forgotten */
    EVICTIONS_REMEMBERED = 128 /* for the share of unchanged ones: a good part of a period */
};

/* ---- Packing ---- */
enum {
    BURST_PAGES =
        16, /* credit that it needs beyond one crossing of each page, which any job may have in a burst */
    CREDIT_PER_COPY = 2,  /* a job that copies a third of what it evicts keeps the link busy outbound */
    REFUSALS_TO_STOP = 8, /* in a row, or nearly; more pages than one tensor has */
    MOST_PACKING_SETBACKS = 12,
    PACKING_PROVEN_AFTER = 64,  /* rounds of all pages, which have repaid a start and a stop */
    AUDITION_TOUCHES = 1 << 14, /* for which graphs run in pieces before it is on: a dozen tokens */
    AUDITION_GAP_RATIO = 16, /* pieces are a tenth slower than a whole graph, so the next comes much later */
    HOT_DIVISOR = 4,         /* a page that is used so many times in a period is not worth packing */
    HOT_WITHIN = 192,        /* records; the cursor may follow a period that has many passes in it */
    PAGES_IN_TURN = 5,       /* in use, or between that and the fetch of another into their frame */
    PAGES_BESIDE_LAUNCH = 2, /* the largest launch comes seldom, so the ring may run dry for it */
    PACKED_SURVEY_WEIGHT = 12, /* frames that a packed page counts as, since its turns need many plans */
    SURVEYS_AVERAGED = 16,     /* a page that two weights share looks hot for a moment */
    RESERVE_PERIODS = 16,      /* a need is remembered for more tokens than a short answer has */
    SURPLUS_FRAMES = 2,        /* kept, so that pages do not lose and regain their copies by turns */
    RUNS_BEFORE_TRIAL =
        256 /* a kernel that runs this often repays a run in place, which may show it sparse */
};
#define BUSY_LINK_SHARE 0.25                /* of the time; a job hides less than that behind its own work */
#define PACKED_LAUNCH_NS (60 * MICROSECOND) /* the link time per launch that breaks even, on a slow host */
#define PAGES_AVERAGED 64     /* for the pace without packing: few, since a job's first steps are slow */
#define LONGEST_IDLE_PAGES 64 /* a longer pause is a server that waits for requests */
#define MOST_PACKED_SHARE 0.9
#define TURN_NS (130 * MICROSECOND) /* of the driver, to unmap one page and map another */
#define SCATTER_MARGIN 0.1

/* ---- The disk ---- */
enum {
    DISK_IDLE_PERIODS = 4, /* a page that was not used for so long is not changing either */
    DISK_READ_CREDIT = 16, /* towards packing: about as many pages cross the link in the time of a read */
    DISK_IDLE_ROUNDS = 2,  /* pages that move in or out of memory may be read twice in a period */
    PROMOTION_MARGIN_PAGES = 2, /* pages in transit make the room vary by as much */
    MOST_DISK_SETBACKS = 16     /* a rare peak then costs a write in thousands of periods */
};

/* ---- Reading ahead from the disk ---- */
enum {
    FRAMES_PER_DISK_LOOKAHEAD = 12, /* a frame costs a read or two in a period, and an idle disk more */
    READ_SOONER_RATIO = 3,          /* than a fetch from memory, so those frames go mostly to reads */
    READS_PER_WAITING_FRAME = 32,   /* so the frames in which launches wait add a few percent of reads */
    READS_PER_WASTED = 16,          /* a wrong forecast then adds about 6%, and a right one is soon noticed */
    WASTED_READS_ALLOWED = 2        /* in a row, as when a period ends a little differently */
};

/* ---- Pinning ahead, which takes some twenty times as long as a copy ---- */
enum {
    FRAMES_PER_SPARE = 48, /* spares cost about 2% more pinned memory */
    IDLE_PERIODS = 2,      /* that such a window has at least, while the job runs */
    MOST_SPARES = 6        /* one for each eviction in transit */
};
#define PIN_AHEAD_NS (100 * MILLISECOND) /* this long after an eviction, more are likely */
#define IDLE_WINDOW_NS (4 * SECOND) /* a frame that is spare for a whole one goes back, and so within two */

#endif
