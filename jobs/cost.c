#include "jobs/cost.h"

#define GROWTH(field) excess(now->field, c->since.field)

void cost_advance(cost *c, const cost_counters *now, double link_bytes_per_ns) {
    uint64_t wall_ns = GROWTH(now_ns), own_ns = GROWTH(own_ns), brief_ns = GROWTH(brief_ns);
    /* A stall costs nothing while the device still has work: the host was only ahead of it. */
    uint64_t waiting_ns = GROWTH(starved_ns) + excess(GROWTH(slow_ns), GROWTH(stall_ns));
    uint64_t queued_ns = c->queued_ns + (uint64_t)((double)GROWTH(in_place_bytes) / link_bytes_per_ns);
    uint64_t timed_ns = c->timed_ns + GROWTH(oversized_ns);
    uint64_t in_place_ns = min_of(timed_ns + queued_ns, wall_ns);
    /* Likewise, watching costs only as far as the host has no time to spare. */
    uint64_t busy_ns = own_ns + brief_ns;
    double watching_ns =
        (double)brief_ns * (double)busy_ns / (double)max_of(max_of(excess(wall_ns, waiting_ns), busy_ns), 1);

    /* The three overlap, and without them the program would still have had its own work to do. */
    double sum_ns = (double)(waiting_ns + in_place_ns) + watching_ns,
           most_ns = (double)excess(wall_ns, own_ns);
    double scale = sum_ns > most_ns ? most_ns / sum_ns : 1;
    c->lost.waiting_ns += (uint64_t)(scale * (double)waiting_ns);
    c->lost.in_place_ns += (uint64_t)(scale * (double)in_place_ns);
    c->lost.watching_ns += (uint64_t)(scale * watching_ns);
    /* A sparse read names more bytes than it touches, so the queue must not grow without end. */
    c->queued_ns = min_of(excess(queued_ns, excess(wall_ns, timed_ns)), wall_ns / 4);
    c->timed_ns = excess(timed_ns, wall_ns);
    c->since = *now;
}
