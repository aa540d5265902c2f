/* A kernel that is wrongly listed here faults when it follows a pointer to an evicted page. So each pattern
 * names only kernels whose maker passes every buffer, and tests/gpu tries them with all other pages unmapped.
 */
#include "watch/origin.h"
#include "watch/watch.h"

#include <fnmatch.h>

#define XLA "xla_cuda_plugin.so"
#define BATCHED_PRODUCTS "cublas@(LtMatmul|?([SDCZH])@([Gg]emm|gemv)?(3m)StridedBatched?(Ex)?(_64))"

/* A verdict has the bits of NVIDIA's libraries, and these. */
enum { PYTORCH_CUDA = 1 << 8, PYTORCH_LINALG = 1 << 9, LISTED = 1 << 10, TAKES_LIST = 1 << 11 };
enum { PYTORCH = PYTORCH_CUDA | PYTORCH_LINALG };

/* cuFFT's tables of factors take up to 7 MiB each. What is larger is more likely a plan's work area. */
enum { MOST_TABLE_BYTES = 16 << 20 };

/* The libraries that have allocated blocks for themselves. No op names those, and a kernel may find them
 * through a symbol or a table. cuBLAS is never among them, because it passes its workspace as an argument. */
static atomic_uint have_blocks;

static const struct {
    unsigned libraries; /* exactly those between the client and the driver */
    const char *client, *entry, *kernel;
} list[] = {
    /* One kernel of cuBLAS may serve both these functions and those that take arrays of pointers. */
    {NVIDIA_CUBLAS, "*", "cublas?([SDCZH])@([Gg]emm|gemv)?(3m)?(Ex)?(_v2)?(_64)", "*"},
    {NVIDIA_CUBLAS, "*", "cublas[SDCZ]?([sdcz])@(axpy|copy|dot?([uc])|nrm2|asum|scal|geam)?(_v2)?(_64)", "*"},
    /* A batch's stride may be the distance between two blocks, but XLA keeps a batch in one buffer. */
    {NVIDIA_CUBLAS, XLA, BATCHED_PRODUCTS, "*"},
    /* Callbacks get a pointer of the user's, and run in kernels of other names. */
    {NVIDIA_CUFFT, "*", NULL, "_Z+([0-9])@(regular|vector|prime|composite)*_fft*kernel_arguments_t*"},
    {0, XLA, NULL, "@(?([a-z]*_)fusion?(_*)|wrapped_*|triton_softmax?(_*))"},
    /* CuPy's compiled uses of CUB. */
    {0, "@(cub|thrust).cpython*", NULL, "_ZN3cub*"},
    /* Its entry points end in tail calls, and so are not on the stack. It launches only its own kernels. */
    {0, "libbitsandbytes_cuda+([0-9]).so", NULL,
     "_Z+([0-9])@(kQuantizeBlockwise?(Small)|kDequantizeBlockwise|k?(Precondition)Optimizer32bit[12]State|"
     "kOptimizerStatic8bit[12]StateBlockwise|kgemm_4bit_inference_naive|gemm_4bit_@(simt|sm80_m16n8k16)|"
     "kInt8VectorQuant|kdequant_mm_int32_fp16)I*"},
};

static bool matches(const char *name, const char *pattern) {
    return !fnmatch(pattern, name, FNM_EXTMATCH);
}

static bool is_listed(const origin *from, const char *kernel) {
    for (size_t i = 0; i < sizeof list / sizeof *list; i++)
        if (from->libraries == list[i].libraries && matches(from->client, list[i].client) &&
            matches(kernel, list[i].kernel) &&
            (!list[i].entry || matches(origin_entry_name(from), list[i].entry)))
            return true;
    return false;
}

/* PyTorch's wheels have flash attention, CUTLASS and cuDNN's front end in the first, and MAGMA in the last.
 */
static unsigned part_of_pytorch(const char *file) {
    return matches(file, "lib@(torch|c10)_cuda.so")   ? PYTORCH_CUDA
           : matches(file, "libtorch_cuda_linalg.so") ? PYTORCH_LINALG
                                                      : 0;
}

/* Each operand of these ops is one tensor, whatever the strides of its batch. Other callers of the same
 * functions may span blocks, or pass tables. */
static bool is_dense_product(const origin *from) {
    return from->libraries == NVIDIA_CUBLAS && matches(origin_entry_name(from), BATCHED_PRODUCTS) &&
           origin_passes_through(from, "_ZN2at6native+([0-9])structured_?(add|b|baddb)mm_out_cuda4impl*");
}

static unsigned judge_launch(const origin *from, const void *kernel) {
    unsigned part = part_of_pytorch(from->client);
    bool listed = is_listed(from, kernel) ||
                  (part == PYTORCH_CUDA &&
                   (from->libraries ? is_dense_product(from) : pytorch_kernels_include(kernel)));
    return from->libraries | part | (listed ? LISTED : 0) |
           (pytorch_kernels_take_list(kernel) ? TAKES_LIST : 0);
}

closure known_kernels_judge(uint64_t key, const char *name, bool in_framework_op) {
    unsigned verdict = origin_verdict(key, judge_launch, name ? name : "");
    if (!(verdict & (in_framework_op ? PYTORCH : LISTED)) || verdict & have_blocks)
        return CLOSURE_NONE;
    /* An extension can launch some of the others on any pointer, such as CUB's. */
    if (verdict == (PYTORCH_CUDA | LISTED | TAKES_LIST))
        return CLOSURE_LIVE_ONLY;
    return verdict & LISTED ? CLOSURE_SELF_CONTAINED : CLOSURE_WITH_OP;
}

static unsigned judge_allocation(const origin *from, const void *context) {
    (void)context;
    return from->innermost ? from->innermost : part_of_pytorch(from->client);
}

static unsigned allocating_library(void) {
    return origin_verdict(0, judge_allocation, NULL);
}

/* Serving it would open its library's launches for good. Beside the adapter that costs more than the bytes
 * are worth, and for PyTorch's own library it would be every op's. Without the adapter, that allocates the
 * tensors. */
bool known_kernels_need_plain_memory(size_t bytes, bool beside_adapter) {
    bool is_small = bytes <= MOST_TABLE_BYTES;
    unsigned library = is_small || beside_adapter ? allocating_library() & ~(unsigned)NVIDIA_CUBLAS : 0;
    return beside_adapter ? library & PYTORCH || (library && is_small) : library == NVIDIA_CUFFT;
}

void known_kernels_note_served(void) {
    unsigned library = allocating_library() & ~(unsigned)NVIDIA_CUBLAS;
    if (library)
        have_blocks |= library;
}
