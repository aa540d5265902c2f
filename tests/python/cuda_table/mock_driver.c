/* A libcuda.so.1 that refuses every map. It has a log only with -DWITH_LOG, as drivers have since CUDA 12.9.
 */
#include <stdio.h>
#include <string.h>

#include "driver/cuda_abi.h"

#define DEFINE(name, suffix, ...)                                                                            \
    int mock_##name(void) __asm__(#name suffix);                                                             \
    int mock_##name(void) {                                                                                  \
        return strcmp(#name, "cuMemMap") == 0 ? CUDA_UNKNOWN : CUDA_OK;                                      \
    }
CUDA_FUNCTIONS(DEFINE)

#ifdef WITH_LOG
cuda_log_dump cuLogsDumpToMemory;

int cuLogsDumpToMemory(unsigned *iterator, char *buffer, size_t *bytes, unsigned flags) {
    if (iterator || flags)
        return CUDA_INVALID_VALUE;
    *bytes = (size_t)snprintf(buffer, *bytes, "%s", "an entry with 100%s in it\nthe last entry\n");
    return CUDA_OK;
}
#endif
