/* What the files of the model test share. tests/model.c says what the test is. */
#ifndef EBB_TESTS_MODEL_H
#define EBB_TESTS_MODEL_H

#include <pthread.h>

#include "tests/machine.h"

enum { STREAMS = 4, SLOTS = 96 };

#define TRACED_STEPS "2-4"
enum { LAST_TRACED_STEP = 4 };

/* Sizes are in pages. */
typedef struct setup {
    size_t budget, host_budget, disk_budget, largest;
    const char *setting, *value; /* one more than those of the budgets */
    bool roomy;                  /* both budgets together hold all that the test can allocate */
    bool fits;                   /* the device's does, and nothing asks for a move */
    bool unreported;             /* moves are never enabled */
    bool on_board;               /* it reports to a directory of jobs, and is asked for room */
    bool packs;                  /* few launches are open, and packing is forced often */
    bool no_host_handles, timed;
} setup;

/* A block that all threads work on, and what it should hold. */
typedef struct slot {
    pthread_mutex_t mutex;
    void *pointer;
    size_t bytes;
    uint64_t tag;
    ebb_state state;
    ebb_stream last;
    bool pinned_for_life;
} slot;

typedef struct worker {
    pthread_t thread;
    uint64_t random;
    /* For one round it has a stream that no other thread allocates on, maybe in a context of its own. */
    ebb_stream stream;
    drv_context context;
    const void *leftover;     /* an address from an earlier launch */
    bool may_point_elsewhere; /* a pointer into a live block may mean a freed one, which is not "complete" */
    bool in_complete_op;
    slot *slot; /* the last that it worked on */
} worker;

typedef struct world {
    const setup *setup;
    size_t page_bytes;
    bool miniature;
    bool copies; /* the test makes copies of its own, which the simulator counts with the pager's */
    bool settles;
    bool hides_pointers; /* many launches may touch anything, as under the takeover */
    bool forgives;       /* it is a runtime like PyTorch, with kernels of its users */
    bool trace_comes_and_goes;
    _Atomic bool moving;
    _Atomic unsigned times_settled, times_paused, mapped_ahead, abandoned, times_stored, times_compacting;
    ebb_stream streams[STREAMS]; /* the last is of `context` */
    drv_context context;
    ebb_stream peer_stream; /* of device 1 */
    _Atomic bool has_peer;
    slot slots[SLOTS];
    /* Written by calls that give freed memory up, as torch.cuda.empty_cache does. Read while it is used. */
    pthread_rwlock_t freed_memory;
} world;

extern world model;

/* model_draws.c */
uint64_t draw(worker *me, uint64_t bound);
size_t draw_size(worker *me);
uint64_t new_tag(void);
/* For calls that other threads' pins and uses, or full budgets, may rightly refuse. */
bool allowed(ebb_status status);
/* Queues the kernel inside a use of one of the forms that tell where it goes. */
void launch_named(worker *me, sweep kernel, ebb_stream stream);
/* The same for a live block, whose use may also be open and name nothing. */
void launch_somehow(worker *me, sweep kernel, ebb_stream stream);
/* Makes `stream` wait for what `earlier` has queued. */
void order_behind(ebb_stream stream, ebb_stream earlier);

/* Each of these is one random step. */
void act_on_slot(worker *me);    /* model_slots.c */
void act_after_free(worker *me); /* model_freed.c */
void act_alone(worker *me);      /* model_alone.c */
void act_on_device(worker *me);  /* model_device.c */
void act_with_disk(worker *me);  /* model_disk.c */
/* model_settling.c: does nothing unless `model.settles` is set, and the pager can settle within a moment. */
void settle_by_force(void);
/* Pauses the ops, if the framework lets it, until the next launch that needs one. */
void pause_ops_by_force(void);
/* Maps a frame under a dead page if it can, and has the workers do so until their next plan. */
void map_ahead_by_force(void);
/* Switches packing on, if it is allowed. */
void pack_by_force(worker *me);
/* Treats a move in transit as stuck. */
void abandon_by_force(void);
/* Makes the model's few frames too many for one survey, or not. */
void draw_survey_size(worker *me);
/* Needs all other threads to have ended. */
void discard_and_rewrite(worker *me);

/* model_board.c. The first comes before the library starts, and the second after it has shut down. */
void join_board(void);
void leave_board(void);
/* Needs all other threads to have ended. */
void require_listed(void);
/* A thread that asks for all of the card but that many pages. */
void *ask_for_room(void *share_pages);

#endif
