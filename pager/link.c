#include "pager/link.h"

#include <sched.h>

#include "base/numbers.h"

#define LATE_NS (5 * MILLISECOND)
#define QUERY_NS (2 * MICROSECOND) /* more would compete with launches for the driver's lock */

drv_status link_queue_init(link_queue *q, const driver *drv) {
    drv_status status = drv->event_create(false, &q->latest);
    for (size_t i = 0; i < 2 && !status; i++)
        status = drv->stream_create(&q->streams[i]);
    return status;
}

void link_queue_destroy(link_queue *q, const driver *drv) {
    if (q->latest)
        drv->event_destroy(q->latest);
    for (size_t i = 0; i < 2; i++)
        if (q->streams[i])
            drv->stream_destroy(q->streams[i]);
    *q = (link_queue){0};
}

drv_status link_queue_add(const link_queue *q, const driver *drv, drv_stream stream, const page_copy *copy) {
    drv_status status = drv->stream_wait_event(stream, q->latest);
    if (!status)
        status = drv->event_record(copy->began, stream);
    if (!status)
        status = copy->enqueue(drv, copy->context, stream);
    if (!status)
        status = drv->event_record(copy->ended, stream);
    return status ? status : drv->event_record(q->latest, stream);
}

static bool runs_dry(const link_queue *q, const driver *drv) {
    uint64_t now_ns = drv->now_ns(), late_ns = now_ns + LATE_NS;
    drv_status status;
    while ((status = drv->event_query(q->latest)) == DRV_NOT_READY && now_ns < late_ns)
        for (uint64_t next_ns = now_ns + QUERY_NS; (now_ns = drv->now_ns()) < next_ns;)
            sched_yield();
    return !status;
}

drv_status link_queue_pace(const link_queue *q, const driver *drv, drv_stream stream, drv_address to,
                           drv_address from, size_t bytes, size_t piece_bytes) {
    drv_status status = DRV_OK;
    for (size_t done = 0, piece; done < bytes && !status; done += piece) {
        piece = runs_dry(q, drv) ? min_of(piece_bytes, bytes - done) : bytes - done;
        if (!(status = drv->copy(to + done, from + done, piece, stream)) && done + piece < bytes)
            status = drv->event_record(q->latest, stream);
    }
    return status;
}
