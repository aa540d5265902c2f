/* Whose code has called the driver, found on the stack quickly enough to ask at every launch. */
#ifndef EBB_WATCH_ORIGIN_H
#define EBB_WATCH_ORIGIN_H

#include <stdbool.h>
#include <stdint.h>

/* NVIDIA's libraries, which call each other. */
enum {
    NVIDIA_CUBLAS = 1,
    NVIDIA_CUDNN = 2,
    NVIDIA_CUSOLVER = 4,
    NVIDIA_CUSPARSE = 8,
    NVIDIA_CUFFT = 16,
    NVIDIA_CURAND = 32,
    NVIDIA_NCCL = 64
};

enum { MOST_CALLERS = 10 };

typedef struct origin {
    /* The first file outside Ebbtide, the driver, the CUDA runtime and NVIDIA's libraries, without its
     * directory. It is "" for the program itself, and if the stack cannot be followed that far. */
    const char *client;
    unsigned libraries; /* those between the client and the driver */
    unsigned innermost; /* the one of them that called the driver, or 0 */
    const void *entry;  /* an address in the function that the client called, if that is a library's */
    /* If PyTorch has called cuBLAS: addresses in its innermost functions, as long as they lie in the client.
     */
    const void *callers[MOST_CALLERS];
    unsigned caller_count;
} origin;

/* The name of that function, or "". It reads a whole symbol table. */
const char *origin_entry_name(const origin *from);
/* Whether one of the callers is exported under a name that matches. It is as slow for each. */
bool origin_passes_through(const origin *from, const char *pattern);

typedef unsigned origin_judge(const origin *from, const void *context);

/* What `judge` says of the present call. For one `key`, that must depend on nothing but the origin: it is
 * asked again only when the calls from the client to here differ. */
unsigned origin_verdict(uint64_t key, origin_judge *judge, const void *context);

#endif
