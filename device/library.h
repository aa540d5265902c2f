/* The process's one library, and its devices. */
#ifndef EBB_DEVICE_LIBRARY_H
#define EBB_DEVICE_LIBRARY_H

#include "base/error.h"
#include "base/settings.h"
#include "device/listener.h"
#include "jobs/advice.h"
#include "jobs/cost.h"
#include "jobs/jobs.h"
#include "pager/pager.h"

/* See status/offer.c. */
typedef struct offer_history {
    uint64_t offered_bytes, live_bytes; /* when the program last asked */
    uint64_t taken_bytes;               /* because they were offered, and not freed since */
} offer_history;

typedef struct device {
    space space;
    counters counters;
    budget budget;
    pager *pager;
    uint64_t out_of_memory_count;
    unsigned visits;     /* that are open */
    unsigned discarding; /* sleeps that are giving up contents now */
    bool some_discarded; /* one has since all pages were last woken */
    bool left_on_disk;   /* its pager was switched off with pages there, so uses are still reported */
    bool short_before;   /* it has met a shortage */
    uint64_t window_began_ns, window_stall_ns;
    uint64_t started_ns;
    cost cost;
    profile profile;
    offer_history offers;
    _Atomic bool summed_up;
    _Atomic bool
        let_go; /* of the primary context: only a visit that the program asks for may retain it again */
    tenancy tenancy;
    struct { /* the thread that waits for the device in device/await.c */
        bool runs, failed;
    } aside;
} device;

typedef struct library {
    device *_Atomic devices[EBB_MAX_DEVICES];
    _Atomic int device_end; /* one past the highest that has started */
    /* Set while a pager listens or there is a listener. Otherwise a use only counts itself, and once a pager
     * has settled, also lets that look at it. */
    _Atomic bool reporting, some_settled;
    _Atomic bool ops_paused;        /* although uses are reported */
    _Atomic unsigned reporting_era; /* counts the changes of these */
    _Atomic bool moves_enabled, moves_stopped, forked, exiting;
    _Atomic bool foreign_kernels, overreads;
    _Atomic unsigned streams_released;
    _Atomic int no_paging;
    _Atomic int packing_bans;      /* one for each no_paging, and one for several devices in use */
    _Atomic unsigned used_devices; /* a bit for each that has had a block, or is part of peer access */
    _Atomic ebb_placement placement;
    const listener *_Atomic listener;
    const driver *_Atomic drv;
    settings settings;
    int device_count;
    host_budget host_budget;
    card_table cards;
    _Alignas(64) _Atomic size_t unseen_uses;
    _Atomic bool launched;                      /* since the reporter last looked */
    _Atomic uint64_t own_ns, brief_ns, slow_ns; /* see cost_counters */
    _Atomic uint64_t framework_ns;              /* of the second, and measured as part of the first */
} library;

/* What ebb_set_primary_only has said. Contexts outlast a shutdown, so this is no part of the library. */
enum { CONTEXTS_UNKNOWN, CONTEXTS_PRIMARY, CONTEXTS_MANY };
extern _Atomic int library_contexts;

extern library lib;

/* Guards starting and stopping. */
extern pthread_mutex_t library_lock;

/* NULL unless the device has been used. */
static inline device *started_device(int index) {
    return (unsigned)index < EBB_MAX_DEVICES ? atomic_load_explicit(&lib.devices[index], memory_order_acquire)
                                             : NULL;
}

static inline device *device_owning(const void *pointer) {
    int end = atomic_load_explicit(&lib.device_end, memory_order_acquire);
    for (int i = 0; i < end; i++) {
        device *dev = atomic_load_explicit(&lib.devices[i], memory_order_acquire);
        if (dev && (drv_address)pointer - dev->space.base < dev->space.bytes)
            return dev;
    }
    return NULL;
}

#define EACH_DEVICE(dev)                                                                                     \
    for (int dev##_index = 0; dev##_index < lib.device_end; dev##_index++)                                   \
        for (device *dev = lib.devices[dev##_index]; dev; dev = NULL)

static inline void device_lock(device *dev) {
    space_lock(&dev->space);
}

static inline void device_unlock(device *dev) {
    space_unlock(&dev->space);
}

static inline block_ref block_ref_of(const device *dev, const block *b) {
    return (block_ref){
        .serial = b->serial, .address = b->address, .bytes = b->requested_bytes, .device = dev->space.device};
}

#endif
