/* Starts and stops the simulated machine, and puts its driver table together. */
#include <sys/mman.h>
#include <unistd.h>

#include "driver/sim/internal.h"

static driver table;

static drv_status device_count(int *count) {
    SIM_ADMIT("device_count", false, 0);
    *count = sim.options.devices;
    return DRV_OK;
}

static drv_status device_info(int device, drv_device_info *info) {
    SIM_ADMIT("device_info", false, 0);
    if (sim_check_device(device) != DRV_OK)
        return DRV_INVALID;
    *info = (drv_device_info){.name = "Ebbtide simulator",
                              .total_bytes = sim.options.card_bytes,
                              .granularity_bytes = sim_granularity_bytes(),
                              .numa_node = sim.options.nodes - 1,
                              .uuid = {(unsigned char)device},
                              .integrated = sim.options.integrated,
                              .virtual_memory = sim.options.virtual_memory,
                              .host_handles = sim.options.host_handles};
    return DRV_OK;
}

static drv_status memory_info(size_t *free_bytes, size_t *total_bytes) {
    SIM_CALL("memory_info", 10000);
    *total_bytes = sim.options.card_bytes;
    *free_bytes = sim_card_free_bytes(sim_device());
    return DRV_OK;
}

static uint64_t now_ns(void) {
    SIM_LOCKED;
    return sim_now_ns();
}

static uint64_t swap_clock(uint64_t ns) {
    SIM_LOCKED;
    uint64_t before = sim.clock_ns;
    sim.clock_ns = ns;
    return before;
}

/* The checksum and the handovers between threads follow a transfer, and leave the disk free for the next. On
 * an H100's host, a launch waited 11 ms for one page of 12 MB, and 7.4 ms for each further one. */
static uint64_t book_disk(size_t bytes, bool writes) {
    enum { FINISHED_BYTES_PER_NS = 4 };
    SIM_LOCKED;
    double rate = writes ? sim.options.disk_write_bytes_per_s : sim.options.disk_read_bytes_per_s;
    uint64_t start_ns = sim.disk_idle_at_ns > sim.clock_ns ? sim.disk_idle_at_ns : sim.clock_ns;
    sim.disk_idle_at_ns = start_ns + (uint64_t)(1e9 * (double)bytes / rate);
    return sim.disk_idle_at_ns + bytes / FINISHED_BYTES_PER_NS;
}

sim_options sim_defaults(void) {
    return (sim_options){.seed = 1,
                         .devices = 1,
                         .card_bytes = (size_t)80 << 30,
                         .host_bytes = SIZE_MAX,
                         .address_bytes = SIZE_MAX,
                         .in_bytes_per_s = 55e9,
                         .out_bytes_per_s = 53e9,
                         .both_bytes_per_s = 95e9,
                         .disk_read_bytes_per_s = 1.7e9,
                         .disk_write_bytes_per_s = 0.75e9,
                         .virtual_memory = true,
                         .host_handles = true,
                         .exports = true,
                         .numa_host_handles = true,
                         .unnamed_host_handles = true,
                         .nodes = 1,
                         .node_bytes = SIZE_MAX,
                         .abort_on_fault = true};
}

const driver *sim_start(const sim_options *options) {
    SIM_LOCKED;
    sim_options chosen = options ? *options : sim_defaults();
    if (sim_running || chosen.devices < 1 || chosen.devices > SIM_MAX_DEVICES || chosen.nodes < 1 ||
        chosen.nodes > SIM_MAX_NODES || !(chosen.in_bytes_per_s > 0) || !(chosen.out_bytes_per_s > 0) ||
        !(chosen.both_bytes_per_s > 0) || !(chosen.disk_read_bytes_per_s > 0) ||
        !(chosen.disk_write_bytes_per_s > 0))
        return NULL;
    int fd = memfd_create("ebbtide-simulator", MFD_CLOEXEC);
    if (fd < 0)
        return NULL;
    sim = (sim_machine){.options = chosen, .random = chosen.seed, .fd = fd};
    table = (driver){.name = "simulator",
                     .simulated = true,
                     .time_only = chosen.packed_share > 0,
                     .last_error = sim_last_error,
                     .device_count = device_count,
                     .device_info = device_info,
                     .memory_info = memory_info,
                     .probe_host = sim_host_probe,
                     .now_ns = now_ns,
                     .swap_clock = chosen.timed ? swap_clock : NULL,
                     .book_disk = chosen.timed ? book_disk : NULL};
    sim_contents_draw_key();
    sim_contexts_install(&table);
    sim_memory_install(&table);
    sim_streams_install(&table);
    sim_work_install(&table);
    sim_running = true;
    return &table;
}

void sim_stop(void) {
    SIM_LOCKED;
    if (!sim_running)
        return;
    sim_running = false;
    sim_streams_clear();
    sim_work_clear();
    sim_memory_clear();
    sim_link_clear();
    sim_contexts_clear();
    close(sim.fd);
}

const driver *sim_current(void) {
    return sim_running ? &table : NULL;
}
