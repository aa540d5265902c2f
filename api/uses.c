/* The public calls on uses and ops. */
#include "uses/uses.h"

#include "base/struct_bytes.h"
#include "device/meter.h"
#include "modes/modes.h"

ebb_status ebb_enable_moves(void) {
    mode_enable_moves();
    return EBB_OK;
}

ebb_status ebb_try_stop_moves(const char *reason) {
    return mode_try_stop_moves(reason);
}

void ebb_stop_moves(const char *reason) {
    mode_stop_moves(reason);
}

static inline bool is_valid(const ebb_use_desc *desc) {
    return desc && desc->struct_bytes >= BYTES_THROUGH(ebb_use_desc, context) &&
           (!desc->range_count || desc->ranges);
}

ebb_status ebb_use_begin(const ebb_use_desc *desc, ebb_use **use) {
    if (UNLIKELY(!use || !is_valid(desc)))
        return fail(EBB_ERROR_INVALID_ARGUMENT,
                    "ebb_use_begin needs a description with struct_bytes, and a result");
    ebb_use_desc whole;
    meter_note_launch();
    uint64_t began_ns = UNLIKELY(meter_runs()) ? meter_begin_use() : 0;
    ebb_status status = use_begin(struct_read(desc, &whole, sizeof whole), use);
    if (UNLIKELY(began_ns))
        meter_end_use(began_ns);
    return status;
}

void ebb_use_end(ebb_use *use) {
    METER_BRIEF(BRIEF_ENDS_LAUNCH, use_end(use));
}

void ebb_use_add(ebb_use *use, const void *pointer, size_t bytes) {
    use_add(use, pointer, bytes, 0);
}

void ebb_use_add_counted(ebb_use *use, const void *pointer, size_t bytes, unsigned launches) {
    use_add(use, pointer, bytes, launches);
}

void ebb_use_add_reach(ebb_use *use, const void *pointer, size_t bytes) {
    use_add_reach(use, pointer, bytes);
}

void ebb_use_set_complete(ebb_use *use) {
    use->closed = true;
}

void ebb_use_set_self_contained(ebb_use *use, bool live_only) {
    use->closed = use->self_contained = true;
    use->live_only = live_only;
}

bool ebb_use_in_framework_op(const ebb_use *use) {
    (void)use;
    return thread_op_flags() & EBB_OP_FRAMEWORK;
}

void ebb_use_set_name(ebb_use *use, const char *name) {
    use->name = name;
}

void ebb_use_set_layout(ebb_use *use, uint64_t layout) {
    use->layout = layout;
}

void ebb_use_scan(ebb_use *use, const void *data, size_t bytes) {
    use_scan(use, data, bytes);
}

bool ebb_may_pack(int index) {
    device *dev = lib.reporting && !lib.exiting && !lib.forked ? started_device(index) : NULL;
    if (!dev)
        return false;
    device_lock(dev);
    bool may = pager_may_pack(dev->pager);
    device_unlock(dev);
    return may;
}

ebb_saved_use *ebb_use_save(int index, const ebb_use_desc *desc) {
    ebb_use_desc whole;
    return is_valid(desc) && ebb_may_pack(index)
               ? saved_create(started_device(index), struct_read(desc, &whole, sizeof whole))
               : NULL;
}

bool ebb_saved_join(ebb_saved_use *saved, const ebb_saved_use *next) {
    return saved && next && saved_join(saved, next);
}

void ebb_saved_describe(const ebb_saved_use *saved, ebb_use_desc *desc) {
    if (saved && is_valid(desc))
        saved_describe(saved, desc);
}

void ebb_saved_free(ebb_saved_use *saved) {
    saved_free(saved);
}

void ebb_op_begin(const ebb_op_desc *desc) {
    ebb_op_desc whole;
    bool valid = desc && desc->struct_bytes >= BYTES_THROUGH(ebb_op_desc, operand_count);
    METER_BRIEF(BRIEF_BEGINS_OP, op_begin(valid ? struct_read(desc, &whole, sizeof whole) : NULL));
}

void ebb_op_end(void) {
    METER_BRIEF(BRIEF_OTHER, op_end());
}

void ebb_on_ops_needed(void (*start)(void *context), void *context) {
    reporting_set_hook(start, context);
}

void ebb_on_ops_paused(void (*pause)(int paused, void *context), void *context) {
    reporting_set_pause(pause, context);
}
