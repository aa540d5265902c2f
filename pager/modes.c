/* The changes of a device's mode, which alloc/mode.h draws. */
#include "alloc/quarantine.h"
#include "base/error.h"
#include "pager/disk.h"
#include "pager/moves.h"
#include "pager/timings.h"
#include "pager/unpack.h"
#include "policy/scopes.h"

static ebb_status start_first(pager *p) {
    bool has_policy = pager_ever_started(p); /* it outlasts switching off, as blocks refer to its records */
    ebb_status status = has_policy || policy_init(&p->policy) ? moves_init(p) : fail_malloc();
    if (!status && (status = life_start_workers(p)))
        moves_destroy(p);
    if (status && !has_policy)
        policy_destroy(&p->policy);
    return status;
}

ebb_status pager_start(pager *p) {
    ASSERT_HELD(LOCK_DEVICE);
    ebb_status status = p->sp->mode == MODE_FITS ? start_first(p) : EBB_OK;
    if (status)
        return status;
    if (p->sp->mode == MODE_SETTLED) {
        policy_note_unsettled(&p->policy, p->settling.uses);
        p->settling.ops_known_from = p->holds.count + LAUNCHES_PER_OP;
    }
    if (p->sp->mode == MODE_FITS)
        quarantine_begin_watching(p->sp);
    scopes_begin_trial(&p->policy);
    p->sp->mode = MODE_STARTING;
    p->settling.found_idle = false;
    p->settling.started_at = p->holds.count;
    p->workers.lockstep_ns = p->workers.active_ns = p->sp->drv->now_ns();
    pager_wake_worker(p);
    return EBB_OK;
}

static ebb_status stop(pager *p, ebb_status (*restore)(pager *)) {
    ASSERT_HELD(LOCK_DEVICE);
    p->sp->stopped = true;
    patience pt = {0};
    ebb_status status = pager_unpack_all(p);
    while (!status && mappings_in_flux(p))
        status = pager_wait_for_move(p, &pt);
    return status ? status : restore(p);
}

/* An unreported access to a page that is left on the disk would fault, so moves then go on. */
ebb_status pager_stop(pager *p) {
    bool was_stopped = p->sp->stopped;
    ebb_status status = unpack_check_room(p);
    if (!status && (status = stop(p, mapping_restore_all)) && p->sp->disk.copies && !p->workers.quit)
        p->sp->stopped = was_stopped;
    return status;
}

ebb_status pager_switch_off(pager *p) {
    if (p->sp->mode == MODE_FITS)
        return EBB_OK;
    bool was_stopped = p->sp->stopped;
    ebb_status status = stop(p, mapping_restore_memory);
    if (status && stores_in_use(p->sp)) /* only a pager that listens can unpack them */
        return status;
    bool ended = pager_quit(p, PATIENCE_NS);
    if (!ended && !status)
        status = fail(EBB_ERROR_DRIVER, "the pager's threads of device %d did not end", p->sp->device);
    if (ended && !open_moves(p)) {
        moves_destroy(p);
        timings_destroy(p);
        space_unlock(p->sp);
        disk_unregister_buffers(p);
        space_lock(p->sp);
        p->workers.quit = false;
        p->sp->mode = MODE_FITS;
    }
    quarantine_end(p->sp);
    p->sp->stopped = was_stopped || status;
    return status;
}

bool pager_is_calm(const pager *p) {
    if (p->sp->stopped) /* it will never start again, so settling costs nothing */
        return mode_listens(p->sp) && policy_may_try_settling(&p->policy);
    return mode_moves(p->sp) && policy_is_calm(&p->policy, 0);
}

static bool at_rest(const pager *p) {
    const space *sp = p->sp;
    bool content = mode_moves(p->sp) && p->placement != EBB_PLACEMENT_CPU &&
                   plan_is_idle(&p->planning.plan) && space_frame_bytes(sp) <= sp->limit_bytes;
    return (p->sp->stopped ? mode_listens(p->sp) : content) && !p->check && !open_moves(p) &&
           !disk_is_needed(p) && !p->workers.stepping && list_empty(&p->holds.open) && !sp->captures;
}

/* SIZE_MAX if a page is busy, or was asked to move. */
static size_t count_unmapped(const pager *p) {
    size_t count = 0;
    EACH_FRAME(f, p->sp) {
        if (f->state == FRAME_TAKEN ||
            (f->state == FRAME_PRIMARY &&
             (f->owner->busy || (notes_of(p, f->owner)->request && !p->sp->stopped))))
            return SIZE_MAX;
        count += f->state == FRAME_PRIMARY && page_is_unmapped(f->owner);
    }
    return count;
}

bool pager_prepare_to_settle(pager *p) {
    size_t unmapped = at_rest(p) ? count_unmapped(p) : SIZE_MAX;
    if (unmapped == SIZE_MAX || !(p->sp->stopped || policy_is_calm(&p->policy, unmapped * p->sp->page_bytes)))
        return false;
    p->holds.awaiting_open++; /* or pages could be unmapped as fast as they are mapped */
    ebb_status status = mapping_restore_all(p);
    p->holds.awaiting_open--;
    return !status && at_rest(p) && !count_unmapped(p) && !stores_in_use(p->sp) && !p->sp->disk.count;
}

void pager_put_off_settling(pager *p) {
    policy_put_off_settling(&p->policy);
}

void pager_settle(pager *p) {
    ASSERT_HELD(LOCK_DEVICE);
    space *sp = p->sp;
    LIST_EACH(frame, f, &sp->frames[TIER_HOST], all) /* the warm path frees no block that has a trail */
        if (f->state == FRAME_PRIMARY && !f->owner->heap->small)
            for (block *b = page_first_block(f->owner); b; b = page_next_block(sp, f->owner, b))
                if (b->status == BLOCK_LIVE)
                    notes_begin_trail(p, b);
    p->sp->mode = MODE_SETTLED;
    p->settling.time = sp->clock;
    p->settling.began_ns = sp->drv->now_ns();
    p->settling.uses = 0;
}
