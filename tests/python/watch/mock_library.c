/* A libebbtide that writes down what the watch tells it. It owns 1 MiB blocks from 1 TiB to 2 TiB. */
#include "ebbtide/jobs.h"
#include "ebbtide/takeover.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define BLOCK_BYTES ((uintptr_t)1 << 20)
#define OFFSET(pointer) ((uintptr_t)(pointer) - ((uintptr_t)1 << 40))
#define LOG(...) snprintf(mock_log + strlen(mock_log), sizeof mock_log - strlen(mock_log), __VA_ARGS__)

char mock_log[8192];
uint64_t mock_kernel;
int mock_device; /* of the last capture, or request for room */
const int *mock_driver_calls;
double mock_noise = 99;

bool ebb_owns(const void *pointer) {
    return (uintptr_t)pointer >> 40 == 1;
}

ebb_status ebb_use_begin(const ebb_use_desc *desc, ebb_use **use) {
    LOG("begin stream=%zu flags=%u;", (size_t)desc->stream, desc->flags);
    mock_kernel = desc->kernel;
    *use = (ebb_use *)mock_log;
    if (desc->collect)
        desc->collect(*use, desc->context);
    return EBB_OK;
}

void ebb_use_end(ebb_use *use) {
    if (use)
        LOG("end;");
}

void ebb_use_add(ebb_use *use, const void *pointer, size_t bytes) {
    if (ebb_owns(pointer))
        LOG("%zu+%zu;", OFFSET(pointer), bytes);
}

void ebb_use_add_counted(ebb_use *use, const void *pointer, size_t bytes, unsigned launches) {
    (void)launches;
    ebb_use_add(use, pointer, bytes);
}

ebb_status ebb_alloc_zeroed(int device, size_t bytes, ebb_stream stream, void **pointer) {
    return ebb_alloc(device, bytes, stream, pointer);
}

void ebb_note_foreign_kernel(void) {}

void ebb_use_set_layout(ebb_use *use, uint64_t layout) {
    (void)use, (void)layout;
}

void ebb_use_set_complete(ebb_use *use) {
    LOG("closed;");
}

void ebb_use_set_self_contained(ebb_use *use, bool live_only) {
    (void)live_only;
    ebb_use_set_complete(use);
}

void ebb_use_add_reach(ebb_use *use, const void *pointer, size_t bytes) {
    if (ebb_owns(pointer))
        LOG("reach %zu+%zu;", OFFSET(pointer), bytes);
}

bool mock_in_framework_op;

bool ebb_use_in_framework_op(const ebb_use *use) {
    return mock_in_framework_op;
}

const char *mock_name;

void ebb_use_set_name(ebb_use *use, const char *name) {
    mock_name = name;
}

bool ebb_is_closed_kernel(const char *name) {
    return name && !strcmp(name, "said_closed");
}

void ebb_use_scan(ebb_use *use, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes / sizeof(void *); i++)
        ebb_use_add(use, ((void *const *)data)[i], 0);
}

ebb_status ebb_block_query(const void *pointer, ebb_block_info *info) {
    info->pointer = (void *)((uintptr_t)pointer & -BLOCK_BYTES);
    info->bytes = BLOCK_BYTES;
    return ebb_owns(pointer) ? EBB_OK : EBB_ERROR_INVALID_POINTER;
}

void ebb_stop_moves(const char *reason) {
    /* As any function may, this one overwrites the registers that floating-point arguments come in. */
    (void)snprintf(NULL, 0, "%f %f", mock_noise, mock_noise);
    LOG("stop %.*s;", (int)strcspn(reason, " "), reason);
}

ebb_status ebb_try_stop_moves(const char *reason) {
    ebb_stop_moves(reason);
    return EBB_OK;
}

ebb_status ebb_capture_begin(int device) {
    mock_device = device;
    LOG("capture begin;");
    return EBB_OK;
}

ebb_status ebb_capture_end(int device) {
    LOG("capture end;");
    return EBB_OK;
}

ebb_status ebb_stream_retire(ebb_stream stream) {
    LOG("release %zu;", (size_t)stream);
    return EBB_OK;
}

ebb_status ebb_context_release(void *context) {
    LOG("release context %zu after %d calls;", (size_t)context, *mock_driver_calls);
    return EBB_OK;
}

void ebb_set_primary_only(int only) {
    if (!only)
        LOG("other contexts after %d calls;", *mock_driver_calls);
}

ebb_status ebb_make_room(int device, size_t bytes, size_t *freed_bytes) {
    mock_device = device;
    LOG("room %zu MiB;", (*freed_bytes = bytes) >> 20);
    return EBB_OK;
}

bool mock_has_neighbours;

bool ebb_ask_for_room(int device, size_t bytes) {
    if (mock_has_neighbours)
        LOG("ask %zu MiB of %d after %d calls;", bytes >> 20, device, *mock_driver_calls);
    return mock_has_neighbours;
}

ebb_status ebb_get_stats(int device, ebb_stats *stats) {
    stats->device_frame_bytes.current = 1 << 30;
    return EBB_OK;
}

bool ebb_device_started(int device) {
    return device < 2;
}

ebb_status ebb_pin_for_life(const void *pointer) {
    return EBB_OK;
}

const char *ebb_last_error(void) {
    return "";
}

ebb_status ebb_primary_release(int device) {
    LOG("release primary %d after %d calls;", device, *mock_driver_calls);
    return EBB_OK;
}

/* Graphs stay whole. Their pieces have their own tests on the simulator. */
bool ebb_may_pack(int device) {
    return false;
}

/* The takeover is off, and has its own tests on the simulator. */
ebb_status ebb_get_takeover(ebb_takeover *takeover) {
    *takeover = EBB_TAKEOVER_OFF;
    return EBB_OK;
}

#define NEVER_CALLED(name)                                                                                   \
    void mock_##name(void) __asm__(#name);                                                                   \
    void mock_##name(void) {                                                                                 \
        abort();                                                                                             \
    }
/* clang-format off */
NEVER_CALLED(ebb_alloc) NEVER_CALLED(ebb_enable_moves) NEVER_CALLED(ebb_note_peer_access) NEVER_CALLED(ebb_free)
NEVER_CALLED(ebb_get_counters) NEVER_CALLED(ebb_host_bytes) NEVER_CALLED(ebb_move)
NEVER_CALLED(ebb_note_own_mappings) NEVER_CALLED(ebb_op_begin) NEVER_CALLED(ebb_op_end)
NEVER_CALLED(ebb_record_device) NEVER_CALLED(ebb_record_stream) NEVER_CALLED(ebb_share)
NEVER_CALLED(ebb_use_save) NEVER_CALLED(ebb_saved_join) NEVER_CALLED(ebb_saved_describe) NEVER_CALLED(ebb_saved_free)
NEVER_CALLED(ebb_share_close) NEVER_CALLED(ebb_share_open) NEVER_CALLED(ebb_trace_active) NEVER_CALLED(ebb_trim)
NEVER_CALLED(ebb_served_memory_info)
    /* clang-format on */
