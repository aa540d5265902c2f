/* What the pager is doing, and telling it of changes. */
#include "pager/disk.h"

_Thread_local bool pager_thread_is_worker;

bool pager_ever_started(const pager *p) {
    return p->policy.kernels != NULL;
}

bool pager_may_pack(pager *p) {
    if (disk_is_needed(p))
        return true;
    return p->packs && !*p->packing_bans && p->policy.prefetch && mode_listens(p->sp) && !p->sp->stopped &&
           (p->sp->captures || packing_auditions(&p->policy));
}

const culprits *pager_open_kernels(const pager *p) {
    return &p->open_kernels;
}

const culprits *pager_oversized_ops(const pager *p) {
    return &p->oversized_ops;
}

const pager_totals *pager_totals_of(const pager *p) {
    return &p->totals;
}

double pager_link_bytes_per_ns(const pager *p) {
    return p->moves.link_bytes_per_ns;
}

uint64_t pager_measured_link_ns(const pager *p, uint64_t bytes) {
    return p->moves.link_is_measured ? link_ns(p, bytes) : 0;
}

bool pager_expects_host_frame(const pager *p) {
    return pages_in_transit(p) || p->host.pinning || p->disk.changing;
}

/* The others leave the polling to one that dozes or naps, and a signal may reach any of them. */
void pager_wake_worker(pager *p) {
    (p->workers.dozing || p->workers.napping ? pthread_cond_broadcast
                                             : pthread_cond_signal)(&p->workers.wake);
    p->workers.dozing = p->workers.napping = false;
}

/* A caller that helps begins its moves sooner with no worker beside it in the driver. */
void pager_nudge(pager *p, urgency how) {
    ASSERT_HELD(LOCK_DEVICE);
    if (p->sp->mode == MODE_SETTLED)
        return;
    p->planning.stale = true;
    p->planning.urgent |= how != URGENCY_NONE;
    if (how == URGENCY_WAITING)
        policy_note_waiter(&p->policy);
    bool is_asleep = p->workers.dozing || (p->workers.napping && how == URGENCY_HELPING);
    if (p->workers.count && (how == URGENCY_WAITING || is_asleep)) {
        p->workers.active_ns = p->sp->drv->now_ns();
        pager_wake_worker(p);
    }
}

void pager_set_placement(pager *p, ebb_placement placement) {
    p->placement = placement;
    if (placement == EBB_PLACEMENT_CUDA) /* packed pages take turns, which needs evictions */
        packing_stop(&p->policy);
    pager_nudge(p, URGENCY_NONE);
}

void pager_want_frames(pager *p, size_t before, size_t now) {
    p->planning.frames_wanted += now - before;
    if (now > before)
        pager_nudge(p, URGENCY_WAITING);
}
