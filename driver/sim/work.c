/* The work that simulated streams run: copies, fills, digests, packing and kernels. */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "driver/sim/internal.h"

enum { ENQUEUE_NS = 2500, LATENCY_NS = 2000, CARD_BYTES_PER_NS = 2000 };
enum { PACK_BYTES_PER_NS = 400, UNPACK_BYTES_PER_NS = 1400 };

struct drv_digest {
    uint64_t sum[2];
    sim_busy busy;
};

static void *digests;

/* Makes `work` depend on the mappings under a range, and counts the range's bytes that lie on the host.
 * `ordinary` allows memory that the simulator does not manage. */
static bool touch(sim_work *work, const sim_stream *stream, sim_span range, bool ordinary,
                  double *host_bytes) {
    if (ordinary && range.address && !sim_mapping_at(range.address) && !sim_is_reserved(range.address)) {
        *host_bytes += (double)range.bytes;
        return true;
    }
    for (drv_address at = range.address, end = at + range.bytes; at < end;) {
        sim_mapping *mapping = sim_mapping_at(at);
        if (!mapping || !(mapping->device_mask >> stream->context->device & 1)) {
            sim_fault("%p is %s", (void *)at, mapping ? "not accessible to the device" : "not mapped");
            return false;
        }
        if (work->mapping_count == work->mapping_capacity) {
            work->mapping_capacity = 2 * work->mapping_capacity + 4;
            work->mappings = sim_resize(work->mappings, work->mapping_capacity * sizeof(sim_mapping *));
        }
        work->mappings[work->mapping_count++] = mapping;
        drv_address next = mapping->span.address + mapping->span.bytes;
        next = next < end ? next : end;
        if (mapping->memory->location == DRV_HOST)
            *host_bytes += (double)(next - at);
        at = next;
    }
    return true;
}

static uint64_t card_ns(size_t bytes) {
    return LATENCY_NS + bytes / CARD_BYTES_PER_NS;
}

static drv_status refuse(sim_work *work) {
    sim_work_free(work);
    return sim_reject(DRV_INVALID, "illegal address");
}

static void execute_copy(sim_work *work) {
    sim_contents_copy(work->to, work->from, work->bytes);
}

static drv_status copy(drv_address to, drv_address from, size_t bytes, drv_stream stream) {
    SIM_SLOW_CALL("copy", ENQUEUE_NS);
    sim_stream *found = sim_stream_find(stream);
    if (!found)
        return DRV_INVALID;
    sim_work *work = SIM_NEW(sim_work, .execute = execute_copy, .to = to, .from = from, .bytes = bytes,
                             .duration_ns = card_ns(bytes));
    if (!touch(work, found, (sim_span){from, bytes}, true, &work->in_bytes) ||
        !touch(work, found, (sim_span){to, bytes}, true, &work->out_bytes))
        return refuse(work);
    sim.counts.bytes_to_device += (uint64_t)work->in_bytes;
    sim.counts.bytes_to_host += (uint64_t)work->out_bytes;
    sim.counts.copies_to_device += work->in_bytes > 0;
    sim.counts.copies_to_host += work->out_bytes > 0;
    sim_submit(found, work);
    return DRV_OK;
}

static void execute_fill(sim_work *work) {
    sim_contents_fill(work->to, work->word, work->bytes);
}

static drv_status fill(drv_address to, uint32_t word, size_t words, drv_stream stream) {
    SIM_SLOW_CALL("fill", ENQUEUE_NS);
    sim_stream *found = sim_stream_find(stream);
    if (!found || to % sizeof word != 0)
        return sim_reject(DRV_INVALID, "unknown stream, or a misaligned address");
    size_t bytes = words * sizeof word;
    sim_work *work = SIM_NEW(sim_work, .execute = execute_fill, .to = to, .word = word, .bytes = bytes,
                             .duration_ns = card_ns(bytes));
    if (!touch(work, found, (sim_span){to, bytes}, false, &work->out_bytes))
        return refuse(work);
    sim_submit(found, work);
    return DRV_OK;
}

static drv_status digest_create(drv_digest **digest) {
    SIM_CALL("digest_create", 20000);
    *digest = sim_zalloc(sizeof **digest);
    sim_insert(*digest, &digests, sim_compare_addresses);
    sim.counts.digests++;
    return DRV_OK;
}

static drv_status digest_destroy(drv_digest *digest) {
    SIM_CALL("digest_destroy", 20000);
    if (!tdelete(digest, &digests, sim_compare_addresses))
        return sim_reject(DRV_INVALID, "unknown digest");
    sim_drain(sim_current_context());
    sim.counts.digests--;
    free(digest);
    return DRV_OK;
}

static void execute_digest(sim_work *work) {
    drv_digest *digest = work->context;
    sim_contents_digest(work->from, work->bytes, digest->sum);
    digest->busy.works--;
}

static drv_status digest_enqueue(drv_digest *digest, drv_address address, size_t bytes, drv_stream stream) {
    SIM_SLOW_CALL("digest_enqueue", ENQUEUE_NS);
    sim_stream *found = sim_stream_find(stream);
    if (!found || found->capturing || !tfind(digest, &digests, sim_compare_addresses) || bytes == 0 ||
        (address | bytes) % 512 != 0)
        return sim_reject(DRV_INVALID, "unknown stream or digest, or a misaligned range");
    sim_work *work = SIM_NEW(sim_work, .execute = execute_digest, .from = address, .bytes = bytes,
                             .context = digest, .duration_ns = card_ns(bytes));
    if (!touch(work, found, (sim_span){address, bytes}, false, &work->in_bytes))
        return refuse(work);
    digest->busy.works++;
    sim_submit(found, work);
    digest->busy.until_ns = found->idle_at_ns;
    return DRV_OK;
}

