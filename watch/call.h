/* An intercepted driver call, in one form for all entry points.
 *
 * Every entry point that the watch handles takes at most 16 integers or pointers. On x86-64 and AArch64
 * Linux each of those fills one register or stack word, and the caller removes them, so one signature
 * forwards them all. Words past the real arguments, and the upper half of a 32-bit one, are junk.
 * The eight floating-point registers are forwarded too, for an unknown entry point may take such arguments.
 */
#ifndef EBB_WATCH_CALL_H
#define EBB_WATCH_CALL_H

#include "ebbtide.h"
#include "watch/cuda_abi.h"

#if !defined(__x86_64__) && !defined(__aarch64__)
#error "The launch watch knows the calling conventions of x86-64 and AArch64 only."
#endif

#define WATCH_EXPORT __attribute__((visibility("default")))

typedef uintptr_t word;

#define CALL_PARAMETERS                                                                                      \
    word w0, word w1, word w2, word w3, word w4, word w5, word w6, word w7, word w8, word w9, word w10,      \
        word w11, word w12, word w13, word w14, word w15, double f0, double f1, double f2, double f3,        \
        double f4, double f5, double f6, double f7
/* The last two members of a call. */
/* clang-format off */
#define CALL_ARGUMENTS \
    {w0, w1, w2, w3, w4, w5, w6, w7, w8, w9, w10, w11, w12, w13, w14, w15}, {f0, f1, f2, f3, f4, f5, f6, f7}
/* clang-format on */

/* A handler's result for a use that Ebbtide has no room for. The program sees that as out of memory, but to
 * give the driver frames and try again would only make it worse. */
enum { WATCH_REFUSED = -1 };

typedef int driver_function(CALL_PARAMETERS);
typedef struct call call;
typedef int handler(const call *c);

#define NO (-1)
#define NAME_BYTES 64

/* How to treat one version of one entry point. The last four members are positions of arguments, or NO. */
typedef struct rule {
    const char *name; /* as cuGetProcAddress knows it */
    int since_version;
    handler *handle;
    unsigned unit_bytes; /* of what `count` counts */
    int8_t stream, pointer, other_pointer, count;
} rule;

struct call {
    const rule *rule;
    driver_function *real;
    bool per_thread; /* a _ptsz or _ptds variant */
    word words[16];
    double floats[8];
};

static inline int call_real(const call *c) {
    const word *w = c->words;
    const double *f = c->floats;
    return c->real(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13],
                   w[14], w[15], f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7]);
}

static inline void *call_pointer(const call *c, int position) {
    return position == NO ? NULL : (void *)c->words[position];
}

/* The handle that means to every entry point what `stream` means to this one. */
static inline ebb_stream call_resolve_stream(const call *c, ebb_stream stream) {
    return !stream && c->per_thread ? (ebb_stream)ABI_STREAM_PER_THREAD : stream;
}

/* False for the default streams, whose handles mean a stream of the thread's current context. */
static inline bool is_created_stream(ebb_stream stream) {
    return (word)stream > ABI_STREAM_PER_THREAD;
}

static inline ebb_stream call_stream(const call *c) {
    return call_resolve_stream(c, call_pointer(c, c->rule->stream));
}

#endif
