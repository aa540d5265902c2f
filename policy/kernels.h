/* Learns, for each kernel, whether host pages are better fetched or used in place. Pure.
 *
 *   UNKNOWN --fast on the device--> PROMISING --one run in place--> STREAMS or SPARSE
 *      '--slow on the device--> FETCHES <------ slow in place ----------'
 *
 * A kernel that takes much less time on the device than its operands take over the link cannot be reading
 * them many times, so it is worth a try. One whose operands are lopsided, as in the product of a matrix and a
 * few rows, is taken to stream from the start, on any link. Runs in place stay timed, and can revoke the
 * verdict. */
#ifndef EBB_POLICY_KERNELS_H
#define EBB_POLICY_KERNELS_H

#include "policy/forecast.h"

typedef enum verdict {
    KERNEL_UNKNOWN,
    KERNEL_PROMISING,
    KERNEL_STREAMS,
    KERNEL_SPARSE,
    KERNEL_FETCHES
} verdict;

typedef struct kernel {
    uint64_t key;
    uint64_t resident_ns;
    uint64_t unjudged_ns; /* the link's time for runs in place that were not timed, while another was */
    /* Over the link, of its last run in place that had that to itself or took fewer. 0 before one. */
    float passes;
    float unexplained_passes; /* of its last timed run in place */
    uint8_t verdict, samples, strikes;
    bool tried; /* a run in place has been timed */
    uint32_t runs;
    uint16_t timing; /* runs being timed now */
    /* For oversized launches: the best choice of operands.h so far, and its last time. */
    uint8_t choice, choices_tried, slow_runs;
    uint64_t choice_ns;
    uint64_t output_serial; /* of the last block that was fresh at such a launch */
} kernel;

typedef struct kernels {
    kernel slots[KERNEL_SLOTS];
} kernels;

/* Makes an entry if need be, over an older one. */
kernel *kernels_find(kernels *ks, uint64_t key);
touch kernel_touch(const kernel *k);
/* Tells of a launch's largest operand, and of the sum of the others. */
void kernel_note_operands(kernel *k, size_t largest_bytes, size_t other_bytes);
bool kernel_wants_timing(const kernel *k, bool in_place);

/* What the link carries for a run in place that names `host_bytes`. The kernel may be NULL. */
static inline uint64_t kernel_link_bytes(const kernel *k, size_t host_bytes) {
    return k && k->passes > 0 ? (uint64_t)((double)host_bytes * k->passes) : host_bytes;
}

typedef struct run {
    uint64_t took_ns;
    uint64_t all_link_ns, host_link_ns; /* to carry all its operands, and the part that was on the host */
    uint64_t shared_ns;                 /* the most that other traffic can have added */
} run;

/* These two give *unexplained* time: what runs in place took beyond the link's time, if the kernel has no run
 * on the device to compare. That may be its own work, or a cost of paging. A run that is not timed is taken
 * to be like the one being timed, or else like the last. */
uint64_t kernel_learn(kernel *k, const run *r);
uint64_t kernel_note_untimed(kernel *k, uint64_t host_link_ns);

/* The choice for an oversized launch. Each new one is given once, and stays only if its run was faster. */
unsigned kernel_next_choice(kernel *k);
void kernel_learn_choice(kernel *k, unsigned choice, const run *r);

#endif
