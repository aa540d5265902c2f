/* A library with one function, ENTRY, which calls the next in a list. The last stands for the watch. */
#include <alloca.h>
#include <stdlib.h>
#include <string.h>

typedef int relay(const char *kernel, void **rest);

#ifdef ENTRY
size_t frame_bytes;

int ENTRY(const char *kernel, void **rest) {
    volatile char *frame = alloca(frame_bytes + 1);
    *frame = (char)((relay *)*rest)(kernel, rest + 1); /* so that this frame stays on the stack */
    return *frame;
}
#else
#include "watch/origin.h"
#include "watch/tables.h"
#include "watch/watch.h"

static int is_known(const char *kernel, bool in_op) {
    uint64_t key = 1;
    for (const char *letter = kernel; *letter; letter++)
        key = mix(key, (uint64_t)*letter);
    return known_kernels_judge(key, kernel, in_op);
}

int launch(const char *kernel, void **rest) {
    (void)rest;
    return is_known(kernel, false);
}

int launch_in_op(const char *kernel, void **rest) {
    (void)rest;
    return is_known(kernel, true);
}

bool beside_adapter;

int is_served(const char *bytes, void **rest) {
    (void)rest;
    if (known_kernels_need_plain_memory(strtoul(bytes, NULL, 10), beside_adapter))
        return false;
    known_kernels_note_served();
    return true;
}

int judgements;

static unsigned is_client(const origin *from, const void *file) {
    judgements++;
    return !strcmp(from->client, file);
}

int comes_from(const char *file, void **rest) {
    (void)rest;
    return (int)origin_verdict(1, is_client, file);
}

int sees_all(const char *unused, void **rest) {
    (void)unused, (void)rest;
    return !callers_past_the_watch();
}
#endif
