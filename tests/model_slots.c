/* The model test's steps on blocks that all threads and streams share. */
#include "device/library.h"
#include "ebbtide/trace.h"
#include "tests/model.h"

enum { MOST_IN_ONE_USE = 24 };

static void move_to_stream(slot *s, ebb_stream next) {
    if (next != s->last) {
        order_behind(next, s->last);
        OK(ebb_record_stream(s->pointer, next));
    }
    s->last = next;
}

/* Mostly the block's last stream; otherwise another, ordered after that one as a runtime would. */
static ebb_stream draw_stream(worker *me, slot *s) {
    move_to_stream(s, draw(me, 4) ? s->last : model.streams[draw(me, STREAMS)]);
    return s->last;
}

static sweep check_of(const slot *s) {
    return (sweep){s->pointer, s->bytes, s->tag, false};
}

static void check(worker *me, slot *s) {
    launch_somehow(me, check_of(s), draw_stream(me, s));
}

static void rewrite(worker *me, slot *s) {
    launch_somehow(me, (sweep){s->pointer, s->bytes, s->tag = new_tag(), true}, draw_stream(me, s));
}

/* A kernel of device 1 writes the block, and another reads it. */
static void rewrite_on_peer(worker *me, slot *s) {
    ebb_stream own = s->last;
    if (!model.has_peer) {
        check(me, s);
        return;
    }
    move_to_stream(s, model.peer_stream);
    sim_set_device(1);
    launch_somehow(me, (sweep){s->pointer, s->bytes, s->tag = new_tag(), true}, s->last);
    launch_somehow(me, check_of(s), s->last);
    sim_set_device(0);
    move_to_stream(s, own);
}

static void fill(worker *me, slot *s) {
    s->bytes = draw_size(me);
    s->last = model.streams[draw(me, STREAMS)];
    s->state = EBB_HOLD;
    s->pinned_for_life = false;
    ebb_status status = ebb_alloc(0, s->bytes, s->last, &s->pointer);
    REQUIRE(status == EBB_OK || (status == EBB_ERROR_OUT_OF_MEMORY && !s->pointer && !model.setup->fits),
            "%s", ebb_last_error());
    if (s->pointer)
        rewrite(me, s);
}

static void check_and_free(worker *me, slot *s) {
    check(me, s);
    if (!model.settles && draw(me, 50) == 0) /* beside a second device, no pager settles */
        OK(ebb_record_device(s->pointer, 1));
    OK(ebb_free(s->pointer));
    s->pointer = NULL;
}

static void set_state(worker *me, slot *s) {
    if (draw(me, 6) == 0) {
        OK(ebb_set_state(s->pointer, EBB_COMPUTE));
        check(me, s);
    }
    OK(ebb_set_state(s->pointer, s->state = EBB_HOLD + draw(me, 3)));
}

static void ask_for_move(worker *me, slot *s) {
    size_t offset = draw(me, s->bytes);
    if (!model.setup->fits)
        allowed((draw(me, 6) ? ebb_prefetch : ebb_move)(
            (char *)s->pointer + offset, draw(me, 2) * draw(me, s->bytes - offset + 1), draw(me, 2)));
}

static ebb_block_info describe(const slot *s) {
    ebb_block_info info = {.struct_bytes = sizeof info};
    OK(ebb_block_query((char *)s->pointer + s->bytes - 1, &info));
    REQUIRE(ebb_owns(s->pointer) && info.pointer == s->pointer && info.bytes == s->bytes &&
                info.state == s->state,
            "a block is described wrongly");
    return info;
}

static void open_op(const slot *s, ebb_phase phase, unsigned flags) {
    ebb_op_begin(&(ebb_op_desc){.struct_bytes = sizeof(ebb_op_desc),
                                .name = "op",
                                .phase = phase,
                                .flags = flags,
                                .operands = &(ebb_range){s->pointer, s->bytes},
                                .operand_count = 1});
}

/* As for a texture, or for a collective whose kernel comes after its op. */
static void pin_for_life(worker *me, slot *s) {
    if (draw(me, 2)) {
        s->pinned_for_life |= allowed(ebb_pin_for_life(s->pointer));
        return;
    }
    open_op(s, EBB_PHASE_OTHER, EBB_OP_COLLECTIVE);
    ebb_op_end();
    s->state = EBB_HOLD;
    s->pinned_for_life = true;
}

/* A pinned block may be used without a report. */
static void pin_and_unpin(worker *me, slot *s) {
    if (!allowed(ebb_pin(s->pointer)))
        return;
    if (draw(me, 8) == 0)
        pin_for_life(me, s);
    size_t host_bytes = host_bytes_of(s->pointer, s->bytes);
    queue_sweep(check_of(s), draw_stream(me, s));
    REQUIRE(describe(s).pinned && host_bytes_of(s->pointer, s->bytes) == host_bytes, "a pinned block moved");
    OK(ebb_unpin(s->pointer));
    REQUIRE(describe(s).pinned == s->pinned_for_life,
            "an unpin dropped another owner's pin, or kept its own");
    if (s->pinned_for_life)
        queue_sweep(check_of(s), s->last);
}

