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
    "@(reduce|distribution_elementwise_grid_stride|vectorized_gather|triu_tril|roll_cuda)_kernel",
    "@(CatArrayBatchedCopy*|lp@(norm|max)_cleanup|amp_update_scale_cuda_kernel|_assert_async_cuda_kernel)",
    /* Layers and losses. */
    "@(cunn_?(Spatial)SoftMax*|softmax_warp_@(for|back)ward|nll_loss*_kernel*|fused_dropout_kernel?(_vec))",
    "@(vectorized_layer_norm_kernel|layer_norm_grad_input_kernel?(_vectorized))",
    "@(LayerNormForward|RowwiseMoments|GammaBetaBackward)CUDAKernel*",
    "@(flash_@(fwd|bwd)_*kernel|fmha_cutlass[FB]_*)",
    /* Indexing, masks, and the gradient of an embedding. */
    "@(index@(Select|Func)@(Small|Large)Index|indexing_backward_kernel*|embedding_backward_feature_kernel)",
    "@(write_indices|flag_kernel|compute_agg|kernelHistogram1D)",
    "@(compute_grad_weight?(_atomic_accumulate)|sum_and_scatter)",
    "@(compute_num_of_partial_segments|krn_partial*)",
    /* Scans, sorts and sampling. */
    "@(Device@(RadixSort|Scan|Reduce|Select|Compact|UniqueByKey)*Kernel|RadixSortScanBinsKernel)",
    "@(tensor_kernel_scan_*|calc_block_sums|final_scan_kernel|transform_vals|searchsorted_cuda_kernel)",
    "@(@(radix|bitonic)SortKVInPlace|@(fill_reverse_indices|fill_index_and_segment|sort_postprocess)_kernel)",
    "@(gatherTopK|sampleMultinomial@(Once|WithReplacement)|renormRowsL1)",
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

/* Some versions have kept the list in device memory, under another type. */
bool pytorch_kernels_take_list(const char *mangled) {
    return !fnmatch("_ZN2at6native*25multi_tensor_apply_kernelI*TensorList*Metadata*", mangled, 0);
}

bool pytorch_kernels_include(const char *mangled) {
    char function[128];
    find_function(mangled, function, sizeof function);
    if (strcasestr(mangled, "reverse_iterator") || strstr(mangled, "ReverseIterator"))
        return false; /* it points just past its tensor */
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        if (!fnmatch(families[i], function, FNM_EXTMATCH))
            return true;
    return pytorch_kernels_take_list(mangled) || !fnmatch("_ZN2at6native6mbtopk*", mangled, 0);
}
