#include "watch/forks.h"

#include <pthread.h>

_Atomic uint64_t watch_context_requests;
bool watch_forked_after_start;

int watch_handle(const call *c) {
    int result = watch_forked_after_start ? call_real(c) : c->rule->handle(c);
    return result == WATCH_REFUSED ? ABI_OUT_OF_MEMORY : result;
}

static void enter_child(void) {
    watch_forked_after_start = watch_context_requests > 0;
}

__attribute__((constructor)) static void follow_forks(void) {
    pthread_atfork(NULL, NULL, enter_child);
}