static void close_if_the_frameworks(ebb_use *use, void *context) {
    (void)context;
    if (ebb_use_in_framework_op(use))
        ebb_use_set_complete(use);
}

/* The launch names nothing: its kernel finds the operand through a pointer in device memory. */
static void check_in_op(worker *me, slot *s) {
    ebb_phase phase = draw(me, 4);
    unsigned flags = (draw(me, 2) ? EBB_OP_COMPLETE : EBB_OP_FRAMEWORK) | draw(me, 2) * EBB_OP_TABLES;
    flags |= s->tag % 5 ? 0 : EBB_OP_DEFERS | EBB_OP_RECOMPUTES | EBB_OP_FUSABLE;
    flags = open_every && !draw(me, open_every) ? 0 : flags;
    ebb_use_desc desc = {.struct_bytes = sizeof desc,
                         .stream = draw_stream(me, s),
                         .kernel = 1,
                         .collect = close_if_the_frameworks};
    if (lib.ops_paused && draw(me, 2)) { /* the framework has missed it, whatever happens next */
        ebb_use *use = NULL;
        desc.flags = me->in_complete_op ? EBB_USE_EVERYTHING : 0;
        OK(ebb_use_begin(&desc, &use));
        queue_sweep(check_of(s), desc.stream);
        ebb_use_end(use);
        return;
    }
    bool nested = draw(me, 2);
    if (nested)
        open_op(s, phase, EBB_OP_UNSCOPED);
    open_op(s, phase, flags | (draw(me, 8) ? 0 : EBB_OP_COLLECTIVE));
    ebb_use *use = NULL;
    OK(ebb_use_begin(&desc, &use));
    queue_sweep(check_of(s), desc.stream);
    ebb_use_end(use);
    ebb_op_end();
    if (nested)
        ebb_op_end();
    s->state = phase == EBB_PHASE_FORWARD    ? EBB_HOLD_AFTER_FWD
               : phase == EBB_PHASE_BACKWARD ? EBB_HOLD_AFTER_BWD
                                             : EBB_HOLD;
}

static void launch_naming_nothing(sweep kernel, ebb_stream stream) {
    ebb_use *use = NULL;
    OK(ebb_use_begin(&(ebb_use_desc){.struct_bytes = sizeof(ebb_use_desc), .stream = stream}, &use));
    queue_sweep(kernel, stream);
    ebb_use_end(use);
}

/* An op's launches also cover what it allocates, such as a workspace. */
static void work_in_op(worker *me, slot *s) {
    sweep workspace = {.bytes = draw_size(me), .tag = new_tag(), .writes = true};
    ebb_stream stream = s->last;
    bool freed_inside = draw(me, 2);
    me->in_complete_op = !open_every || draw(me, open_every);
    open_op(s, EBB_PHASE_OTHER, me->in_complete_op * EBB_OP_COMPLETE | draw(me, 2) * EBB_OP_EXACT);
    if (model.settles && draw(me, 4) == 0)
        settle_by_force();
    if (allowed(ebb_alloc(0, workspace.bytes, stream, (void **)&workspace.block))) {
        launch_naming_nothing(workspace, stream);
        check(me, s);
        workspace.writes = false;
        launch_naming_nothing(workspace, stream);
        if (draw(me, 8) == 0)
            OK(ebb_set_state(workspace.block, EBB_COMPUTE));
    }
    if (freed_inside)
        OK(ebb_free(workspace.block));
    ebb_op_end();
    me->in_complete_op = false;
    if (!freed_inside)
        OK(ebb_free(workspace.block));
    s->state = EBB_HOLD;
}

static void scan_four_words(ebb_use *use, void *words) {
    ebb_use_set_layout(use, 4);
    ebb_use_scan(use, words, 4 * sizeof(void *));
}

/* Two views of one block, as of a flat buffer. The last argument is a leftover, which may point anywhere. */
static void check_views(worker *me, slot *s) {
    sweep views[2];
    ebb_range operands[2];
    for (int i = 0; i < 2; i++) {
        size_t offset = draw(me, s->bytes);
        views[i] = part_of(check_of(s), offset, 1 + draw(me, min_of(s->bytes - offset, model.page_bytes)));
        if (!dense_kernels) /* only a sample of the block was written */
            views[i] = part_of(check_of(s), 0, 1);
        operands[i] = (ebb_range){views[i].block, views[i].bytes};
    }
    const void *words[4] = {views[0].block, views[1].block, views[0].block, me->leftover};
    ebb_use_desc desc = {.struct_bytes = sizeof desc,
                         .stream = draw_stream(me, s),
                         .kernel = draw(me, 3),
                         .collect = scan_four_words,
                         .context = (void *)words};
    bool in_op = draw(me, 4);
    if (in_op) {
        ebb_op_begin(&(ebb_op_desc){.struct_bytes = sizeof(ebb_op_desc),
                                    .name = "op",
                                    .flags = EBB_OP_EXACT | (!open_every || draw(me, 2)) * EBB_OP_COMPLETE,
                                    .operands = operands,
                                    .operand_count = 2});
        s->state = EBB_HOLD;
    }
    ebb_use *use = NULL;
    OK(ebb_use_begin(&desc, &use));
    queue_sweep(views[0], desc.stream);
    queue_sweep(views[1], desc.stream);
    ebb_use_end(use);
    if (in_op)
        ebb_op_end();
    me->leftover = views[1].block;
}

