/* Staging buffers, through each of which one page at a time passes to or from the file, and the threads that
 * carry those transfers. Only one other thread at a time may use a buffer.
 *
 * A disk shares its rate among the requests that it has. Whole pages would thus all arrive together and late,
 * and the disk would be idle while they are summed and used. So the threads of a queue share the *parts* of
 * its oldest transfer, and pages arrive one by one, in the order in which they were asked for. */
#ifndef EBB_DISK_STAGING_H
#define EBB_DISK_STAGING_H

#include <pthread.h>

#include "base/list.h"
#include "disk/file.h"

enum { STAGING_PART_BYTES = 4 << 20 };

typedef struct transfer {
    int fd;
    bool writes;
    uint64_t offset;
    size_t bytes;      /* the rest of the last FILE_ALIGNMENT is carried too, and not summed */
    uint64_t checksum; /* a write sets it, and a read must match it */
    int error;         /* an errno, which is EBADMSG for bytes that do not match */
} transfer;

typedef struct staging_queue {
    list waiting; /* the buffers with parts that no thread has taken */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
} staging_queue;

typedef struct staging {
    void *memory;
    size_t bytes;
    transfer transfer; /* the threads', from staging_begin until staging_is_done */
    staging_queue *queue;
    pthread_t thread; /* each buffer brings one, which serves the whole queue */

    /* The queue's mutex guards the rest. */
    list waiting;
    bool busy, quits;
    unsigned tries;
    size_t taken_bytes, carried_bytes; /* in this try */
    uint64_t sum;                      /* of the latter */
} staging;

void staging_queue_init(staging_queue *q);
/* After its last buffer. */
void staging_queue_destroy(staging_queue *q);

/* The buffer is ordinary memory, since direct I/O cannot reach what the driver maps. A forked child does not
 * inherit it. */
ebb_status staging_init(staging *s, staging_queue *q, size_t bytes);
/* Waits for a transfer that has begun. */
void staging_destroy(staging *s);

void staging_begin(staging *s, transfer t);
bool staging_is_done(staging *s);
void staging_await(staging *s);

#endif
