/* The model test's random choices: sizes, and the ways to report a launch. */
#include "tests/model.h"

uint64_t draw(worker *me, uint64_t bound) {
    me->random = me->random * 6364136223846793005u + 1442695040888963407u;
    return (me->random >> 24) % bound;
}

size_t draw_size(worker *me) {
    uint64_t kind = draw(me, 100);
    size_t page_bytes = model.page_bytes, largest_bytes = model.setup->largest * page_bytes;
    size_t most =
        kind < 50 ? page_bytes / 32 : (kind < 85 ? page_bytes / 2 : largest_bytes / (kind < 99 ? 4 : 1));
    return 1 + draw(me, most);
}

uint64_t new_tag(void) {
    static _Atomic uint64_t last;
    return ++last;
}

bool allowed(ebb_status status) {
    REQUIRE(status == EBB_OK || status == EBB_ERROR_OUT_OF_MEMORY || status == EBB_ERROR_INVALID_STATE,
            "%s: %s", ebb_status_name(status), ebb_last_error());
    return status == EBB_OK;
}

static bool will_be_complete(const ebb_range *range) {
    return range->bytes % 5 == 0 && !open_every;
}

static void add_range(ebb_use *use, void *context) {
    const ebb_range *range = context;
    if (range->bytes % 2)
        ebb_use_add_counted(use, range->pointer, range->bytes, 1 + range->bytes % 3);
    else
        ebb_use_add(use, range->pointer, range->bytes);
    if (will_be_complete(range) && range->bytes % 3)
        ebb_use_set_self_contained(use, false);
    else if (will_be_complete(range))
        ebb_use_set_complete(use);
}

static void scan_arguments(ebb_use *use, void *context) {
    const ebb_range *range = context;
    struct __attribute__((packed)) {
        int count;
        const void *pointer, *foreign;
    } arguments = {7, range->pointer, context};
    ebb_use_set_layout(use, 1 + (uintptr_t)range->pointer % 3);
    ebb_use_scan(use, &arguments, sizeof arguments);
}

static void scan_all_arguments(ebb_use *use, void *context) {
    scan_arguments(use, context);
    ebb_use_set_self_contained(use, ((const ebb_range *)context)->bytes % 2);
}

static void launch_in(const ebb_use_desc *desc, sweep kernel) {
    ebb_use *use = NULL;
    OK(ebb_use_begin(desc, &use));
    queue_sweep(kernel, desc->stream);
    ebb_use_end(use);
}

/* As a piece of a graph, whose use was saved when it was captured. */
static void launch_as_saved(const ebb_use_desc *desc, sweep kernel) {
    ebb_saved_use *saved = ebb_may_pack(0) ? ebb_use_save(0, desc) : NULL, *again = ebb_use_save(0, desc);
    ebb_use_desc replayed =
        saved ? (ebb_use_desc){.struct_bytes = sizeof *desc, .stream = desc->stream} : *desc;
    (void)ebb_saved_join(saved, again);
    ebb_saved_free(again);
    ebb_saved_describe(saved, &replayed);
    launch_in(&replayed, kernel);
    ebb_saved_free(saved);
}

void launch_named(worker *me, sweep kernel, ebb_stream stream) {
    /* Some kernels always fetch, and for others the pager may choose. */
    ebb_use_desc desc = {.struct_bytes = sizeof desc, .stream = stream, .kernel = kernel.tag % 3};
    bool copy = draw(me, 7) == 0;
    desc.flags |= copy ? EBB_USE_ONCE : 0;
    desc.flags |= kernel.tag % 61 == 60 ? EBB_USE_MAY_BLOCK : 0;
    bool exact = copy || draw(me, 4) == 0;
    if ((!open_every || draw(me, open_every)) && (exact || !me->may_point_elsewhere))
        desc.flags |= EBB_USE_COMPLETE;
    ebb_range range = {kernel.block + (exact || draw(me, 2) ? 0 : draw(me, kernel.bytes)),
                       exact ? kernel.bytes : 0};
    if (draw(me, 2)) {
        desc.ranges = &range;
        desc.range_count = 1;
    } else {
        bool self_contained = desc.flags & EBB_USE_COMPLETE && kernel.tag % 4;
        desc.collect = exact ? add_range : self_contained ? scan_all_arguments : scan_arguments;
        desc.context = &range;
        desc.flags |= exact && will_be_complete(&range) ? EBB_USE_EVERYTHING : 0; /* to be taken back */
    }
    (kernel.tag % 11 == 10 ? launch_as_saved : launch_in)(&desc, kernel);
}

static void name_kernel(ebb_use *use, void *context) {
    (void)context;
    ebb_use_set_name(use, "hides_its_pointers");
}

/* As a kernel whose addresses were bounded: it names no block, and its bounds may pass the end of one. */
static void add_reach(ebb_use *use, void *context) {
    const ebb_range *range = context;
    ebb_use_add_reach(use, range->pointer, range->bytes + range->bytes % 3 * model.page_bytes / 2);
    ebb_use_set_complete(use);
}

static void launch_inside_a_closed_use(sweep kernel, ebb_stream stream) {
    ebb_use_desc desc = {.struct_bytes = sizeof desc, .stream = stream}, outer = desc;
    outer.flags = EBB_USE_COMPLETE;
    outer.ranges = &(ebb_range){kernel.block, 0};
    outer.range_count = 1;
    ebb_use *use = NULL;
    OK(ebb_use_begin(&outer, &use));
    launch_in(&desc, kernel);
    ebb_use_end(use);
}

void launch_somehow(worker *me, sweep kernel, ebb_stream stream) {
    ebb_use_desc desc = {.struct_bytes = sizeof desc, .stream = stream, .kernel = draw(me, 3)};
    ebb_range ranges[] = {{me->leftover, 0}, {kernel.block, kernel.bytes}};
    if (!draw(me, model.hides_pointers ? 2
                  : model.setup->packs ? 400
                                       : 100)) { /* mostly an access that nobody reports */
        desc.flags = me->in_complete_op || draw(me, 2) ? EBB_USE_EVERYTHING : 0;
        desc.ranges = ranges;
        desc.range_count = draw(me, 3);
        desc.collect = name_kernel;
        launch_in(&desc, kernel);
    } else if (!draw(me, 20)) {
        desc.collect = add_reach;
        desc.context = &ranges[1];
        launch_in(&desc, kernel);
    } else if (!draw(me, 50)) {
        launch_inside_a_closed_use(kernel, stream);
    } else {
        launch_named(me, kernel, stream);
    }
}

void order_behind(ebb_stream stream, ebb_stream earlier) {
    drv_saved saved;
    drv_event event = NULL;
    drv_context context = earlier == model.streams[STREAMS - 1] ? model.context : NULL;
    REQUIRE(drv_enter_in(drv, earlier == model.peer_stream, context, &saved) == DRV_OK, "%s",
            drv->last_error());
    DRV(event_create(false, &event));
    DRV(event_record(event, earlier));
    drv->leave(&saved);
    DRV(enter(0, &saved));
    DRV(stream_wait_event(stream, event));
    DRV(event_destroy(event));
    drv->leave(&saved);
}
