#include "disk/staging.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/numbers.h"
#include "base/threads.h"
#include "os/locks.h"

enum { SUMS = 4, TRIES = 2 };

static uint64_t mix(uint64_t sum, uint64_t word) {
    sum = (sum ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return sum ^ sum >> 29;
}

typedef struct part {
    staging *of;
    char *memory;
    uint64_t offset;
    size_t bytes;
    uint64_t sum;
    int error;
} part;

/* Each step can be undone, so a change to one word always shows. Several sums keep the multiplier busy. */
static uint64_t checksum_of(const part *p) {
    const uint64_t *words = (const void *)p->memory;
    size_t count = p->bytes / sizeof *words, i = 0;
    uint64_t sums[SUMS] = {1, 2, 3, 4}, all = p->offset;
    for (; i + SUMS <= count; i += SUMS)
#pragma GCC unroll 4
        for (size_t k = 0; k < SUMS; k++)
            sums[k] = mix(sums[k], words[i + k]);
    for (; i < count; i++)
        all = mix(all, words[i]);
    for (size_t k = 0; k < SUMS; k++)
        all = mix(all, sums[k]);
    return all;
}

/* After a short count, direct I/O can go on only from an aligned offset. */
static int carry(const part *p) {
    const transfer *t = &p->of->transfer;
    for (size_t done = 0, bytes = round_up(p->bytes, FILE_ALIGNMENT); done < bytes;) {
        char *at = p->memory + done;
        off_t offset = (off_t)(p->offset + done);
        ssize_t count =
            t->writes ? pwrite(t->fd, at, bytes - done, offset) : pread(t->fd, at, bytes - done, offset);
        if (count < FILE_ALIGNMENT)
            return count < 0 ? errno : EIO;
        done += (size_t)count - (size_t)count % FILE_ALIGNMENT;
    }
    return 0;
}

/* It needs no lock. */
static void run(part *p) {
    bool writes = p->of->transfer.writes;
    if (writes)
        p->sum = checksum_of(p);
    if (!(p->error = carry(p)) && !writes)
        p->sum = checksum_of(p);
}

/* A second try goes ahead of the transfers that came later. */
static void begin_try(staging *s) {
    list *waiting = &s->queue->waiting;
    list_append(s->tries++ ? waiting->next : waiting, &s->waiting);
    s->taken_bytes = s->carried_bytes = s->sum = 0;
    s->transfer.error = 0;
    pthread_cond_broadcast(&s->queue->changed);
}

/* The last part takes a small rest along. */
static part take_part(staging *s) {
    size_t from = s->taken_bytes, left = s->transfer.bytes - from;
    size_t bytes = left < STAGING_PART_BYTES + STAGING_PART_BYTES / 4 ? left : STAGING_PART_BYTES;
    s->taken_bytes += bytes;
    if (bytes == left)
        list_remove(&s->waiting);
    return (part){
        .of = s, .memory = (char *)s->memory + from, .offset = s->transfer.offset + from, .bytes = bytes};
}

static void end_part(const part *p) {
    staging *s = p->of;
    transfer *t = &s->transfer;
    t->error = t->error ? t->error : p->error;
    s->sum += p->sum;
    s->carried_bytes += p->bytes;
    if (s->carried_bytes < t->bytes)
        return;
    if (t->writes)
        t->checksum = s->sum;
    else if (!t->error && s->sum != t->checksum)
        t->error = EBADMSG;
    if (t->error && s->tries < TRIES) {
        begin_try(s);
        return;
    }
    s->busy = false;
    pthread_cond_broadcast(&s->queue->changed);
}

static void *work(void *argument) {
    const staging *own = argument;
    staging_queue *q = own->queue;
    prctl(PR_SET_NAME, "ebbtide-disk");
    pthread_mutex_lock(&q->mutex);
    while (!own->quits) {
        if (list_empty(&q->waiting)) {
            pthread_cond_wait(&q->changed, &q->mutex);
            continue;
        }
        part p = take_part(LIST_ITEM(q->waiting.next, staging, waiting));
        pthread_mutex_unlock(&q->mutex);
        run(&p);
        pthread_mutex_lock(&q->mutex);
        end_part(&p);
    }
    pthread_mutex_unlock(&q->mutex);
    return NULL;
}

void staging_queue_init(staging_queue *q) {
    *q = (staging_queue){.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    list_init(&q->waiting);
}

void staging_queue_destroy(staging_queue *q) {
    pthread_cond_destroy(&q->changed);
    pthread_mutex_destroy(&q->mutex);
}

ebb_status staging_init(staging *s, staging_queue *q, size_t bytes) {
    *s = (staging){.bytes = bytes, .queue = q};
    s->memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (s->memory == MAP_FAILED)
        return fail_malloc();
    madvise(s->memory, bytes, MADV_HUGEPAGE); /* only for speed: the disk then gets larger requests */
    int error = madvise(s->memory, bytes, MADV_DONTFORK) ? errno : start_thread(&s->thread, work, s);
    if (!error)
        return EBB_OK;
    munmap(s->memory, bytes);
    return fail(EBB_ERROR_HOST_MEMORY, "cannot start a thread for the disk: %s", strerror(error));
}

void staging_destroy(staging *s) {
    staging_await(s);
    pthread_mutex_lock(&s->queue->mutex);
    s->quits = true;
    pthread_cond_broadcast(&s->queue->changed);
    pthread_mutex_unlock(&s->queue->mutex);
    pthread_join(s->thread, NULL);
    munmap(s->memory, s->bytes);
}

void staging_begin(staging *s, transfer t) {
    LOCK_SCOPE(&s->queue->mutex);
    s->transfer = t;
    s->busy = true;
    s->tries = 0;
    begin_try(s);
}

bool staging_is_done(staging *s) {
    LOCK_SCOPE(&s->queue->mutex);
    return !s->busy;
}

void staging_await(staging *s) {
    LOCK_SCOPE(&s->queue->mutex);
    while (s->busy)
        pthread_cond_wait(&s->queue->changed, &s->queue->mutex);
}
