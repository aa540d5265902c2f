#include "policy/kernels.h"

#include "policy/table.h"

kernel *kernels_find(kernels *ks, uint64_t key) {
    kernel *k = table_place(ks->slots, sizeof *k, KERNEL_SLOTS, key);
    if (k->key != key)
        *k = (kernel){.key = key};
    return k;
}

touch kernel_touch(const kernel *k) {
    switch (k->verdict) {
    case KERNEL_SPARSE:
        return TOUCH_SPARSE;
    case KERNEL_STREAMS:
        return TOUCH_STREAM;
    case KERNEL_PROMISING: /* one try at a time */
        return k->timing ? TOUCH_FETCH : TOUCH_STREAM;
    default:
        return TOUCH_FETCH;
    }
}

void kernel_note_operands(kernel *k, size_t largest_bytes, size_t other_bytes) {
    k->runs += k->runs < UINT32_MAX;
    if (!k->strikes && k->verdict != KERNEL_SPARSE && largest_bytes > LOPSIDED_RATIO * other_bytes)
        k->verdict = KERNEL_STREAMS;
}

bool kernel_wants_timing(const kernel *k, bool in_place) {
    if (in_place)
        return k->verdict != KERNEL_FETCHES && k->timing < 2;
    return k->samples + k->timing < (k->verdict == KERNEL_UNKNOWN ? RESIDENT_SAMPLES : 1);
}

static void learn_resident(kernel *k, uint64_t took_ns, uint64_t all_link_ns) {
    k->resident_ns = k->samples++ ? min_of(k->resident_ns, took_ns) : took_ns;
    if (k->verdict != KERNEL_UNKNOWN)
        return;
    if (k->resident_ns * PROMISING_RATIO < all_link_ns)
        k->verdict = KERNEL_PROMISING;
    else if (k->samples >= RESIDENT_SAMPLES)
        k->verdict = KERNEL_FETCHES;
}

/* A run that other traffic may have slowed proves nothing. It counts against a kernel that has only its
 * promise, or a job whose link is always busy would never learn. */
static void learn_in_place(kernel *k, const run *r) {
    uint64_t extra_ns = excess(r->took_ns, k->resident_ns + TIMING_NOISE_NS);
    uint64_t own_ns = excess(extra_ns, r->shared_ns);
    float passes = (float)excess(r->took_ns, k->resident_ns) / (float)r->host_link_ns;
    if (k->samples &&
        (!r->shared_ns || passes < (k->passes > 0 ? k->passes : 1))) /* sharing only adds time */
        k->passes = passes;
    if (own_ns > 2 * r->host_link_ns) {
        /* With no run on the device before it, this one may have loaded the module. */
        k->strikes += own_ns > 8 * r->host_link_ns && k->samples ? STRIKES : 1;
    } else if (extra_ns > STREAMING_PASSES * r->host_link_ns) {
        k->strikes += k->verdict == KERNEL_PROMISING;
    } else if (k->verdict != KERNEL_FETCHES) {
        k->strikes = 0;
        k->verdict = r->took_ns < r->host_link_ns / SPARSE_DIVISOR ? KERNEL_SPARSE : KERNEL_STREAMS;
    }
    if (k->strikes >= STRIKES)
        k->verdict = KERNEL_FETCHES;
}

static uint64_t unexplained_ns(const kernel *k, uint64_t host_link_ns) {
    return k->samples ? 0 : (uint64_t)(k->unexplained_passes * (double)host_link_ns);
}

uint64_t kernel_learn(kernel *k, const run *r) {
    if (!r->host_link_ns) {
        learn_resident(k, r->took_ns, r->all_link_ns);
        return 0;
    }
    learn_in_place(k, r);
    k->tried = true;
    uint64_t link_ns = r->host_link_ns + k->unjudged_ns;
    k->unjudged_ns = 0;
    k->unexplained_passes =
        (float)excess(r->took_ns, r->host_link_ns + r->shared_ns + TIMING_NOISE_NS) / (float)r->host_link_ns;
    return unexplained_ns(k, link_ns);
}

uint64_t kernel_note_untimed(kernel *k, uint64_t host_link_ns) {
    k->unjudged_ns += k->timing ? host_link_ns : 0;
    return k->timing ? 0 : unexplained_ns(k, host_link_ns);
}

unsigned kernel_next_choice(kernel *k) {
    if (k->slow_runs < SLOW_RUNS_TO_TRY || k->choices_tried == OTHER_CHOICES)
        return k->choice;
    k->slow_runs = 0;
    return ++k->choices_tried;
}

void kernel_learn_choice(kernel *k, unsigned choice, const run *r) {
    if (choice != k->choice && r->took_ns > k->choice_ns - k->choice_ns / BETTER_BY_PART)
        return;
    bool slow = r->took_ns > k->resident_ns + r->shared_ns + REREADING_PASSES * r->host_link_ns;
    k->slow_runs = slow ? (uint8_t)min_of(k->slow_runs + 1, SLOW_RUNS_TO_TRY) : 0;
    k->choice = (uint8_t)choice;
    k->choice_ns = r->took_ns;
}