static void digest_read(const drv_digest *digest, uint64_t sum[2]) {
    SIM_LOCKED;
    if (sim_is_busy(&digest->busy))
        sim_fault("a digest was read before its stream had passed it");
    memcpy(sum, digest->sum, sizeof digest->sum);
}

static drv_status load_packing(void) {
    SIM_SLOW_CALL("load_packing", 20000);
    return DRV_OK;
}

/* NULL if the job reaches memory that is not mapped. */
static sim_work *packing_work(const packed_job *job, const sim_stream *stream, bool packs) {
    size_t raw_bytes = (size_t)job->tiles * PACKED_TILE_BYTES;
    sim_work *work =
        SIM_NEW(sim_work, .job = memcpy(sim_zalloc(sizeof *job), job, sizeof *job),
                .duration_ns = LATENCY_NS + raw_bytes / (packs ? PACK_BYTES_PER_NS : UNPACK_BYTES_PER_NS));
    bool mapped = touch(work, stream, (sim_span){job->raw, raw_bytes}, false,
                        packs ? &work->in_bytes : &work->out_bytes);
    for (size_t i = 0; i < job->chunk_count && mapped; i++)
        mapped = touch(work, stream, (sim_span){job->chunks[i], (size_t)1 << job->chunk_shift}, false,
                       packs ? &work->out_bytes : &work->in_bytes);
    if (mapped)
        return work;
    refuse(work);
    return NULL;
}

static void execute_pack(sim_work *work) {
    drv_digest *digest = work->context;
    size_t room_bytes = (size_t)work->job->chunk_count << work->job->chunk_shift;
    digest->sum[0] = sim_pack(work->job);
    digest->busy.works--;
    if (work->job->on_host)
        sim.counts.bytes_to_host += digest->sum[0] < room_bytes ? digest->sum[0] : room_bytes;
}

static drv_status pack(const packed_job *job, drv_digest *digest, drv_stream stream) {
    SIM_SLOW_CALL("pack", ENQUEUE_NS);
    sim_stream *found = sim_stream_find(stream);
    sim_work *work = found ? packing_work(job, found, true) : NULL;
    if (!work)
        return DRV_INVALID;
    double share_bytes = sim.options.packed_share * job->tiles * PACKED_TILE_BYTES;
    work->out_bytes = share_bytes > 0 && share_bytes < work->out_bytes ? share_bytes : work->out_bytes;
    work->execute = execute_pack;
    work->context = digest;
    digest->busy.works++;
    sim.counts.packs++;
    sim_submit(found, work);
    digest->busy.until_ns = found->idle_at_ns;
    return DRV_OK;
}

static void execute_unpack(sim_work *work) {
    sim_unpack(work->job);
}

static drv_status unpack(const packed_job *job, drv_stream stream) {
    SIM_SLOW_CALL("unpack", ENQUEUE_NS);
    sim_stream *found = sim_stream_find(stream);
    sim_work *work = found ? packing_work(job, found, false) : NULL;
    if (!work)
        return DRV_INVALID;
    work->execute = execute_unpack;
    sim.counts.bytes_to_device += (uint64_t)work->in_bytes;
    sim.counts.bytes_to_host += (uint64_t)work->out_bytes;
    sim.counts.unpacks++;
    sim_submit(found, work);
    return DRV_OK;
}

static void execute_kernel(sim_work *work) {
    if (work->run)
        work->run(work->context);
}

/* Each range has its own passes, or with a `stride` of 0 they all have the first's. */
static drv_status launch(drv_stream stream, const sim_range *ranges, size_t count, uint64_t duration_ns,
                         const double *passes, size_t stride, void (*run)(void *context), void *context) {
    SIM_LOCKED;
    sim_name_call("launch");
    sim_stream *found = sim_stream_find(stream);
    if (!found)
        return DRV_INVALID;
    if (found->capturing)
        return DRV_OK;
    sim_work *work = SIM_NEW(sim_work, .execute = execute_kernel, .run = run, .context = context,
                             .duration_ns = duration_ns);
    for (size_t i = 0; i < count; i++) {
        double host_bytes = 0;
        if (!touch(work, found, (sim_span){(uintptr_t)ranges[i].pointer, ranges[i].bytes}, false,
                   &host_bytes))
            return refuse(work);
        work->in_bytes += host_bytes * passes[i * stride];
    }
    sim.counts.in_place_bytes += (uint64_t)work->in_bytes;
    sim_submit(found, work);
    return DRV_OK;
}

drv_status sim_launch(drv_stream stream, const sim_range *ranges, size_t count, uint64_t duration_ns,
                      double host_passes, void (*run)(void *context), void *context) {
    return launch(stream, ranges, count, duration_ns, &host_passes, 0, run, context);
}

drv_status sim_launch_rereading(drv_stream stream, const sim_range *ranges, const double *passes,
                                size_t count, uint64_t duration_ns, void (*run)(void *context),
                                void *context) {
    return launch(stream, ranges, count, duration_ns, passes, 1, run, context);
}

void sim_work_install(driver *table) {
    table->copy = copy;
    table->fill = fill;
    table->digest_create = digest_create;
    table->digest_destroy = digest_destroy;
    table->digest_enqueue = digest_enqueue;
    table->digest_read = digest_read;
    table->load_packing = load_packing;
    table->pack = pack;
    table->unpack = unpack;
}

void sim_work_clear(void) {
    tdestroy(digests, free);
    digests = NULL;
}
