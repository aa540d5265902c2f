/* Kernel launches: every word of every parameter may be a pointer. */
#include "ebbtide/takeover.h"
#include "watch/tables.h"
#include "watch/watch.h"

#define SIGNATURE_BITS 11
#define CACHED_PARAMETERS 56

/* What is the same in all launches of a kernel. CUDA limits its parameters to 32,764 bytes together. */
typedef struct signature {
    void *function;
    const char *name;
    unsigned epoch;
    bool takes_none;  /* `count` is 0 for that reason, and not because the driver failed */
    bool vetted;      /* by note_if_foreign */
    bool said_closed; /* by the setting `closed_kernels` */
    uint16_t count;
    uint16_t bytes[CACHED_PARAMETERS];
} signature;

/* A launch, whichever call has made it. */
typedef struct launch {
    void *function;
    unsigned grid[3];
    ebb_stream stream;
    void **parameters, **extra;
} launch;

/* An unload lets the driver give a function's handle to another kernel. */
static atomic_uint unload_epoch;

/* The answer is in `spare` if the thread can have no table. */
static signature *signature_of(void *function, signature *spare) {
    static per_thread tables;
    signature *table = per_thread_table(&tables, sizeof *table << SIGNATURE_BITS);
    signature *known = table ? &table[mix(0, (word)function) >> (64 - SIGNATURE_BITS)] : spare;
    unsigned epoch = atomic_load(&unload_epoch);
    /* A failure may pass, so it is never trusted twice. */
    if (table && known->function == function && known->epoch == epoch && (known->count || known->takes_none))
        return known;
    const char *name = real_kernel_name(function);
    *known = (signature){
        .function = function, .name = name, .epoch = epoch, .said_closed = ebb_is_closed_kernel(name)};
    size_t bytes;
    while (known->count < CACHED_PARAMETERS && real_parameter_bytes(function, known->count, &bytes))
        known->bytes[known->count++] = (uint16_t)bytes;
    known->takes_none = !known->count && real_takes_no_parameters(function);
    return known;
}

static uint64_t signature_key(const signature *known) {
    return mix(mix(0, known->epoch + 1), (word)known->function);
}

static bool scan_parameters(const signature *known, void **parameters, const sink *to) {
    if (!parameters)
        return false;
    if (to->use)
        ebb_use_set_layout(to->use, signature_key(known));
    for (size_t i = 0; i < known->count; i++)
        watch_add_words(to, parameters[i], known->bytes[i]);
    for (size_t i = known->count, bytes;
         i >= CACHED_PARAMETERS && real_parameter_bytes(known->function, i, &bytes); i++)
        watch_add_words(to, parameters[i], bytes);
    return known->count;
}

static bool scan_extra(void **extra, const sink *to) {
    const void *buffer = NULL;
    size_t bytes = 0;
    for (; extra && extra[0]; extra += 2) {
        if ((word)extra[0] == ABI_EXTRA_BUFFER)
            buffer = extra[1];
        else if ((word)extra[0] == ABI_EXTRA_BUFFER_SIZE && extra[1])
            bytes = *(const size_t *)extra[1];
    }
    watch_add_words(to, buffer, bytes);
    return buffer && bytes;
}

/* The call that has no stream among its arguments takes that and the grid from a configuration. */
static inline launch launch_of(const call *c) {
    void **parameters = call_pointer(c, c->rule->pointer), **extra = call_pointer(c, c->rule->other_pointer);
    const word *w = c->words;
    if (c->rule->stream != NO)
        return (launch){call_pointer(c, 0), {w[1], w[2], w[3]}, call_stream(c), parameters, extra};
    const abi_launch_config *config = call_pointer(c, 0);
    const unsigned *grid = config->grid;
    ebb_stream stream = call_resolve_stream(c, config->stream);
    return (launch){call_pointer(c, 1), {grid[0], grid[1], grid[2]}, stream, parameters, extra};
}

/* Without evidence a launch stays open. */
static closure closure_of(const signature *known, const launch *l, ebb_use *use) {
    launch_values values = {
        {l->grid[0], l->grid[1], l->grid[2]}, l->parameters, known->bytes, l->parameters ? known->count : 0};
    if (known->said_closed)
        return CLOSURE_WITH_OP;
    /* Such an op narrows each argument to an operand's range, which holds only for the op's own kernels. */
    bool in_op = ebb_use_in_framework_op(use);
    return !in_op && declarations_cover(known->function, &values, use)
               ? CLOSURE_SELF_CONTAINED
               : known_kernels_judge(signature_key(known), known->name, in_op);
}

static void collect_arguments(const call *c, const sink *to) {
    launch l = launch_of(c);
    if (!l.function)
        return;
    signature spare;
    const signature *known = signature_of(l.function, &spare);
    bool seen = scan_parameters(known, l.parameters, to);
    seen |= scan_extra(l.extra, to);
    if (!to->use)
        return;
    ebb_use_set_name(to->use, known->name);
    closure found = seen || known->takes_none ? closure_of(known, &l, to->use) : CLOSURE_NONE;
    if (found == CLOSURE_WITH_OP)
        ebb_use_set_complete(to->use);
    else if (found)
        ebb_use_set_self_contained(to->use, found == CLOSURE_LIVE_ONLY);
}

/* Never 0, which would mean "always fetch". */
static uint64_t kernel_key(const launch *l) {
    uint64_t grid = (uint64_t)l->grid[0] << 32 | (uint64_t)l->grid[1] << 16 | l->grid[2];
    return mix(mix(0, (word)l->function), grid) | 1;
}

/* It looks at each kernel's first launch, until it has found one that no known maker vouches for. */
static void note_if_foreign(void *function) {
    static atomic_bool found;
    signature spare, *known = found || !function ? NULL : signature_of(function, &spare);
    if (!known || known->vetted)
        return;
    known->vetted = true;
    if (!declarations_have(function) && !known_kernels_judge(signature_key(known), known->name, true) &&
        !known_kernels_judge(signature_key(known), known->name, false)) {
        ebb_note_foreign_kernel();
        found = true;
    }
}

/* Other kernels can change the arguments of such a node. */
static void note_if_updatable(const abi_launch_config *config) {
    for (unsigned i = 0; config->attributes && i < config->attribute_count; i++)
        if (config->attributes[i].id == ABI_LAUNCH_DEVICE_UPDATABLE)
            evidence_note_edit("a kernel, since a node is device-updatable");
}

static int attempt_launch(const call *c) {
    launch l = launch_of(c);
    note_if_foreign(l.function);
    if (c->rule->stream == NO && watch_open_captures)
        note_if_updatable(call_pointer(c, 0));
    return watch_launch_in_use(c, l.stream, l.function, kernel_key(&l), collect_arguments);
}

/* A first launch loads the kernel and sizes its local memory, so it can be refused for memory. */
int watch_launch(const call *c) {
    bool lacks_config = c->rule->stream == NO && !call_pointer(c, 0);
    return lacks_config ? call_real(c) : watch_with_room(c, attempt_launch, 0, launch_of(c).stream);
}

/* Counted on both sides, because another thread may get a recycled handle before this call returns. */
int watch_unload(const call *c) {
    atomic_fetch_add(&unload_epoch, 1);
    int result = call_real(c);
    atomic_fetch_add(&unload_epoch, 1);
    return result;
}

int watch_module_unload(const call *c) {
    declarations_drop_module(call_pointer(c, 0));
    return watch_unload(c);
}
