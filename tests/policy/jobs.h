/* A Llama-shaped job as a sequence of allocations and launches on the timed simulator. */
#ifndef EBB_TESTS_POLICY_JOBS_H
#define EBB_TESTS_POLICY_JOBS_H

#include "tests/support.h"

enum { MATRICES = 7, MOST_LAYERS = 32, LAUNCH_NS = 20000 };

typedef struct tensor {
    void *pointer;
    size_t bytes;
} tensor;

typedef struct parameter {
    tensor value, gradient, mean, variance;
} parameter;

typedef struct model {
    size_t layers, width, inner, weight_bytes; /* of one number */
    parameter weights[MOST_LAYERS][MATRICES];
} model;

void configure_bytes(const char *name, double bytes);
/* Starts a machine on which every page packs to that share of its size. A budget of 0 is none. */
void start_packing_to(double share, double link_gb_per_s, double budget_bytes);

tensor new_tensor(size_t bytes);
/* One launch that changes its last `written` operands, and carries its host pages over the link `passes`
 * times. */
void launch(uint64_t kernel, const tensor *operands, size_t count, size_t written, uint64_t ns,
            double passes);

void model_init(model *m, size_t layers, size_t width, size_t inner, size_t weight_bytes);
void infer(model *m, size_t tokens);
void forward_backward(model *m, size_t tokens);
void optimize(model *m);

/* Waits for the device and reads the virtual clock. */
double seconds_when_idle(void);

#endif
