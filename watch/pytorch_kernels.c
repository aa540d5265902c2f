/* The kernels of PyTorch's CUDA library that get every tensor as an argument, and so need no op around them.
 * One that is missing here only keeps the ops reported. With `--check` an op adds nothing to their launches,
 * so tests/gpu tries them with all other pages unmapped. */
#include "watch/watch.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Names without their namespaces and templates. */
static const char *const families[] = {
    /* Whatever runs through a TensorIterator, and lists that are passed by value. */
    "?(vectorized_|unrolled_|index_|_scatter_gather_)elementwise_kernel?(_with_index|_for_multi_outputs)",
    "@(reduce|multi_tensor_apply|distribution_elementwise_grid_stride|vectorized_gather|triu_tril)_kernel",
    "@(CatArrayBatchedCopy*|lpnorm_cleanup|amp_update_scale_cuda_kernel|_assert_async_cuda_kernel)",
    /* Layers and losses. */
    "@(cunn_?(Spatial)SoftMax*|softmax_warp_@(for|back)ward|nll_loss*_kernel*|fused_dropout_kernel?(_vec))",
    "@(*layer_norm_*kernel*|LayerNormForwardCUDAKernel|RowwiseMomentsCUDAKernel|GammaBetaBackwardCUDAKernel*"
    ")",
    "@(flash_@(fwd|bwd)_*kernel|fmha_cutlass[FB]_*)",
    /* Indexing, and the gradient of an embedding. */
    "@(index@(Select|Func)@(Small|Large)Index|indexing_backward_kernel*|embedding_backward_feature_kernel)",
    "@(compute_grad_weight?(_atomic_accumulate)|compute_num_of_partial_segments|krn_partial*|sum_and_"
    "scatter)",
    /* Scans, sorts and sampling. */
    "@(Device@(RadixSort|Scan|Reduce|Select|Compact|UniqueByKey)*Kernel|tensor_kernel_scan_*)",
    "@(@(radix|bitonic)SortKVInPlace|gatherTopK|sampleMultinomialOnce|searchsorted_cuda_kernel)",
};

/* A mangled name begins with the length and the letters of each namespace, and then of the function. */
static void find_function(const char *mangled, char *function, size_t bytes) {
    *function = '\0';
    if (strncmp(mangled, "_Z", 2) != 0)
        return;
    bool nested = mangled[2] == 'N';
    for (const char *at = mangled + 2 + nested; isdigit((unsigned char)*at) && (nested || !*function);) {
        char *letters;
        size_t most = strtoul(at, &letters, 10), length = strnlen(letters, most);
        snprintf(function, bytes, "%.*s", (int)length, letters);
        at = letters + length;
    }
}

bool pytorch_kernels_include(const char *mangled) {
    char function[128];
    find_function(mangled, function, sizeof function);
    if (strcasestr(mangled, "reverse_iterator") || strstr(mangled, "ReverseIterator"))
        return false; /* it points just past its tensor */
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        if (!fnmatch(families[i], function, FNM_EXTMATCH))
            return true;
    return false;
}
