/* What the watch's files offer each other, apart from the takeover. A `handler` is named in entry_points.def.
 * It makes the real call, and returns its CUresult. */
#ifndef EBB_WATCH_WATCH_H
#define EBB_WATCH_WATCH_H

#include "watch/bounds.h"
#include "watch/evidence.h"
#include "watch/forks.h"
#include "watch/real.h"

/* ---- entry_points.c: classifies the driver's entry points by name and version, and hands them out ---- */

/* True if the watch defines `symbol`, suffixes and all. */
bool watch_exports(const char *symbol);
/* True if no version of the entry point can reach Ebbtide's memory. `symbol` may have suffixes. */
bool watch_is_harmless(const char *symbol);

/* ---- harmless.c: the entry points that cannot reach Ebbtide's memory, and so are not watched ---- */

/* `name` has no suffix: a later version of a harmless call is harmless too. Ask only about names without a
 * rule. */
bool harmless_includes(const char *name);

/* ---- thunks.c: functions in place of the driver's, for entry points that are met at run time ---- */

/* A function that treats `real` by a copy of `how`. When thunks run out, moves stop and this gives `real`. */
driver_function *thunks_get(driver_function *real, const rule *how, bool per_thread);
/* One that stops moves before it calls `real`. */
driver_function *thunks_get_unknown(driver_function *real, const char *name);

/* Stops moves for good, and blames the entry point `name`. False if the job cannot do without them. */
bool watch_stop_moves_for(const char *name);
handler watch_unknown;

/* ---- use.c: turns a driver call into a use ---- */

/* Where the addresses of a call go: to a use, or during a capture to the footprint of a graph. */
typedef struct sink {
    ebb_use *use;
    void *graph;
    uint64_t call; /* tells the graph's nodes apart */
    bool copies;   /* the node is a copy or a memset */
} sink;

typedef void collector(const call *c, const sink *to);

/* Ignores an empty range. */
void watch_add_range(const sink *to, const void *pointer, size_t bytes);
void watch_add_words(const sink *to, const void *data, size_t bytes);

/* Makes the real call inside a use of what `collect` names. `flags` and `kernel` are ebb_use_desc's. */
int watch_in_use(const call *c, ebb_stream stream, unsigned flags, collector *collect);
/* The same for a launch of `function`, a CUfunction or a CUkernel. */
int watch_launch_in_use(const call *c, ebb_stream stream, void *function, uint64_t kernel,
                        collector *collect);
/* And for work whose use was saved at its capture. */
int watch_in_saved_use(const call *c, ebb_stream stream, const ebb_saved_use *saved);

/* ---- The calls that are uses, in launches.c, copies.c, crossings.c and queries.c ---- */

handler watch_launch, watch_unload, watch_module_unload;
handler watch_linear, watch_rows, watch_volume, watch_memset_2d, watch_copy_batch, watch_op_list,
    watch_stream_op_list, watch_wait_value, watch_host_wait;
handler watch_copy, watch_copy_2d, watch_copy_3d;
handler watch_query, watch_export, watch_retain_handle, watch_texture;

/* ---- declarations.c: what the Python package has proved about kernels that are compiled at run time ---- */

/* Says that a CUfunction of the current context reaches only the blocks among its arguments, and what the
 * steps give. It replaces an earlier declaration, and ends with the function's module or context. If it
 * returns false, the function has none. */
WATCH_EXPORT bool ebb_watch_declare(void *function, const step *steps, size_t count);

/* True if the function is declared and this launch's addresses are bounded. The use then has them. */
bool declarations_cover(void *function, const launch_values *launch, ebb_use *use);

bool declarations_have(void *function);

/* Call these before the driver can give the handles to other kernels. */
void declarations_drop_module(void *module);
void declarations_drop_all(void);

/* ---- known_kernels.c: the kernels that are closed because of the library that launches them ---- */

typedef enum closure {
    CLOSURE_NONE,
    CLOSURE_WITH_OP,
    CLOSURE_SELF_CONTAINED,
    CLOSURE_LIVE_ONLY /* self-contained, and it writes no freed memory */
} closure;

/* Inside a launch. In a framework's op only PyTorch's own kernels count, and elsewhere only those of the
 * list. `key` is a hash that no kernel of another name has, and `name` may be NULL. */
