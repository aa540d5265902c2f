/* Prints what the real driver's table asks for to create two device handles, on a card that advertises every
 * ability. With an argument the card refuses exportable handles, as it does under WSL2. */
#include <stdio.h>

#include "driver/cuda_loader.h"

static bool refuses_exports;

static int advertise(int *value, int attribute, int device) {
    (void)attribute, (void)device;
    *value = 1;
    return CUDA_OK;
}

static int retain(void **context, int device) {
    (void)device;
    *context = &cuda;
    return CUDA_OK;
}

static int create(uint64_t *handle, size_t bytes, const cuda_allocation *kind, uint64_t flags) {
    (void)bytes, (void)flags;
    *handle = 1;
    printf("%s%s\n", kind->handle_types ? "exportable" : "plain", kind->rdma ? "+rdma" : "");
    return refuses_exports && kind->handle_types ? CUDA_INVALID_VALUE : CUDA_OK;
}

int main(int argc, char **argv) {
    (void)argv;
    refuses_exports = argc > 1;
    const driver *drv = NULL;
    const char *why = NULL;
    if (driver_load_cuda(&drv, &why))
        return 1;
    cuda.cuDeviceGetAttribute = advertise;
    cuda.cuDevicePrimaryCtxRetain = retain;
    cuda.cuMemCreate = create;
    drv_saved saved;
    drv_handle handle = 0;
    drv_status status = drv->enter(0, &saved);
    for (int i = 0; i < 2 && !status; i++)
        status = drv->create(DRV_DEVICE, 0, &handle);
    return status != DRV_OK;
}
