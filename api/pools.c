/* The public calls on pools and stream capture. */
#include "alloc/heap.h"
#include "api/allocation.h"
#include "api/start.h"
#include "lifecycle/lifecycle.h"
#include "modes/modes.h"
#include "room/room.h"

static ebb_status no_pool(void) {
    return fail(EBB_ERROR_INVALID_ARGUMENT, "pool is NULL");
}

ebb_status ebb_pool_create(int index, ebb_pool **pool) {
    device *dev = NULL;
    ebb_status status = pool ? start_device_of(index, &dev) : no_pool();
    if (status || !pool)
        return status;
    device_lock(dev);
    return unlock_with(dev, (*pool = heap_create_pool(&dev->space)) ? EBB_OK : fail_malloc());
}

ebb_status ebb_pool_release(ebb_pool *pool) {
    if (!pool || lib.forked)
        return pool ? EBB_OK : no_pool();
    device *dev = lib.devices[pool->device];
    device_lock(dev);
    pool->released = true;
    return unlock_with(dev, EBB_OK);
}

ebb_status ebb_trim_pools(int index) {
    visit v;
    ebb_status status = start_visit(&v, index);
    return status ? status : visit_end(&v, trim_pools(v.dev));
}

ebb_status ebb_pool_alloc(ebb_pool *pool, size_t bytes, ebb_stream handle, void **pointer) {
    return pool ? allocation_checked(pool->device, &(order){.bytes = bytes, .stream = handle, .pool = pool},
                                     pointer)
                : no_pool();
}

ebb_status ebb_pool_alloc_at(ebb_pool *pool, void *pointer, size_t bytes) {
    if (!pool || !pointer || !bytes)
        return fail(EBB_ERROR_INVALID_ARGUMENT, "ebb_pool_alloc_at needs a pool, a pointer and a size");
    return allocation_checked(pool->device,
                              &(order){.bytes = bytes, .pool = pool, .at = (drv_address)pointer}, &pointer);
}

ebb_status ebb_capture_begin(int index) {
    visit v;
    ebb_status status = start_visit(&v, index);
    if (status)
        return status;
    status = visit_end(&v, streams_begin_capture(v.dev));
    reporting_resume_ops();
    return status;
}

ebb_status ebb_capture_end(int index) {
    device *dev = NULL;
    ebb_status status = start_device_of(index, &dev);
    if (status)
        return status;
    device_lock(dev);
    return unlock_with(dev, streams_end_capture(dev));
}
