/* What the library tells the tracer. Calls come from the thread that acts, with no lock held. */
#ifndef EBB_DEVICE_LISTENER_H
#define EBB_DEVICE_LISTENER_H

#include "base/extents.h"
#include "driver/driver.h"
#include "ebbtide.h"

typedef struct block_ref {
    uint64_t serial;
    uint64_t address; /* of the block's first byte */
    uint64_t bytes;
    int device;
} block_ref;

/* The addresses of a block that an op or a use names. */
typedef struct block_part {
    block_ref block;
    extent named;
    unsigned launches; /* as ebb_use_add_counted was told */
} block_part;

/* What a use names of the host's pages. */
typedef struct in_place {
    uint64_t bytes;
    uint64_t link_ns; /* to carry them once; 0 until the link has been measured */
} in_place;

/* Any member may be NULL. */
typedef struct listener {
    void (*allocated)(const block_ref *block, ebb_stream stream);
    void (*freed)(const block_ref *block);
    void (*out_of_memory)(int device, size_t bytes);
    /* Just before the work of a use is queued, and just after. */
    void (*use_began)(int device, const ebb_use_desc *desc, const block_part *parts, size_t count,
                      in_place on_host);
    void (*use_ended)(int device, ebb_stream stream);
    /* Outermost ops only. At both calls the op's blocks are in EBB_COMPUTE. */
    void (*op_began)(const ebb_op_desc *desc, const block_part *operands, size_t count);
    void (*op_ended)(void);
    /* The listener must keep no event of the device's primary context past this. */
    void (*primary_ends)(int device);
} listener;

#endif
