/* A caller's wait for the pager. Where time is virtual, the pager runs inside it, in lockstep. */
#include "base/error.h"
#include "base/threads.h"
#include "pager/fills.h"
#include "pager/moves.h"
#include "pager/step.h"

#define WAIT_NS (100 * MICROSECOND)
#define LONGEST_WAIT_NS (10 * MILLISECOND)
#define HELP_NS (50 * MILLISECOND)
#define HELP_POLL_NS (5 * MICROSECOND)

enum { FAILURES_TOLERATED = 200, WAITS_IN_LONG_WAIT = 10000 };
/* A disk is so much slower than the link, and a wait for it is no sign that work is stuck. */
enum { DISK_PATIENCE_RATIO = 16 };

void wait_on(pager *p, pthread_cond_t *condition, uint64_t ns) {
    struct timespec deadline = deadline_in(CLOCK_MONOTONIC, ns);
    pthread_cond_timedwait(condition, &p->sp->lock, &deadline);
}

/* The two clocks share what is known of the fences. Neither may stay behind the moment at which the other saw
 * one complete, or it would unmap a page under work that is still running by its own time. */
void pager_catch_up(pager *p) {
    const driver *drv = p->sp->drv;
    if (!in_lockstep(p) || !mode_listens(p->sp) || p->workers.polling)
        return;
    p->workers.polling = true;
    uint64_t caller_ns = drv->swap_clock(max_of(p->workers.lockstep_ns, p->sp->polled_ns));
    while (drv->now_ns() < caller_ns) {
        progress last = pager_step(p);
        if (last != PROGRESS_MADE)
            drv->swap_clock(last != PROGRESS_NONE ? drv->now_ns() + WAIT_NS
                                                  : max_of(caller_ns, drv->now_ns()));
    }
    p->workers.lockstep_ns = drv->swap_clock(max_of(caller_ns, p->sp->polled_ns));
    p->workers.polling = false;
}

/* Each handover between sleeping threads adds tens of microseconds to a move. */
static void help(pager *p) {
    if (pager_step_moves(p))
        return;
    space_unlock(p->sp);
    for (uint64_t until_ns = p->sp->drv->now_ns() + HELP_POLL_NS; p->sp->drv->now_ns() < until_ns;)
        sched_yield();
    space_lock(p->sp);
}

ebb_status pager_wait(pager *p, patience *pt) {
    ASSERT_HELD(LOCK_DEVICE);
    space *sp = p->sp;
    if (!pt->began) {
        pt->failures = sp->failures;
        pt->time = sp->clock;
    }
    pt->began = true;
    if (sp->failures - pt->failures > FAILURES_TOLERATED)
        return fail(EBB_ERROR_DRIVER, "the driver keeps failing: %s", sp->failure);
    ebb_status status = patience_check(p, pt);
    if (status)
        return status;
    uint64_t step_ns = min_of(max_of(WAIT_NS, pt->waited_ns / WAITS_IN_LONG_WAIT), LONGEST_WAIT_NS);
    policy_note_wait(&p->policy, pt->waited_ns);
    p->planning.lazy_ns = 0;
    if (mode_moves(p->sp) && !sp->captures) /* the latest launches may have none yet */
        tracker_fence(sp, tracker_of_all(sp));
    bool starved = mode_moves(p->sp) && !sp->captures &&
                   (tracker_done(sp, &(tracker){sp->clock, UINT64_MAX}) || fills_starve_a_stream(p));
    bool behind_open = mode_moves(p->sp) && !tracker_done(sp, &sp->open_work);
    uint64_t began_ns = sp->drv->now_ns();
    p->workers.waiters++;
    if (in_lockstep(p)) {
        sp->drv->swap_clock(began_ns + step_ns);
        pager_catch_up(p);
    } else if (pt->helps && pt->waited_ns < HELP_NS && !p->moves.transferring &&
               pages_in_transit(p) + p->planning.urgent) {
        help(p);
    } else {
        wait_on(p, &p->workers.changed, step_ns);
    }
    p->workers.waiters--;
    uint64_t waited_ns = excess(sp->drv->now_ns(), began_ns);
    pt->waited_ns += p->moves.transferring ? waited_ns / DISK_PATIENCE_RATIO : waited_ns;
    if (p->sp->mode != MODE_FITS)
        p->totals.stall_ns += waited_ns;
    patience_note_wait(p, waited_ns);
    if (behind_open)
        culprits_charge_last(&p->open_kernels, waited_ns);
    if (starved)
        p->totals.starved_ns += waited_ns;
    return EBB_OK;
}

ebb_status pager_wait_for_move(pager *p, patience *pt) {
    move *stuck = moves_find_stuck(p);
    return stuck && patience_spent(p, pt) && move_abandon(p, stuck) ? EBB_OK : pager_wait(p, pt);
}

ebb_status pager_wait_unless_stuck(pager *p, patience *pt) {
    pt->thorough = true;
    return patience_spent(p, pt) && pt->obstacle != OBSTACLE_WORK ? patience_fail(p, pt) : pager_wait(p, pt);
}

/* It takes the steps itself, since the workers may have ended. */
ebb_status pager_await_fills(pager *p) {
    patience pt = {.thorough = true};
    ebb_status status = EBB_OK;
    p->holds.awaiting_open++; /* or new ones could begin as fast as they end */
    while (!status && fills_any_mapped_early(p))
        if (in_lockstep(p) || !moves_advance(p))
            status = patience_spent(p, &pt) ? patience_fail(p, &pt) : pager_wait(p, &pt);
    p->holds.awaiting_open--;
    return status;
}