static void check_inside_query(worker *me, slot *s) {
    ebb_use_desc desc = {.struct_bytes = sizeof desc,
                         .flags = EBB_USE_QUERY | (draw(me, 8) ? 0 : EBB_USE_EVERYTHING),
                         .ranges = &(ebb_range){s->pointer, 0},
                         .range_count = 1};
    ebb_use *use = NULL;
    drv_location location;
    OK(ebb_use_begin(&desc, &use));
    REQUIRE(sim_location((char *)s->pointer + draw(me, s->bytes), &location), "a query's page is not mapped");
    check(me, s);
    ebb_use_end(use);
}

/* One use of many blocks, often of more than the budget holds. */
static void check_many(worker *me, slot *s) {
    slot *taken[MOST_IN_ONE_USE] = {s};
    ebb_range ranges[MOST_IN_ONE_USE] = {{s->pointer, 0}};
    size_t count = 1;
    for (uint64_t tries = draw(me, MOST_IN_ONE_USE); tries > 0; tries--) {
        slot *other = &model.slots[draw(me, SLOTS)];
        if (pthread_mutex_trylock(&other->mutex))
            continue;
        if (!other->pointer) {
            pthread_mutex_unlock(&other->mutex);
            continue;
        }
        move_to_stream(other, s->last);
        ranges[count] = (ebb_range){other->pointer, 0};
        taken[count++] = other;
    }
    ebb_use_desc desc = {.struct_bytes = sizeof desc,
                         .stream = s->last,
                         .flags = EBB_USE_COMPLETE,
                         .ranges = ranges,
                         .range_count = count};
    ebb_use *use = NULL;
    OK(ebb_use_begin(&desc, &use));
    for (size_t i = 0; i < count; i++)
        queue_sweep(check_of(taken[i]), s->last);
    ebb_use_end(use);
    for (size_t i = 1; i < count; i++)
        pthread_mutex_unlock(&taken[i]->mutex);
}

static void look(worker *me, slot *s) {
    REQUIRE(describe(s).host_bytes <= s->bytes, "more of a block is on the host than there is");
    if (ebb_trace_active())
        allowed(ebb_trace_label(s->pointer, draw(me, 4)));
    if (s->bytes > 1)
        REFUSED(ebb_free((char *)s->pointer + 1), EBB_ERROR_INVALID_POINTER, "interior");
    REFUSED(ebb_move(s->pointer, s->bytes + model.page_bytes, EBB_CPU), EBB_ERROR_INVALID_ARGUMENT, "past");
    REFUSED(ebb_set_state(s->pointer, EBB_FREE), EBB_ERROR_INVALID_STATE, "FREE");
    REFUSED(ebb_pin(s), EBB_ERROR_INVALID_POINTER, "not inside a live block");
    REQUIRE(!strcmp(ebb_status_name(ebb_unpin(s)), "EBB_ERROR_INVALID_POINTER"),
            "a foreign pointer is unpinned");
}

static const struct {
    void (*act)(worker *me, slot *s);
    unsigned percent;
} steps[] = {{check, 25},
             {rewrite_on_peer, 5},
             {check_views, 5},
             {work_in_op, 3},
             {check_and_free, 25},
             {rewrite, 15},
             {ask_for_move, 6},
             {set_state, 5},
             {check_in_op, 5},
             {pin_and_unpin, 2},
             {check_many, 2},
             {look, 1},
             {check_inside_query, 1}};

void act_on_slot(worker *me) {
    /* Staying with a block puts its uses, and its free, right behind work that is still queued. */
    if (!me->slot || draw(me, 3) == 0)
        me->slot = &model.slots[draw(me, SLOTS)];
    slot *s = me->slot;
    size_t step = 0;
    for (uint64_t choice = draw(me, 100); choice >= steps[step].percent; step++)
        choice -= steps[step].percent;
    pthread_mutex_lock(&s->mutex);
    (s->pointer ? steps[step].act : fill)(me, s);
    pthread_mutex_unlock(&s->mutex);
}

void discard_and_rewrite(worker *me) {
    if (!allowed(ebb_sleep(0, NULL, false)))
        return;
    if (draw(me, 3) == 0)
        OK(ebb_wake(0, NULL));
    for (slot *s = model.slots; s < model.slots + SLOTS; s++) {
        if (s->pointer && draw(me, 10) == 0) {
            OK(ebb_free(s->pointer));
            s->pointer = NULL;
        } else if (s->pointer) {
            rewrite(me, s);
        }
    }
}
