// Op scopes, from PyTorch's RecordFunction callbacks. PyTorch swallows what a callback throws.
#include "op_scopes.h"

#include <ATen/record_function.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <ebbtide.h>

#include <cstdio>
#include <cstring>
#include <mutex>
#include <string_view>
#include <unordered_set>

namespace ebbtide {
namespace {

enum class Kind { IGNORED, OP, BACKWARD, OPTIMIZER };

struct Open {
    const at::RecordFunction *record;
    Kind kind;
};

// A record's inputs are gone once its callbacks have run, so the outermost op keeps the sizes of its first
// few. They become text only if Ebbtide asks.
struct Shapes {
    static constexpr size_t MAX_TENSORS = 4, MAX_SIZES = 6;
    const at::RecordFunction *record; // NULL outside any op
    size_t count;                     // may exceed what is kept, as may `dimensions`
    struct {
        size_t dimensions;
        int64_t sizes[MAX_SIZES];
    } tensors[MAX_TENSORS];

    void add(c10::IntArrayRef sizes) {
        if (count < MAX_TENSORS) {
            tensors[count].dimensions = sizes.size();
            std::copy_n(sizes.begin(), std::min(sizes.size(), MAX_SIZES), tensors[count].sizes);
        }
        count++;
    }
};

// Such as "aten::matmul on [65536, 4096], [4096, 32768]". It allocates nothing, since it must not throw.
void describe(char *text, size_t bytes, void *context) {
    const Shapes &shapes = *static_cast<const Shapes *>(context);
    auto add = [&](const char *format, auto value) {
        size_t length = std::strlen(text);
        std::snprintf(text + length, bytes - length, format, value);
    };
    if (!shapes.record) // its op ended before one inside it
        return;
    std::snprintf(text, bytes, "%s", shapes.record->name());
    for (size_t i = 0; i < std::min(shapes.count, Shapes::MAX_TENSORS); i++) {
        const auto &tensor = shapes.tensors[i];
        add("%s [", i ? "," : " on");
        for (size_t j = 0; j < std::min(tensor.dimensions, Shapes::MAX_SIZES); j++)
            add(j ? ", %lld" : "%lld", static_cast<long long>(tensor.sizes[j]));
        add("%s]", tensor.dimensions > Shapes::MAX_SIZES ? ", ..." : "");
    }
    add("%s", shapes.count > Shapes::MAX_TENSORS ? ", ..." : "");
}

// Trivially destructible, because ops still run while a thread's other objects are destroyed.
struct ThreadState {
    static constexpr int MAX_DEPTH = 64;
    Open open[MAX_DEPTH];
    int depth, backward_depth, optimizer_depth;
    bool can_fuse; // the optimizer whose step began last
    const char *module, *backward_module;
    Shapes shapes;
};

thread_local ThreadState thread_state;

// The module of each recent forward op, by the sequence number that its backward node carries too.
constexpr size_t REMEMBERED_OPS = 1 << 16;
std::atomic<const char *> module_of_op[REMEMBERED_OPS];
std::atomic<bool> tracing;

std::atomic<at::CallbackHandle> callbacks;

constexpr size_t LEAST_PAGE_BYTES = 2 << 20;

bool starts_with(std::string_view text, std::string_view prefix) {
    return text.substr(0, prefix.size()) == prefix;
}

// Unrolled, so that each comparison is with a constant and most end at the length.
bool is_any(std::string_view name, const auto &...names) {
    return ((name.size() == sizeof names - 1 && !std::memcmp(name.data(), names, sizeof names - 1)) || ...);
}

// About half of all ops only make a view or an empty tensor. They launch nothing.
bool launches_nothing(std::string_view aten_name) {
    return is_any(aten_name, "_reshape_alias", "_unsafe_view", "alias", "as_strided", "as_strided_", "chunk",
                  "detach", "expand", "narrow", "permute", "resolve_conj", "resolve_neg", "result_type",
                  "select", "slice", "split", "squeeze", "t", "transpose", "unbind", "unflatten", "unsqueeze",
                  "view", "view_as");
}

// An op is named "namespace::name". Everything else wraps many ops for a long time, and would hold all
// their operands: autograd nodes, compiled regions, user ranges. Functional collectives wrap c10d's.
Kind kind_of(const at::RecordFunction &record, std::string_view name) {
    if (record.scope() == at::RecordScope::USER_SCOPE)
        return starts_with(name, "Optimizer.step#") ? Kind::OPTIMIZER : Kind::IGNORED;
    if (record.scope() == at::RecordScope::BACKWARD_FUNCTION)
        return Kind::BACKWARD;
    if (starts_with(name, "aten::"))
        return launches_nothing(name.substr(6)) ? Kind::IGNORED : Kind::OP;
    if (starts_with(name, "autograd::engine::"))
        return Kind::BACKWARD;
    size_t colons = name.find("::");
    bool is_op = colons != name.npos && name.find_first_of(": ", colons + 2) == name.npos &&
                 !starts_with(name, "profiler::") && !starts_with(name, "_c10d_functional");
    return is_op ? Kind::OP : Kind::IGNORED;
}

// These work through long lists a few tensors a launch, and pass each tensor as an argument. Holding the
// whole list would hold too much. Any other op over a list may build a table, as _foreach_mm does.
bool passes_list_as_arguments(std::string_view aten_name) {
    static const std::unordered_set<std::string_view> &pointwise = *new std::unordered_set<std::string_view>{
        "abs",       "acos",      "add",    "addcdiv",    "addcmul", "asin",    "atan",    "ceil",
        "clamp_max", "clamp_min", "clone",  "copy",       "cos",     "cosh",    "div",     "erf",
        "erfc",      "exp",       "expm1",  "floor",      "frac",    "lerp",    "lgamma",  "log",
        "log10",     "log1p",     "log2",   "max",        "maximum", "minimum", "mul",     "neg",
        "norm",      "pow",       "powsum", "reciprocal", "round",   "rsqrt",   "sigmoid", "sign",
        "sin",       "sinh",      "sqrt",   "sub",        "tan",     "tanh",    "trunc",   "zero"};
    constexpr std::string_view FOREACH = "_foreach_";
    if (aten_name.ends_with('_'))
        aten_name.remove_suffix(1);
    if (starts_with(aten_name, FOREACH))
        return pointwise.contains(aten_name.substr(FOREACH.size()));
    return is_any(aten_name, "cat", "concat", "concatenate", "stack", "_fused_adagrad", "_fused_adam",
                  "_fused_adamw", "_fused_sgd", "_amp_foreach_non_finite_check_and_unscale");
}

struct Operands {
    c10::SmallVector<ebb_range, 16> ranges;
    bool whole = false;  // the op may widen a view
    bool plain = true;   // each tensor is all in its storage, and no Python code gets to see it first
    bool opaque = false; // some input may hold tensors that are not listed
    bool listed = false; // some input is a list of tensors
    Shapes *shapes = nullptr;
};

// A grouped product's first kernel only writes a table, so its speed says nothing of what the second reads.
// That is little only where few rows meet many matrices, and there the matrices are better left where they
// are.
bool is_dense_grouped_product(std::string_view aten_name, const Operands &operands) {
    constexpr size_t LOPSIDED_RATIO = 8;
    if (!is_any(aten_name, "_grouped_mm", "_scaled_grouped_mm", "_scaled_grouped_mm_v2"))
        return false;
    size_t largest_bytes = 0, all_bytes = 0;
    for (const ebb_range &range : operands.ranges) {
        largest_bytes = std::max(largest_bytes, range.bytes);
        all_bytes += range.bytes;
    }
    return largest_bytes <= LOPSIDED_RATIO * (all_bytes - largest_bytes);
}

unsigned flags_of(std::string_view name, const Operands &operands) {
    bool plain = operands.plain && !c10::impl::dispatch_mode_enabled();
    // Its process group is an object. In an NCCL group its kernel comes when that ends, which is outside any
    // op, or in a collective that has to make its communicator.
    if (starts_with(name, "c10d::"))
        return EBB_OP_DEFERS | (plain ? EBB_OP_FRAMEWORK : 0);
    if (!starts_with(name, "aten::"))
        return EBB_OP_TABLES;
    unsigned flags = plain && !operands.opaque ? EBB_OP_FRAMEWORK | EBB_OP_EXACT : 0;
    if (operands.listed)
        flags |= passes_list_as_arguments(name.substr(6)) ? EBB_OP_UNSCOPED : EBB_OP_TABLES;
    else if (is_dense_grouped_product(name.substr(6), operands))
        flags |= EBB_OP_TABLES;
    return flags;
}

// The addresses from a tensor's first element to its last. An empty one may be an output that is about to
// grow.
ebb_range range_of(const c10::TensorImpl &tensor, const char *storage) {
    if (tensor.numel() == 0)
        return {storage, 0};
    c10::IntArrayRef sizes = tensor.sizes(), strides = tensor.strides();
    int64_t elements = 1;
    for (size_t i = 0; i < sizes.size(); i++)
        elements += (sizes[i] - 1) * strides[i];
    return {storage + tensor.storage_offset() * tensor.itemsize(), elements * tensor.itemsize()};
}

// The checked accessors would throw for a fake tensor, and copy one that is copy-on-write.
void add_tensor(const c10::TensorImpl &tensor, Operands &operands) {
    c10::StorageImpl *storage = tensor.unsafe_storage().unsafeGetStorageImpl();
    bool plain = storage && typeid(tensor) == typeid(c10::TensorImpl) && !tensor.is_python_dispatch() &&
                 !tensor.has_symbolic_sizes_strides() && tensor.dtype_initialized();
    operands.plain &= plain || &tensor == c10::UndefinedTensorImpl::singleton();
    auto *data = static_cast<const char *>(storage ? storage->_mutable_data_ptr_no_checks().get() : nullptr);
    if (!ebb_owns(data))
        return;
    if (plain && operands.shapes)
        operands.shapes->add(tensor.sizes());
    // Finding the range of a small storage is not worth the time.
    bool narrow = plain && !operands.whole && storage->nbytes() > LEAST_PAGE_BYTES;
    operands.ranges.push_back(narrow ? range_of(tensor, data) : ebb_range{data, 0});
}

void add_operands(const c10::IValue &value, Operands &operands) {
    if (value.isTensor()) {
        add_tensor(*value.unsafeToTensorImpl(), operands);
    } else if (value.isList()) {
        operands.listed |= value.isTensorList();
        for (const c10::IValue &item : value.toListRef())
            add_operands(item, operands);
    } else if (value.isStorage() || value.isObject() || value.isTuple() || value.isGenericDict()) {
        operands.opaque = true;
    }
}

// A step's closure runs both passes inside it, with gradients on, and a backward hook may take a step.
ebb_phase phase_of(const ThreadState &thread) {
    int at = thread.backward_depth || thread.optimizer_depth ? thread.depth - 1 : -1;
    while (at >= 0 && thread.open[at].kind == Kind::OP)
        at--;
    if (at >= 0 && thread.open[at].kind == Kind::BACKWARD)
        return EBB_PHASE_BACKWARD;
    if (at >= 0 && !c10::GradMode::is_enabled())
        return EBB_PHASE_OPTIMIZER;
    return thread.module || c10::GradMode::is_enabled() ? EBB_PHASE_FORWARD : EBB_PHASE_OTHER;
}

// Both kinds of checkpoint turn gradients on to repeat their part of the forward pass.
unsigned hints_of(std::string_view name, ebb_phase phase, const ThreadState &thread) {
    if (phase == EBB_PHASE_BACKWARD)
        return c10::GradMode::is_enabled() ? EBB_OP_RECOMPUTES : 0;
    bool fusable = phase == EBB_PHASE_OPTIMIZER && thread.can_fuse && starts_with(name, "aten::_foreach_");
    return fusable ? EBB_OP_FUSABLE : 0;
}

void begin_op(const at::RecordFunction &record, std::string_view name, ThreadState &thread) {
    Operands operands;
    if (!thread.shapes.record) {
        operands.shapes = &thread.shapes;
        thread.shapes.count = 0;
    }
    operands.whole =
        starts_with(name, "aten::resize") || starts_with(name, "aten::as_strided") || name == "aten::set_";
    for (const c10::IValue &input : record.inputs())
        add_operands(input, operands);
    ebb_op_desc op{sizeof op};
    op.name = name.data();
    op.module = thread.module || !thread.backward_depth ? thread.module : thread.backward_module;
    op.phase = phase_of(thread);
    op.flags = flags_of(name, operands) | hints_of(name, op.phase, thread);
    op.operands = operands.ranges.data();
    op.operand_count = operands.ranges.size();
    if (operands.shapes) {
        thread.shapes.record = &record;
        op.describe = describe;
        op.context = operands.shapes;
    }
    ebb_op_begin(&op);
}

void follow_modules(const at::RecordFunction &record, ThreadState &thread) {
    if (record.seqNr() < 0)
        return;
    auto &remembered = module_of_op[static_cast<size_t>(record.seqNr()) % REMEMBERED_OPS];
    if (record.scope() == at::RecordScope::BACKWARD_FUNCTION)
        thread.backward_module = remembered.load(std::memory_order_relaxed);
    else
        remembered.store(thread.module, std::memory_order_relaxed);
}

std::unique_ptr<at::ObserverContext> on_enter(const at::RecordFunction &record) {
    ThreadState &thread = thread_state;
    if (tracing.load(std::memory_order_relaxed))
        follow_modules(record, thread);
    std::string_view name = record.name();
    Kind kind = kind_of(record, name);
    if (kind == Kind::IGNORED || record.isAsync() || thread.depth == ThreadState::MAX_DEPTH)
        return nullptr;
    if (kind == Kind::OP)
        begin_op(record, name, thread);
    if (kind == Kind::OPTIMIZER)
        thread.can_fuse =
            is_any(name, "Optimizer.step#Adam.step", "Optimizer.step#AdamW.step", "Optimizer.step#SGD.step");
    thread.backward_depth += kind == Kind::BACKWARD;
    thread.optimizer_depth += kind == Kind::OPTIMIZER;
    thread.open[thread.depth++] = {&record, kind};
    return nullptr;
}

// A user range ends inside the op that closes it, so the record need not be the innermost.
void on_exit(const at::RecordFunction &record, at::ObserverContext *) {
    ThreadState &thread = thread_state;
    int at = thread.depth - 1;
    while (at >= 0 && thread.open[at].record != &record)
        at--;
    if (at < 0)
        return;
    Kind kind = thread.open[at].kind;
    std::copy(thread.open + at + 1, thread.open + thread.depth, thread.open + at);
    thread.depth--;
    thread.backward_depth -= kind == Kind::BACKWARD;
    thread.optimizer_depth -= kind == Kind::OPTIMIZER;
    if (kind == Kind::OP)
        ebb_op_end();
    if (thread.shapes.record == &record)
        thread.shapes.record = nullptr;
}

} // namespace

void start_op_scopes() {
    static std::once_flag once;
    std::call_once(once, [] {
        using Scope = at::RecordScope;
        callbacks = at::addGlobalCallback(
            at::RecordFunctionCallback(on_enter, on_exit)
                .needsInputs(true)
                .scopes({Scope::FUNCTION, Scope::BACKWARD_FUNCTION, Scope::USER_SCOPE}));
    });
}

void pause_op_scopes(bool paused) {
    if (at::CallbackHandle handle = callbacks)
        (paused ? at::disableCallback : at::reenableCallback)(handle);
}

// Names the module that this thread is in, or none with NULL. The text must live for good.
extern "C" __attribute__((visibility("default"))) void ebbtide_adapter_set_module(const char *name) {
    tracing.store(true, std::memory_order_relaxed);
    thread_state.module = name;
}

} // namespace ebbtide