closure known_kernels_judge(uint64_t key, const char *name, bool in_framework_op);
/* pytorch_kernels.c: PyTorch's part of that list. */
bool pytorch_kernels_include(const char *mangled);
/* Whether it gets a list of live tensors by value. The unused slots hold old addresses. */
bool pytorch_kernels_take_list(const char *mangled);

/* Inside an allocation: true if it may be a table that known kernels find through a symbol. The driver must
 * then serve it. */
bool known_kernels_need_plain_memory(size_t bytes, bool beside_adapter);
/* Inside an allocation that is about to be served. */
void known_kernels_note_served(void);

/* ---- callers.c: the libraries that cannot work with Ebbtide's memory as others do ---- */

/* True inside a call from a library that hands its buffers to a network card, a disk, a decoder or a peer. It
 * takes some microseconds. */
bool callers_need_plain_memory(void);

/* The name of a loaded library whose work the watch cannot see, or NULL. It is quick while there is none and
 * nothing new is loaded. */
const char *callers_past_the_watch(void);

/* ---- capture.c: stream capture ---- */

handler watch_capture_begin, watch_capture_end;

/* Ends the capture that began on a stream which is about to be destroyed. False if there is none. */
bool capture_leave_stream(ebb_stream stream);
/* Ends those of a context that is about to end. */
void capture_leave_context(void *context);
/* Ebbtide cannot fence a stream that has joined a capture, so it needs that stream until the capture ends. If
 * this gives true, the watch will release the stream and destroy it then. */
bool capture_keep_stream(ebb_stream stream);

/* ---- graphs.c: the lives of graphs. The edits of copies are those that may give a node an address. ---- */

handler watch_graph_clone, watch_graph_instantiate, watch_graph_upload, watch_graph_update, watch_graph_edit,
    watch_graph_edit_copies, watch_executable_edit, watch_executable_edit_copies, watch_graph_destroy,
    watch_executable_destroy;

/* ---- replays.c: launches of executable graphs, whole or in pieces ---- */

handler watch_graph_launch;

/* For one that has just been instantiated from `graph`, with what evidence_of_closed gave. It takes over the
 * reference. The graph's copies must be mapped. */
void replays_add(void *handle, void *graph, evidence *proof, const whole_name *whole);
void replays_forget(void *handle);
/* From now on it is launched whole. */
void replays_note_edit(void *handle, const char *name);
/* These give up what the watch has made in a context that is about to end. */
void replays_leave_context(void *context);
void replays_leave_primary(int device);

/* ---- footprint.c: the ranges that a graph's capture saw ---- */

typedef struct counted_range {
    ebb_range range;
    unsigned launches; /* that name it */
    uint64_t call;     /* the number of the last of them */
    bool copied;       /* by a copy or a memset */
} counted_range;

void footprint_add(void *handle, counted_range added);
/* Replaces the footprint of `to`. */
void footprint_copy(void *to, void *from);
void footprint_forget(void *handle);
/* A copy that the caller frees, without duplicates. NULL if it is empty. */
counted_range *footprint_ranges(void *handle, size_t *count);
/* Begins a query of the copied ranges, because the driver checks those against what is mapped whenever it
 * clones or instantiates a graph. If this gives true, the caller ends the use. */
bool footprint_map_copies(void *handle, ebb_use **use);

/* ---- resources.c: device memory that other libraries take from the driver ---- */

handler watch_allocate, watch_create_handle;

/* For an `attempt` that the driver has refused for memory: makes room for `bytes`, or for what the driver may
 * need if that is 0, and repeats it. */
int resources_retry(const call *c, handler *attempt, size_t bytes, int device);

/* Makes the attempt, and retries it if need be on the device of `stream`. */
static inline int watch_with_room(const call *c, handler *attempt, size_t bytes, ebb_stream stream) {
    int result = attempt(c);
    return result == ABI_OUT_OF_MEMORY ? resources_retry(c, attempt, bytes, real_device_of(stream)) : result;
}

/* ---- endings.c: the beginnings and ends of streams and contexts ---- */

handler watch_stream_create, watch_stream_destroy, watch_context_create, watch_context_destroy,
    watch_context_detach, watch_green_context_destroy, watch_primary_context_retain,
    watch_primary_context_reset, watch_primary_context_release;

#endif
