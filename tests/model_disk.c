/* The model test's steps for a job that outgrows the card and the host. Any open launch may be refused there,
 * so the others name all that they reach. */
#include "device/library.h"
#include "pager/disk.h"
#include "tests/model.h"

/* False if it was refused. */
static bool launch(const slot *s, sweep kernel, unsigned flags) {
    ebb_use_desc desc = {.struct_bytes = sizeof desc,
                         .stream = s->last,
                         .kernel = kernel.tag % 3,
                         .flags = flags,
                         .ranges = &(ebb_range){s->pointer, s->bytes},
                         .range_count = flags & EBB_USE_EVERYTHING ? 0 : 1};
    ebb_use *use = NULL;
    if (!allowed(ebb_use_begin(&desc, &use)))
        return false;
    queue_sweep(kernel, s->last);
    ebb_use_end(use);
    return true;
}

static void launch_closed(worker *me, slot *s, bool writes) {
    ebb_stream next = draw(me, 4) ? s->last : model.streams[draw(me, STREAMS)];
    if (next != s->last) {
        order_behind(next, s->last);
        OK(ebb_record_stream(s->pointer, s->last = next));
    }
    s->tag = writes ? new_tag() : s->tag;
    REQUIRE(launch(s, (sweep){s->pointer, s->bytes, s->tag, writes},
                   draw(me, 7) ? EBB_USE_COMPLETE : EBB_USE_ONCE),
            "a closed launch was refused: %s", ebb_last_error());
}

static void fill(worker *me, slot *s) {
    s->bytes = draw(me, 4) ? 1 + draw(me, model.setup->largest * model.page_bytes) : draw_size(me);
    s->last = model.streams[draw(me, STREAMS)];
    s->state = EBB_HOLD;
    if (allowed(ebb_alloc(0, s->bytes, s->last, &s->pointer)))
        launch_closed(me, s, true);
}

static void check_and_free(worker *me, slot *s) {
    launch_closed(me, s, false);
    OK(ebb_free(s->pointer));
    s->pointer = NULL;
}

/* One that is served would end the job's growth for good, so the pager is made to forget it. */
static void launch_open(worker *me, const slot *s) {
    launch(s, (sweep){s->pointer, s->bytes, s->tag, false},
           draw(me, 4) ? EBB_USE_EVERYTHING : EBB_USE_ONCE | EBB_USE_MAY_BLOCK);
    device *dev = started_device(0);
    device_lock(dev);
    dev->pager->disk.open_kernel[0] = '\0';
    device_unlock(dev);
}

static void pin_and_unpin(const slot *s) {
    if (!allowed(ebb_pin(s->pointer)))
        return;
    queue_sweep((sweep){s->pointer, s->bytes, s->tag, false}, s->last);
    OK(ebb_unpin(s->pointer));
}

static void act_on_block(worker *me, slot *s) {
    uint64_t choice = draw(me, 100);
    if (choice < 15)
        check_and_free(me, s);
    else if (choice < 20)
        allowed((draw(me, 2) ? ebb_prefetch : ebb_move)(s->pointer, 0, draw(me, 2)));
    else if (choice < 22)
        pin_and_unpin(s);
    else if (choice < 25)
        launch_open(me, s);
    else
        launch_closed(me, s, choice < 40);
}

static pthread_mutex_t budgets_mutex = PTHREAD_MUTEX_INITIALIZER;

/* As the machine's available memory and other jobs would. They fall only under a job that needs the disk
 * anyway. */
static void set_budgets(worker *me, bool lower) {
    const setup *full = model.setup;
    device *dev = started_device(0);
    device_lock(dev);
    lower &= dev->space.disk.copies && dev->space.used_pages > full->budget + full->host_budget;
    dev->budget.host_bytes = full->host_budget * model.page_bytes / (lower ? 2 : 1);
    device_unlock(dev);
    allowed(ebb_set_budget(0, (full->budget - (lower ? draw(me, 3) : 0)) * model.page_bytes));
}

static void vary_budgets(worker *me) {
    pthread_mutex_lock(&budgets_mutex);
    set_budgets(me, draw(me, 2));
    pthread_mutex_unlock(&budgets_mutex);
}

/* So that the job fits again, and later grows back. */
static void free_most(worker *me) {
    pthread_mutex_lock(&budgets_mutex);
    set_budgets(me, false);
    for (slot *s = model.slots; s < model.slots + SLOTS; s++) {
        pthread_mutex_lock(&s->mutex);
        if (s->pointer && draw(me, 12)) {
            OK(ebb_free(s->pointer));
            s->pointer = NULL;
        }
        pthread_mutex_unlock(&s->mutex);
    }
    pthread_mutex_unlock(&budgets_mutex);
}

void act_with_disk(worker *me) {
    uint64_t choice = started_device(0) ? draw(me, 1000) : 1000;
    if (choice < 1) {
        free_most(me);
    } else if (choice < 5) {
        OK(ebb_trim(0));
    } else if (choice < 7) {
        allowed(ebb_sleep(0, NULL, true));
        allowed(ebb_wake(0, NULL));
    } else if (choice < 9) {
        ebb_no_paging_begin();
        ebb_no_paging_end();
    } else if (choice < 13) {
        vary_budgets(me);
    } else {
        slot *s = &model.slots[draw(me, draw(me, 2) ? SLOTS : SLOTS / 8)];
        pthread_mutex_lock(&s->mutex);
        (s->pointer ? act_on_block : fill)(me, s);
        pthread_mutex_unlock(&s->mutex);
    }
}
