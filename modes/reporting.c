#include "modes/modes.h"

#include <string.h>

/* Guards these and changes of lib.reporting. */
static pthread_mutex_t hook_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    void (*start)(void *context);
    void (*pause)(int paused, void *context);
    void *context, *pause_context;
    bool due, paused;
    size_t needs;
} ops_hook;

/* Calls the hook once both it and the need for it exist, whichever comes first. Other threads do not wait
 * for it, since it may need a lock that they hold. */
static void update_ops_hook(void (*start)(void *), void *context, bool due) {
    lock_take(&hook_lock, LOCK_REPORTING);
    if (start) {
        ops_hook.start = start;
        ops_hook.context = context;
    }
    ops_hook.due |= due;
    start = ops_hook.due ? ops_hook.start : NULL;
    context = ops_hook.context;
    if (start)
        ops_hook.start = NULL;
    lock_drop(&hook_lock, LOCK_REPORTING);
    if (start)
        start(context);
}

void reporting_set_hook(void (*start)(void *context), void *context) {
    update_ops_hook(start, context, false);
}

/* Ops that are open across this change lack some of their blocks, and each thread learns that from the era.
 */
static void pause_ops(bool paused) {
    if (ops_hook.pause && ops_hook.paused != paused)
        ops_hook.pause(ops_hook.paused = paused, ops_hook.pause_context);
    lib.reporting_era++;
}

/* No launch may count on its op from before the framework stops reporting until after it has begun again. */
static void pause_ops_alone(bool paused) {
    if (lib.ops_paused == paused)
        return;
    if (paused)
        lib.ops_paused = true;
    pause_ops(paused);
    lib.ops_paused = paused;
}

void reporting_pause_ops(bool paused) {
    lock_take(&hook_lock, LOCK_REPORTING);
    if (lib.reporting && (!paused || (ops_hook.pause && ops_hook.needs == 1)))
        pause_ops_alone(paused);
    lock_drop(&hook_lock, LOCK_REPORTING);
}

void reporting_set_pause(void (*pause)(int paused, void *context), void *context) {
    lock_take(&hook_lock, LOCK_REPORTING);
    pause_ops_alone(false);
    if (ops_hook.paused)
        pause_ops(false);
    ops_hook.pause = pause;
    ops_hook.pause_context = context;
    lock_drop(&hook_lock, LOCK_REPORTING);
}

void reporting_begin(void) {
    lock_take(&hook_lock, LOCK_REPORTING);
    ops_hook.needs++;
    lock_drop(&hook_lock, LOCK_REPORTING);
    update_ops_hook(NULL, NULL, true);
    lock_take(&hook_lock, LOCK_REPORTING);
    pause_ops_alone(false);
    if (!lib.reporting)
        pause_ops(false);
    lib.reporting = true;
    lock_drop(&hook_lock, LOCK_REPORTING);
}

void reporting_end(void) {
    lock_take(&hook_lock, LOCK_REPORTING);
    if (!--ops_hook.needs) {
        lib.reporting = false;
        pause_ops(true);
    }
    lock_drop(&hook_lock, LOCK_REPORTING);
}

void reporting_listen(const listener *table) {
    const listener *before = atomic_exchange(&lib.listener, table);
    if (table && !before)
        reporting_begin();
    else if (before && !table)
        reporting_end();
}

void reporting_reset(void) {
    pthread_mutex_init(&hook_lock, NULL);
    memset(&ops_hook, 0, sizeof ops_hook);
}
