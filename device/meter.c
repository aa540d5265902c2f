#include "device/meter.h"

/* A prime, so that the sample does not fall on the same call of every op. */
enum { CALLS_PER_SAMPLE = 17 };
/* A longer call has waited, and a longer gap between calls may be a wait for the device. */
#define BRIEF_NS (200 * MICROSECOND)
/* A longer launch has waited for room in the driver's queue. */
#define LAUNCH_NS (10 * MICROSECOND)
/* What a framework spends on reporting an op, outside these calls. PyTorch copies the op's inputs for its
 * callbacks, and does so for views too, which are never reported. */
#define FRAMEWORK_NS MICROSECOND
#define STRETCH_NS SECOND

static _Thread_local struct {
    unsigned calls;
    unsigned weight;          /* how many uses the one being timed stands for */
    uint64_t sample_ended_ns; /* 0 unless the last call was a sample */
    uint64_t ended_ns;        /* of the last call that may wait */
} thread;

static void add(_Atomic uint64_t *total_ns, uint64_t ns) {
    atomic_fetch_add_explicit(total_ns, ns, memory_order_relaxed);
}

static uint64_t end_gap(void) {
    uint64_t now_ns = lib.drv->now_ns();
    if (thread.sample_ended_ns)
        add(&lib.own_ns, CALLS_PER_SAMPLE * min_of(excess(now_ns, thread.sample_ended_ns), BRIEF_NS));
    thread.sample_ended_ns = 0;
    return now_ns;
}

uint64_t meter_begin(void) {
    return lib.device_end ? max_of(end_gap(), 1) : 0;
}

/* The sample is of the uses whose ends will be sampled, so that the launch between the two is timed too. */
uint64_t meter_begin_use(void) {
    thread.weight = lib.reporting ? 1 : CALLS_PER_SAMPLE;
    bool sample = thread.weight == 1 || (thread.calls + 1) % CALLS_PER_SAMPLE == 0;
    uint64_t now_ns = sample || thread.sample_ended_ns ? meter_begin() : 0;
    return sample ? now_ns : 0;
}

uint64_t meter_begin_brief(brief_call kind) {
    bool sample = ++thread.calls % CALLS_PER_SAMPLE == 0;
    uint64_t now_ns = sample || thread.sample_ended_ns ? meter_begin() : 0;
    if (sample && kind == BRIEF_ENDS_LAUNCH)
        add(&lib.own_ns, CALLS_PER_SAMPLE * min_of(excess(now_ns, thread.ended_ns), LAUNCH_NS));
    if (sample && kind == BRIEF_BEGINS_OP) {
        add(&lib.brief_ns, CALLS_PER_SAMPLE * FRAMEWORK_NS);
        add(&lib.framework_ns, CALLS_PER_SAMPLE * FRAMEWORK_NS);
    }
    return sample ? now_ns : 0;
}

static void end_calls(uint64_t began_ns, unsigned calls) {
    thread.ended_ns = lib.drv->now_ns();
    uint64_t ns = excess(thread.ended_ns, began_ns);
    add(&lib.brief_ns, calls * min_of(ns, BRIEF_NS));
    if (ns > BRIEF_NS)
        add(&lib.slow_ns, ns - BRIEF_NS);
}

void meter_end(uint64_t began_ns) {
    end_calls(began_ns, 1);
}

void meter_end_use(uint64_t began_ns) {
    end_calls(began_ns, thread.weight);
}

void meter_end_brief(uint64_t began_ns) {
    thread.sample_ended_ns = lib.drv->now_ns();
    add(&lib.brief_ns, CALLS_PER_SAMPLE * min_of(excess(thread.sample_ended_ns, began_ns), BRIEF_NS));
}

cost meter_cost(device *dev) {
    const pager_totals *totals = pager_totals_of(dev->pager);
    cost_counters now = {.now_ns = dev->space.drv->now_ns(),
                         .own_ns = excess(lib.own_ns, lib.framework_ns),
                         .brief_ns = lib.brief_ns,
                         .slow_ns = lib.slow_ns,
                         .stall_ns = totals->stall_ns,
                         .starved_ns = totals->starved_ns,
                         .in_place_bytes = totals->in_place_link_bytes,
                         .oversized_ns = totals->oversized_ns};
    if (dev->space.mode == MODE_FITS)
        dev->cost.since = now;
    cost found = dev->cost;
    cost_advance(&found, &now, pager_link_bytes_per_ns(dev->pager));
    if (excess(now.now_ns, dev->cost.since.now_ns) >= STRETCH_NS)
        dev->cost = found;
    return found;
}
