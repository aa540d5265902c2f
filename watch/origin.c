/* Unwinding takes microseconds. So a thread remembers where on the stack each return address lay, and a later
 * call only compares those words. A return address fixes the size of its function's frame, and so the place
 * of the next one. A frame of varying size moves all the later ones, and the stack then counts as another. */
#include "watch/origin.h"

#include "watch/tables.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <link.h>
#include <stdbool.h>
#include <string.h>
#include <unwind.h>

/* A wheel may add a hash to the name of a library that it bundles. */
#define FILE_OF(stem) stem "?(-+([0-9a-f])).so*"
#define RUNTIME "@(" FILE_OF("libcuda?(rt)") "|libebbtide*)"

/* In the order of their bits. */
static const char *const nvidia_files[] = {
    FILE_OF("libcublas?(Lt)"), FILE_OF("libcudnn?(_@(adv|cnn|engines|ext|graph|heuristic|ops)*([a-z_]))"),
    FILE_OF("libcusolver"),    FILE_OF("libcusparse?(Lt)"),
    FILE_OF("libcufft"),       FILE_OF("libcurand"),
    FILE_OF("libnccl")};

/* A deeper stack is judged rightly too, but is unwound at each call. One kernel of cuBLAS has many stacks. */
enum { MOST_FRAMES = 96, SET_BITS = 8, WAYS = 8 };

typedef struct trail {
    uint64_t unloads; /* another library may since have been loaded at the same addresses */
    unsigned verdict, count;
    uint32_t offsets[MOST_FRAMES]; /* from the frame of origin_verdict */
    uintptr_t addresses[MOST_FRAMES];
} trail;

typedef struct trail_table {
    struct {
        uint64_t keys[WAYS];
        unsigned filled;
    } sets[1 << SET_BITS];
    trail trails[1 << SET_BITS][WAYS];
} trail_table;

typedef struct file {
    uintptr_t from, bytes; /* of the segment that was asked for */
    const char *name;
    bool is_runtime;
    unsigned library;
} file;

typedef struct walk {
    uintptr_t anchor, below; /* `below` is where the last frame's stack ended */
    file in;
    origin found;
    trail *seen;
    bool repeatable;
} walk;

static int find_segment(struct dl_phdr_info *object, size_t bytes, void *context) {
    (void)bytes;
    file *wanted = context;
    for (const Elf64_Phdr *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        uintptr_t from = object->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_LOAD && wanted->from - from < part->p_memsz) {
            *wanted = (file){.from = from, .bytes = part->p_memsz, .name = basename(object->dlpi_name)};
            return 1;
        }
    }
    return 0;
}

static file file_around(uintptr_t address) {
    file found = {.from = address, .name = ""};
    dl_iterate_phdr(find_segment, &found);
    found.is_runtime = !fnmatch(RUNTIME, found.name, FNM_EXTMATCH);
    for (size_t i = 0; i < sizeof nvidia_files / sizeof *nvidia_files; i++)
        found.library |= (unsigned)!fnmatch(nvidia_files[i], found.name, FNM_EXTMATCH) << i;
    return found;
}

/* Where a frame that lies from `from` to `to` keeps its return address, or 0 if that is not certain. */
__attribute__((no_sanitize("address", "thread"))) static uintptr_t slot_of(uintptr_t address, uintptr_t from,
                                                                           uintptr_t to) {
#ifdef __x86_64__
    from = to - sizeof address;
#endif
    uintptr_t slot = 0;
    int count = 0;
    for (uintptr_t at = from; at < to; at += sizeof address)
        if (*(const uintptr_t *)at == address)
            slot = at, count++;
    return count == 1 ? slot : 0;
}

static void note_frame(walk *w, uintptr_t address, uintptr_t top) {
    trail *seen = w->seen;
    w->repeatable &= seen->count < MOST_FRAMES && top > w->below && top - w->anchor <= UINT32_MAX;
    uintptr_t slot = w->repeatable ? slot_of(address, w->below, top) : 0;
    w->below = top;
    if (!(w->repeatable = slot))
        return;
    seen->offsets[seen->count] = (uint32_t)(slot - w->anchor);
    seen->addresses[seen->count++] = address;
}

