#include "pager/timings.h"

/* Below this, 4 MiB, the time between the two events is mostly the launch. */
enum { LEAST_TIMED_GRANULES = 2 };
#define FOLLOW_NS (2 * MILLISECOND)

static kernel *kernel_timed(const pager *p, const timing *t) {
    return t->kernel ? kernels_find(p->policy.kernels, t->kernel) : NULL;
}

static void close_timing(pager *p, timing *t) {
    kernel *k = kernel_timed(p, t);
    if (k)
        k->timing -= k->timing > 0;
    p->timings.oversized -= t->oversized.op != 0;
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

static timing *open_timing(pager *p, timing wanted, drv_stream on) {
    for (timing *t = p->timings.each; t < p->timings.each + TIMINGS; t++) {
        if (t->phase != TIMING_FREE)
            continue;
        wanted.began = t->began;
        wanted.ended = t->ended;
        *t = wanted;
        t->phase = TIMING_OPEN;
        t->moved_before = p->totals.bytes_to_device + p->totals.bytes_to_host;
        kernel *k = kernel_timed(p, t);
        if (k)
            k->timing++;
        p->timings.oversized += t->oversized.op != 0;
        if (!record_on(p, &t->began, on))
            return t;
        close_timing(p, t);
        break;
    }
    return NULL;
}

timing *timing_begin(pager *p, uint64_t kernel_key, size_t bytes, size_t host_bytes, drv_stream on) {
    size_t least_bytes = LEAST_TIMED_GRANULES * p->sp->info.granularity_bytes;
    if (!kernel_key || (host_bytes ? host_bytes : bytes) < least_bytes ||
        !kernel_wants_timing(kernels_find(p->policy.kernels, kernel_key), host_bytes > 0))
        return NULL;
    return open_timing(p, (timing){.kernel = kernel_key, .bytes = bytes, .host_bytes = host_bytes}, on);
}

bool timing_begin_oversized(pager *p, hold *h) {
    timing wanted = {.kernel = p->policy.prefetch ? h->kernel : 0,
                     .bytes = h->bytes,
                     .host_bytes = h->host_bytes,
                     .oversized = h->oversized};
    if ((h->timing = open_timing(p, wanted, h->handle)))
        return true;
    timing *like = NULL;
    for (timing *t = p->timings.each; t < p->timings.each + TIMINGS; t++)
        if (t->phase == TIMING_QUEUED && t->oversized.op == h->oversized.op && t->kernel == wanted.kernel &&
            (!like || t->untimed_bytes < like->untimed_bytes))
            like = t;
    if (like)
        like->untimed_bytes += h->host_bytes;
    return like;
}

void timing_end(pager *p, timing *t, drv_stream on) {
    if (record_on(p, &t->ended, on)) {
        close_timing(p, t);
        return;
    }
    t->phase = TIMING_QUEUED;
    p->timings.queued++;
}

/* A fresh output is taken to cross the link once. With anything else on the host, nothing tells the kernel's
 * own work from its loss, except an earlier run on the device. Returns the time that is neither. */
static uint64_t charge(pager *p, timing *t, uint64_t took_ns) {
    const kernel *k = kernel_timed(p, t);
    uint64_t extra_ns = excess(took_ns, (k ? k->resident_ns : 0) + TIMING_NOISE_NS);
    uint64_t lost_ns = t->oversized.writes_once ? min_of(extra_ns, link_ns(p, t->host_bytes)) : extra_ns;
    double launches = 1 + (double)t->untimed_bytes / (double)t->host_bytes;
    uint64_t more_ns = excess((uint64_t)(launches * (double)lost_ns), t->charged_ns);
    t->charged_ns += more_ns;
    p->totals.oversized_ns += more_ns;
    culprits_charge(&p->oversized_ops, t->oversized.op, more_ns);
    return (uint64_t)(launches * (double)(extra_ns - lost_ns));
}

/* A run with only a fresh output on the host says nothing of how the kernel reads. */
static void learn_oversized(pager *p, timing *t, const run *measured) {
    p->totals.unexplained_ns += charge(p, t, measured->took_ns);
    if (measured->took_ns >= measured->host_link_ns / SPARSE_DIVISOR) /* a settled pager would time nothing */
        policy_note_move(&p->policy);
    kernel *k = kernel_timed(p, t);
    if (!k || t->oversized.writes_once)
        return;
    kernel_learn(k, measured);
    kernel_learn_choice(k, t->oversized.choice, measured);
}

/* A run in place shares the link with moves, and at worst waits for all that can be queued at once. */
static void learn(pager *p, timing *t, uint64_t took_ns) {
    size_t page_bytes = p->sp->page_bytes;
    uint64_t moved = p->totals.bytes_to_device + p->totals.bytes_to_host + pages_in_transit(p) * page_bytes -
                     t->moved_before;
    run measured = {.took_ns = took_ns,
                    .all_link_ns = link_ns(p, t->bytes),
                    .host_link_ns = link_ns(p, t->host_bytes),
                    .shared_ns = link_ns(p, min_of(moved, MOVES_EACH_WAY * page_bytes + t->host_bytes))};
    if (t->oversized.op)
        learn_oversized(p, t, &measured);
    else
        p->totals.unexplained_ns += kernel_learn(kernel_timed(p, t), &measured);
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

void timings_follow_oversized(pager *p) {
    const driver *drv = p->sp->drv;
    uint64_t now_ns = p->timings.oversized ? drv->now_ns() : 0;
    if (now_ns < p->timings.followed_ns + FOLLOW_NS)
        return;
    p->timings.followed_ns = now_ns;
    timings_harvest(p);
    for (timing *t = p->timings.each; t < p->timings.each + TIMINGS; t++) {
        if (t->phase != TIMING_QUEUED || !t->oversized.op)
            continue;
        if (t->running_ns)
            charge(p, t, excess(now_ns, t->running_ns));
        else if (!drv->event_query(t->began))
            t->running_ns = now_ns;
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
