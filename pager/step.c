#include "pager/step.h"

#include "pager/compaction.h"
#include "pager/demotion.h"
#include "pager/moves.h"
#include "pager/timings.h"

/* Planning holds the lock, so it rests this many times as long as it ran. The host bounds a job that packs.
 */
enum { PLAN_REST_RATIO = 7, PACKED_PLAN_REST_RATIO = 15 };

#define PLAN_INTERVAL_NS (250 * MICROSECOND)
#define LAZY_PLAN_INTERVAL_NS (2500 * MICROSECOND)
#define LONGEST_PLAN_INTERVAL_NS (10 * MILLISECOND) /* the forecast may be wrong */

/* Packed pages take their turns quickly, but only a touch of a large block or a move calls for a new plan. */
uint64_t pager_next_plan_ns(const pager *p) {
    bool is_outdated = p->planning.planned_at != p->policy.forecast.now || !plan_is_idle(&p->planning.plan);
    bool hurries = p->policy.packing.on && is_outdated;
    return max_of(p->planning.next_ns,
                  hurries ? min_of(p->planning.packed_ns, p->planning.lazy_ns) : p->planning.lazy_ns);
}

/* Launching threads wait for the lock during a plan. The queues outlast two copies, and a plan with nothing
 * to do stands for longer, and for a part of the time that the coming moves have to spare. */
static uint64_t lazy_interval_ns(const pager *p) {
    enum { IDLE_RATIO = 2, SLACK_PART = 4 };
    const plan *last = &p->planning.plan;
    uint64_t busy_ns = min_of(2 * link_ns(p, p->sp->page_bytes), LAZY_PLAN_INTERVAL_NS);
    if (!plan_is_idle(last) || open_moves(p))
        return busy_ns;
    return max_of(IDLE_RATIO * busy_ns, min_of(last->slack_ns / SLACK_PART, LONGEST_PLAN_INTERVAL_NS));
}

static void replan(pager *p) {
    uint64_t began_ns = p->sp->drv->now_ns();
    if (!p->planning.urgent && began_ns < pager_next_plan_ns(p))
        return;
    timings_harvest(p);
    if (survey_is_due(p) || !plan_is_idle(&p->planning.plan) || p->packing.to_spill)
        survey_and_plan(p);
    p->planning.stale = p->planning.urgent = false;
    p->planning.planned_at = p->policy.forecast.now;
    uint64_t ended_ns = p->sp->drv->now_ns(), took_ns = excess(ended_ns, began_ns);
    p->planning.next_ns =
        ended_ns + max_of(p->policy.packing.on ? move_ns(p) : PLAN_INTERVAL_NS, PLAN_REST_RATIO * took_ns);
    p->planning.lazy_ns = ended_ns + lazy_interval_ns(p);
    p->planning.packed_ns = ended_ns + PACKED_PLAN_REST_RATIO * took_ns;
}

/* Begins the first move of a list that can begin. The plan may be replaced while the lock is dropped, which
 * is harmless: every move checks its page anew. */
static bool begin_one(pager *p, void *const *pages, const size_t *count, bool (*begin)(pager *, page *)) {
    for (size_t i = 0; i < *count; i++)
        if (begin(p, pages[i]))
            return true;
    return false;
}

/* A page that was used or asked for since the plan was made has a forecast that the plan did not see. */
static bool begin_planned_evict(pager *p, page *pg) {
    return outlook_of(p, pg)->epoch && move_begin_evict(p, pg);
}

static bool begin_spill(pager *p) {
    page *pg = p->packing.to_spill;
    if (!pg || p->disk.gathering || !move_is_possible(p, pg) || !move_begin_unpack(p, pg, TIER_HOST))
        return false;
    p->packing.to_spill = NULL;
    return true;
}

static bool begin_move(pager *p) {
    replan(p);
    const plan *next = &p->planning.plan;
    return demotion_step(p) || begin_one(p, next->fetch, &next->fetch_count, move_begin_fetch) ||
           begin_one(p, next->evict, &next->evict_count, begin_planned_evict) || begin_spill(p);
}

static bool tend_tiers(pager *p) {
    for (tier t = 0; t < TIERS; t++)
        if (tier_of(t)->tend(p))
            return true;
    return false;
}

/* Evictions would take the frames that demotions have freed for the machine, before the next look. */
static bool owes_host_frames(const space *sp) {
    return sp->disk.copies && sp->spare_host_count &&
           sp->host_budget->pinned_bytes > sp->host_budget->limit_bytes;
}

/* A program that keeps asking for its free memory may always be the one to look. */
static void follow_budgets(pager *p) {
    budget_refresh(p->budget, p->sp, false);
    if (p->host.followed_ns == p->budget->checked_ns && !owes_host_frames(p->sp))
        return;
    p->planning.stale = true;
    unpinning_follow_budget(p);
}

bool pager_step_moves(pager *p) {
    return mode_moves(p->sp) && (moves_advance(p) || begin_move(p));
}

progress pager_step(pager *p) {
    ASSERT_HELD(LOCK_DEVICE);
    space *sp = p->sp;
    timings_follow_oversized(p);
    if (moves_advance(p) || compaction_advance(p))
        return PROGRESS_MADE;
    if (p->sp->stopped || p->sp->mode == MODE_SETTLED) {
        if (unpinning_has_surplus(p))
            follow_budgets(p);
        return open_moves(p) || compaction_is_open(p) ? PROGRESS_PENDING : PROGRESS_NONE;
    }
    if (p->sp->mode == MODE_STARTING)
        return starting_finish(p) || tier_host_pin_ahead(p) ? PROGRESS_MADE : PROGRESS_PENDING;
    follow_budgets(p);
    if (begin_move(p) || tend_tiers(p) || ahead_map(p))
        return PROGRESS_MADE;
    bool awaits_work = patience_follow_work(p) || !plan_is_idle(&p->planning.plan) || p->packing.to_spill;
    for (tier t = 0; t < TIERS; t++)
        awaits_work |= tier_of(t)->awaits_work(p);
    if (awaits_work)
        tracker_fence_idle_streams(sp);
    if (awaits_work || open_moves(p) || compaction_is_open(p))
        return PROGRESS_PENDING;
    return survey_is_due(p) || p->timings.queued ? PROGRESS_AT_NEXT_PLAN : PROGRESS_NONE;
}