static _Unwind_Reason_Code note_caller(walk *w, uintptr_t address) {
    origin *found = &w->found;
    if (strcmp(w->in.name, found->client) != 0)
        return _URC_END_OF_STACK;
    found->callers[found->caller_count++] = (const void *)(address - 1);
    return found->caller_count < MOST_CALLERS ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *frame, void *context) {
    walk *w = context;
    uintptr_t address = _Unwind_GetIP(frame), top = _Unwind_GetCFA(frame);
    if (top <= w->anchor && w->below == w->anchor) /* inside origin_verdict */
        return _URC_NO_REASON;
    note_frame(w, address, top);
    if (address - 1 - w->in.from >= w->in.bytes)
        w->in = file_around(address - 1);
    if (w->found.caller_count)
        return note_caller(w, address);
    if (w->in.is_runtime && !w->found.libraries)
        return _URC_NO_REASON;
    if (!w->in.library) {
        w->found.client = w->in.name;
        bool is_product = w->found.libraries == NVIDIA_CUBLAS && !strcmp(w->in.name, "libtorch_cuda.so");
        return is_product ? note_caller(w, address) : _URC_END_OF_STACK;
    }
    w->found.innermost = w->found.libraries ? w->found.innermost : w->in.library;
    w->found.libraries |= w->in.library;
    w->found.entry = (const void *)(address - 1);
    return _URC_NO_REASON;
}

static const char *function_around(const void *address) {
    Dl_info place;
    return address && dladdr(address, &place) && place.dli_sname ? place.dli_sname : "";
}

const char *origin_entry_name(const origin *from) {
    return function_around(from->entry);
}

bool origin_passes_through(const origin *from, const char *pattern) {
    for (unsigned i = 0; i < from->caller_count; i++)
        if (!fnmatch(pattern, function_around(from->callers[i]), FNM_EXTMATCH))
            return true;
    return false;
}

static int count_unloads(struct dl_phdr_info *object, size_t bytes, void *count) {
    (void)bytes;
    *(uint64_t *)count = object->dlpi_subs;
    return 1;
}

__attribute__((no_sanitize("address", "thread"))) static bool is_on_stack(const trail *known,
                                                                          uintptr_t anchor) {
    for (unsigned i = 0; i < known->count; i++)
        if (*(const uintptr_t *)(anchor + known->offsets[i]) != known->addresses[i])
            return false;
    return true;
}

__attribute__((noinline)) unsigned origin_verdict(uint64_t key, origin_judge *judge, const void *context) {
    static per_thread tables;
    trail_table *table = per_thread_table(&tables, sizeof *table);
    uintptr_t anchor = (uintptr_t)__builtin_frame_address(0);
    uint64_t unloads = 0, set = key >> (64 - SET_BITS);
    dl_iterate_phdr(count_unloads, &unloads);
    for (unsigned way = 0; table && way < WAYS && way < table->sets[set].filled; way++) {
        const trail *known = &table->trails[set][way];
        if (table->sets[set].keys[way] == key && known->unloads == unloads && is_on_stack(known, anchor))
            return known->verdict;
    }

    trail seen = {.unloads = unloads};
    walk w = {.anchor = anchor, .below = anchor, .found.client = "", .seen = &seen, .repeatable = true};
    _Unwind_Backtrace(visit_frame, &w);
    if (!*w.found.client) /* the stack may have ended inside a library */
        w.found.entry = w.in.library ? NULL : w.found.entry;
    seen.verdict = judge(&w.found, context);
    if (table && w.repeatable && seen.count) {
        unsigned way = table->sets[set].filled++ % WAYS;
        table->sets[set].keys[way] = key;
        table->trails[set][way] = seen;
    }
    return seen.verdict;
}
