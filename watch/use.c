
#include "ebbtide/trace.h"
#include "watch/takeover.h"

#include <string.h>

void watch_add_range(const sink *to, const void *pointer, size_t bytes) {
    if (!bytes)
        return;
    if (to->use)
        ebb_use_add(to->use, pointer, bytes);
    else if (ebb_owns(pointer))
        footprint_add(to->graph, (counted_range){{pointer, bytes}, 1, to->call, to->copies});
}

/* The block's extent is taken now, because a graph's temporaries are freed before it is launched. */
static void add_block_to_graph(const sink *to, const void *pointer) {
    ebb_block_info block = {.struct_bytes = sizeof block};
    if (ebb_owns(pointer) && ebb_block_query(pointer, &block) == EBB_OK)
        watch_add_range(to, block.pointer, block.bytes);
}

void watch_add_words(const sink *to, const void *data, size_t bytes) {
    if (!data || bytes < sizeof(void *))
        return;
    if (to->use) {
        ebb_use_scan(to->use, data, bytes);
        return;
    }
    for (size_t at = 0; at + sizeof(void *) <= bytes; at += sizeof(void *)) {
        const void *pointer;
        memcpy(&pointer, (const char *)data + at, sizeof pointer);
        add_block_to_graph(to, pointer);
    }
}

typedef struct collection {
    const call *call;
    collector *collect;
} collection;

static void collect_into_use(ebb_use *use, void *context) {
    const collection *pending = context;
    pending->collect(pending->call, &(sink){.use = use});
}

static int call_in_use(const call *c, const ebb_use_desc *desc) {
    ebb_use *use;
    ebb_status status = ebb_use_begin(desc, &use);
    if (status != EBB_OK) {
        int result = real_failure(c->rule->name, desc->stream);
        return result == ABI_UNKNOWN_ERROR && status == EBB_ERROR_OUT_OF_MEMORY ? WATCH_REFUSED : result;
    }
    int result = call_real(c);
    ebb_use_end(use);
    return result;
}

static int call_in_capture(const call *c, const ebb_use_desc *desc, void *function, collector *collect,
                           void *graph) {
    static _Atomic uint64_t captured_calls;
    if (collect)
        collect(c, &(sink){.graph = graph, .call = ++captured_calls, .copies = desc->flags & EBB_USE_ONCE});
    captured_call pending = evidence_before(graph, c, desc, function);
    int result = call_in_use(c, desc);
    evidence_after(pending, c, result);
    return result;
}

/* No framework names the ops of such a program, so a trace has one for each call that queues work. True if
 * this has begun one. */
static bool begin_op(const call *c, unsigned flags, void *function) {
    if (!takeover_is_alone() || flags & EBB_USE_QUERY || !ebb_trace_active())
        return false;
    const char *name = function ? real_kernel_name(function) : NULL;
    ebb_op_begin(&(ebb_op_desc){
        .struct_bytes = sizeof(ebb_op_desc), .name = name ? name : c->rule->name, .flags = EBB_OP_UNSCOPED});
    return true;
}

static inline int use_around(const call *c, ebb_stream stream, unsigned flags, void *function,
                             uint64_t kernel, collector *collect) {
    ebb_use_desc desc = {.struct_bytes = sizeof desc,
                         .stream = stream,
                         .kernel = kernel,
                         .flags = flags,
                         .collect = collect ? collect_into_use : NULL,
                         .context = &(collection){c, collect}};
    bool in_op = begin_op(c, flags, function);
    bool may_capture =
        atomic_load_explicit(&watch_open_captures, memory_order_relaxed) && !(flags & EBB_USE_QUERY);
    void *graph = may_capture ? real_capture_graph(stream) : NULL;
    int result = graph ? call_in_capture(c, &desc, function, collect, graph) : call_in_use(c, &desc);
    if (in_op)
        ebb_op_end();
    return result;
}

int watch_in_use(const call *c, ebb_stream stream, unsigned flags, collector *collect) {
    return use_around(c, stream, flags, NULL, 0, collect);
}

int watch_launch_in_use(const call *c, ebb_stream stream, void *function, uint64_t kernel,
                        collector *collect) {
    return use_around(c, stream, 0, function, kernel, collect);
}

int watch_in_saved_use(const call *c, ebb_stream stream, const ebb_saved_use *saved) {
    ebb_use_desc desc = {.struct_bytes = sizeof desc, .stream = stream};
    ebb_saved_describe(saved, &desc);
    bool in_op = begin_op(c, desc.flags, NULL);
    int result = call_in_use(c, &desc);
    if (in_op)
        ebb_op_end();
    return result;
}
