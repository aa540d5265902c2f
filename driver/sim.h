/* A GPU machine in host memory, behind the driver table. One runs at a time; it is thread-safe.
 *
 * In random mode each stream's work is deferred, and streams advance in seeded random order as the table is
 * called. In timed mode work takes effect when it is queued and is complete when a virtual clock says so.
 * What would be undefined on a GPU, such as unmapping a page under queued work, is a fault. */
#ifndef EBB_DRIVER_SIM_H
#define EBB_DRIVER_SIM_H

#include "driver/driver.h"

#define SIM_MAX_DEVICES 16
#define SIM_MAX_NODES 8
#define SIM_MINIATURE_BYTES ((size_t)16 << 10)

#define SIM_MAX_TENANTS 8

/* Device 0 as several processes share it. It lies in memory that they all map. A process's bytes stay counted
 * after its death, until its parent zeroes them. */
typedef struct sim_card {
    _Atomic size_t bytes[SIM_MAX_TENANTS];
} sim_card;

typedef struct sim_options {
    bool timed;
    uint64_t seed;
    int devices;          /* 1 */
    size_t card_bytes;    /* 80 GiB each; real memory is taken only where written */
    size_t host_bytes;    /* the most that can be pinned; no limit */
    size_t address_bytes; /* the most that can be reserved; no limit */
    /* Each device's link: to the device, to the host, and the two together. 55, 53 and 95 GB/s. */
    double in_bytes_per_s, out_bytes_per_s, both_bytes_per_s;
    double disk_read_bytes_per_s, disk_write_bytes_per_s; /* 1.7 and 0.75 GB/s, for one transfer at a time */
    bool virtual_memory, host_handles;                    /* true */
    bool integrated;                                      /* false. True takes pinned memory from the card */
    bool exports; /* true: device handles can be shared between processes */
    /* Both true: a host handle that names a NUMA node works, and one that names none does. */
    bool numa_host_handles, unnamed_host_handles;
    int nodes;             /* 1. Devices are nearest to the last */
    size_t node_bytes;     /* the most that can be pinned on each; no limit */
    sim_card *shared_card; /* NULL */
    int tenant;            /* this process's place in it */
    size_t context_bytes;  /* 0. What the first enter() takes of it */
    bool abort_on_fault;   /* true; otherwise sim_count counts them */
    /* False. A miniature machine is for tests that move pages by the million. Its granularity is
     * SIM_MINIATURE_BYTES instead of 2 MiB, and its mappings are entries in a table, which cost no system
     * call. So only copies, fills, digests and sim_translate reach its memory, and none can be exported. */
    bool miniature;
    /* In random mode, the share of event queries that run the streams until the event is complete; the rest
     * advance them a little. 0. More spares a test the real time that its threads sleep between polls. */
    double prompt_share;
    /* The share of calls that create, map, unmap or queue after which the thread sleeps for a moment. 0.
     * Locks are dropped around such calls, so this lets other threads in even on one core. */
    double stall_share;
    /* 0: memory is really packed. Otherwise all of it packs to this share of its size, and comes back as
     * zeros. That is for a machine of full size that only keeps time. */
    double packed_share;
} sim_options;

sim_options sim_defaults(void);
/* NULL options are the defaults. Gives NULL if one is running, or if the options make no sense. */
const driver *sim_start(const sim_options *options);
/* Drops queued work and frees everything. No other call may be running. */
void sim_stop(void);
const driver *sim_current(void);
/* Of the machine that is running; 2 MiB if none is. */
size_t sim_granularity_bytes(void);

typedef struct sim_range {
    const void *pointer;
    size_t bytes;
} sim_range;

/* Queues a kernel; needs no enter(). Its ranges must stay mapped and accessible from now until it is
 * complete. `run` (optional) is the kernel: it may touch the ranges, and call only sim_translate. In
 * timed mode it takes `duration_ns`, or longer if the link needs that to carry the ranges' host pages
 * `host_passes` times. A launch blocks while 1024 others are queued on its stream. */
drv_status sim_launch(drv_stream stream, const sim_range *ranges, size_t count, uint64_t duration_ns,
                      double host_passes, void (*run)(void *context), void *context);
/* The same, with `passes[i]` for each range. */
drv_status sim_launch_rereading(drv_stream stream, const sim_range *ranges, const double *passes,
                                size_t count, uint64_t duration_ns, void (*run)(void *context),
                                void *context);
/* For a running kernel: where the bytes at `pointer` really are. Cuts `bytes` down to those that follow on
 * there. Only a miniature machine changes either. */
void *sim_translate(const void *pointer, size_t *bytes);

typedef struct sim_counts {
    size_t reservations, handles, mappings, streams, events, digests; /* that exist now */
    size_t device_bytes[SIM_MAX_DEVICES], peak_device_bytes[SIM_MAX_DEVICES];
    size_t host_bytes, peak_host_bytes, node_bytes[SIM_MAX_NODES];
    uint64_t bytes_to_device, bytes_to_host, in_place_bytes;
    uint64_t copies_to_device, copies_to_host, packs, unpacks;
    uint64_t calls; /* of the table's members that can fail */
    uint64_t injected_failures, faults, primary_releases;
} sim_counts;

sim_counts sim_count(void);
/* True while this thread is inside the simulator, whose own allocations must not be made to fail. */
bool sim_is_calling(void);

#endif
