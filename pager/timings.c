#include "pager/timings.h"

/* Below this, 4 MiB, the time between the two events is mostly the launch. */
enum { LEAST_TIMED_GRANULES = 2 };

static void close_timing(pager *p, timing *t) {
    kernel *k = kernels_find(p->policy.kernels, t->kernel);
    k->timing -= k->timing > 0;
    t->phase = TIMING_FREE;
}

static drv_status record_on(const pager *p, drv_event *event, drv_stream on) {
    const driver *drv = p->sp->drv;
    space_unlock(p->sp);
    drv_status status = *event ? DRV_OK : drv->event_create(true, event);
    if (!status)
        status = drv->event_record(*event, on);
    space_lock(p->sp);
    return status;
}

timing *timing_begin(pager *p, uint64_t kernel_key, size_t bytes, size_t host_bytes, drv_stream on) {
    size_t least_bytes = LEAST_TIMED_GRANULES * p->sp->info.granularity_bytes;
    if (!kernel_key || (host_bytes ? host_bytes : bytes) < least_bytes)
        return NULL;
    kernel *k = kernels_find(p->policy.kernels, kernel_key);
    if (!kernel_wants_timing(k, host_bytes > 0))
        return NULL;
    for (timing *t = p->timings.each; t < p->timings.each + TIMINGS; t++) {
        if (t->phase != TIMING_FREE)
            continue;
        t->phase = TIMING_OPEN;
        t->kernel = kernel_key;
        t->bytes = bytes;
        t->host_bytes = host_bytes;
        t->moved_before = p->totals.bytes_to_device + p->totals.bytes_to_host;
        k->timing++;
        if (!record_on(p, &t->began, on))
            return t;
        close_timing(p, t);
        break;
    }
    return NULL;
}

void timing_end(pager *p, timing *t, drv_stream on) {
    if (record_on(p, &t->ended, on)) {
        close_timing(p, t);
        return;
    }
    t->phase = TIMING_QUEUED;
    p->timings.queued++;
}

/* A run in place shares the link with moves, and at worst waits for all that can be queued at once. */
static void learn(pager *p, const timing *t, uint64_t took_ns) {
    size_t page_bytes = p->sp->page_bytes;
    uint64_t moved = p->totals.bytes_to_device + p->totals.bytes_to_host + pages_in_transit(p) * page_bytes -
                     t->moved_before;
    run measured = {.took_ns = took_ns,
                    .all_link_ns = link_ns(p, t->bytes),
                    .host_link_ns = link_ns(p, t->host_bytes),
                    .shared_ns = link_ns(p, min_of(moved, MOVES_EACH_WAY * page_bytes + t->host_bytes))};
    p->totals.unexplained_ns += kernel_learn(kernels_find(p->policy.kernels, t->kernel), &measured);
}

void timings_harvest(pager *p) {
    const driver *drv = p->sp->drv;
    for (timing *t = p->timings.each; t < p->timings.each + TIMINGS && p->timings.queued; t++) {
        drv_status status = t->phase == TIMING_QUEUED ? drv->event_query(t->ended) : DRV_NOT_READY;
        if (status == DRV_NOT_READY)
            continue;
        uint64_t took_ns = 0;
        if (!status && !drv->event_elapsed(t->began, t->ended, &took_ns))
            learn(p, t, took_ns);
        p->timings.queued--;
        close_timing(p, t);
    }
}

void timings_destroy(pager *p) {
    for (timing *t = p->timings.each; t < p->timings.each + TIMINGS; t++) {
        if (t->began)
            p->sp->drv->event_destroy(t->began);
        if (t->ended)
            p->sp->drv->event_destroy(t->ended);
        if (t->phase != TIMING_FREE)
            close_timing(p, t);
        *t = (timing){0};
    }
    p->timings.queued = 0;
}
