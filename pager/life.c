/* Making and ending a pager, and the threads that take its steps. */
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/error.h"
#include "base/threads.h"
#include "pager/disk.h"
#include "pager/moves.h"
#include "pager/step.h"
#include "pager/timings.h"

#define POLL_NS (30 * MICROSECOND)
/* For this long after its last work a worker keeps looking, which spares each launch a system call. */
#define ALERT_NS (20 * MILLISECOND)
#define ALERT_POLL_NS (150 * MICROSECOND)
#define STUCK_POLL_NS MILLISECOND
#define DOZE_NS (250 * MILLISECOND)
#define GUESSED_LINK_BYTES_PER_NS 12.0

/* Polling competes with launches for our lock and the driver's. The queues outlast a part of one copy. */
static uint64_t poll_ns(const pager *p) {
    enum { POLLS_PER_COPY = 8 };
    return min_of(max_of(move_ns(p) / POLLS_PER_COPY, POLL_NS), ALERT_POLL_NS);
}

/* One worker polls; the others sleep until it finds work, and wakes one to poll in its place. */
static void rest(pager *p, progress last) {
    if (p->workers.polling) {
        wait_on(p, &p->workers.wake, DOZE_NS);
        return;
    }
    uint64_t now_ns = p->sp->drv->now_ns();
    bool alert = excess(now_ns, p->workers.active_ns) < ALERT_NS;
    p->workers.polling = true;
    p->workers.dozing = !alert;
    p->workers.napping = last == PROGRESS_AT_NEXT_PLAN;
    if (last == PROGRESS_PENDING)
        wait_on(p, &p->workers.wake, alert ? poll_ns(p) : STUCK_POLL_NS);
    else if (last == PROGRESS_AT_NEXT_PLAN)
        wait_on(p, &p->workers.wake,
                min_of(max_of(excess(pager_next_plan_ns(p), now_ns), poll_ns(p)), STUCK_POLL_NS));
    else
        wait_on(p, &p->workers.wake, alert ? ALERT_POLL_NS : DOZE_NS);
    p->workers.polling = p->workers.dozing = p->workers.napping = false;
}

static void *work(void *argument) {
    pager_thread_is_worker = true;
    pager *p = argument;
    space *sp = p->sp;
    prctl(PR_SET_NAME, "ebbtide-pager");
    prctl(PR_SET_TIMERSLACK, MICROSECOND);
    drv_saved saved;
    bool entered = false;
    space_lock(sp);
    while (!p->workers.quit) {
        if (!entered && !(entered = !sp->drv->enter(sp->device, &saved)))
            space_note_failure(sp);
        p->workers.stepping++;
        progress last = entered ? pager_step(p) : PROGRESS_PENDING;
        p->workers.stepping--;
        if (last != PROGRESS_MADE) {
            rest(p, last);
            continue;
        }
        p->workers.active_ns = sp->drv->now_ns();
        pager_wake_worker(p);
    }
    space_unlock(sp);
    if (entered)
        sp->drv->leave(&saved);
    return NULL;
}

pager *pager_create(const pager_setup *setup) {
    space *sp = setup->sp;
    pager *p = malloc(sizeof *p);
    page_notes *notes = calloc(sp->bytes >> sp->page_shift, sizeof *notes);
    if (!p || !notes) {
        free(p);
        free(notes);
        return NULL;
    }
    *p = (pager){.sp = sp,
                 .counters = setup->counters,
                 .budget = setup->budget,
                 .unseen_uses = setup->unseen_uses,
                 .packing_bans = setup->packing_bans,
                 .check = setup->check,
                 .packs = setup->packing,
                 .disk.setup = setup->disk,
                 .notes = notes,
                 .planning.frames_per_survey = FRAMES_PER_SURVEY,
                 .policy.prefetch = setup->prefetch,
                 .moves.link_bytes_per_ns = GUESSED_LINK_BYTES_PER_NS};
    list_init(&p->holds.open);
    staging_queue_init(&p->disk.queue);
    condition_init(&p->workers.wake);
    condition_init(&p->workers.changed);
    return p;
}

ebb_status life_start_workers(pager *p) {
    p->sp->poll_rest_ns = POLL_NS / 2; /* a plan asks about the same stream for dozens of pages */
    if (in_lockstep(p))
        return EBB_OK;
    int error = 0;
    while (p->workers.count < WORKERS &&
           !(error = start_thread(&p->workers.threads[p->workers.count], work, p)))
        p->workers.count++;
    return p->workers.count
               ? EBB_OK
               : fail(EBB_ERROR_HOST_MEMORY, "cannot start the pager's thread: %s", strerror(error));
}

bool pager_quit(pager *p, uint64_t patience_ns) {
    p->sp->stopped = true;
    patience pt = {0};
    while (open_moves(p) && pt.waited_ns < patience_ns && !pager_wait(p, &pt))
        continue;
    p->workers.quit = true;
    pthread_cond_broadcast(&p->workers.wake);
    size_t count = p->workers.count;
    p->workers.count = 0;
    space_unlock(p->sp);
    struct timespec deadline = deadline_in(CLOCK_REALTIME, patience_ns);
    bool ended = true;
    for (size_t i = 0; i < count; i++)
        ended &= !pthread_timedjoin_np(p->workers.threads[i], NULL, &deadline);
    space_lock(p->sp);
    return ended;
}

void pager_destroy(pager *p) {
    disk_unregister_buffers(p);
    disk_destroy_buffers(p);
    staging_queue_destroy(&p->disk.queue);
    file_close(&p->disk.file);
    moves_destroy(p);
    timings_destroy(p);
    policy_destroy(&p->policy);
    pthread_cond_destroy(&p->workers.wake);
    pthread_cond_destroy(&p->workers.changed);
    free(p->notes);
    free(p);
}
