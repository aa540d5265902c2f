/* The model test is too busy for the pager to become calm, too small for shortlists, and too random for a
 * forecast of its growth or for packing to pay, so it forces what follows from each. */
#include <sched.h>

#include "device/visit.h"
#include "modes/modes.h"
#include "pager/compaction.h"
#include "pager/moves.h"
#include "pager/packing.h"
#include "room/room.h"
#include "tests/model.h"

enum { TRIES = 8 };

void settle_by_force(void) {
    device *dev = model.settles ? started_device(0) : NULL;
    for (int i = 0; dev && i < TRIES; i++) {
        visit v;
        OK(visit_begin(&v, dev));
        if (mode_moves(&dev->space))
            allowed(sleep_wake_discarded(dev));
        bool moving = mode_moves(&dev->space);
        if (moving) {
            policy *pol = &dev->pager->policy;
            pol->clock += 1 << 24;
            pol->calm.setbacks = 0;
            mode_settle(dev);
        }
        model.times_settled += moving && mode_is_settled(&dev->space);
        bool done = !mode_moves(&dev->space);
        visit_end(&v, EBB_OK);
        if (done)
            return;
        if (model.setup->timed)
            drv->swap_clock(drv->now_ns() + MILLISECOND);
        else
            sched_yield();
    }
}

void pause_ops_by_force(void) {
    device *dev = model.setup->disk_budget ? NULL : started_device(0);
    if (!dev)
        return;
    device_lock(dev);
    dev->pager->policy.scopes = (scope_trial){.pause_launches = UINT64_MAX};
    device_unlock(dev);
    reporting_pause_ops(true);
    model.times_paused += lib.ops_paused;
}

void map_ahead_by_force(void) {
    device *dev = started_device(0);
    visit v;
    if (!dev)
        return;
    OK(visit_begin(&v, dev));
    dev->pager->planning.plan.coming_pages = MOST_PAGES_MAPPED_AHEAD;
    model.mapped_ahead += ahead_map(dev->pager);
    visit_end(&v, EBB_OK);
}

void abandon_by_force(void) {
    device *dev = started_device(0);
    visit v;
    if (!dev)
        return;
    OK(visit_begin(&v, dev));
    for (move *m = dev->pager->moves.each; m < dev->pager->moves.each + MOVES; m++)
        if (m->queued && m->page && !m->working && m->ticket % 2)
            model.abandoned += move_abandon(dev->pager, m);
    visit_end(&v, EBB_OK);
}

/* A slow link makes it pay, and a store that forgets the reserve gets as full as it can. */
void pack_by_force(worker *me) {
    device *dev = started_device(0);
    visit v;
    if (!dev)
        return;
    OK(visit_begin(&v, dev));
    pager *p = dev->pager;
    p->moves.link_bytes_per_ns = (double)model.page_bytes / MILLISECOND;
    if (packing_is_allowed(p))
        p->policy.packing = (packing){.on = true, .credit = (double)draw(me, 1000), .level = 1000};
    model.times_stored += store_of(p->sp, TIER_PACKED_DEVICE)->copies > 0;
    model.times_compacting += compaction_is_open(p);
    visit_end(&v, EBB_OK);
}

void draw_survey_size(worker *me) {
    device *dev = started_device(0);
    device_lock(dev);
    dev->pager->planning.frames_per_survey = draw(me, 2) ? FRAMES_PER_SURVEY : 1 + model.setup->budget / 4;
    device_unlock(dev);
}
