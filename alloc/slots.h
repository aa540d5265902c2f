/* The copies on the disk, and their places in the file. The caller holds the lock, and nothing here calls the
 * system.
 *
 * The file is cut into slots, each of which has room for a page that does not pack at all. So the pages that
 * were admitted fit whatever is written to them, and only the traffic shrinks with packing. */
#ifndef EBB_ALLOC_SLOTS_H
#define EBB_ALLOC_SLOTS_H

#include "alloc/store.h"

/* It is written once, and has no chunks. */
typedef struct disk_copy {
    packed_copy packed;
    size_t slot;
    uint64_t checksum;
    int error;    /* of a read, until a caller has been told */
    bool useful;  /* it has spared an eviction its write, or its loss is no sign of wear */
    bool doubled; /* it is counted as such */
} disk_copy;

static inline disk_copy *disk_copy_of(const frame *f) {
    return (disk_copy *)f;
}

/* After a page's other copies beyond the device have changed. */
static inline void slots_recount(space *sp, const page *pg) {
    disk_copy *copy = disk_copy_of(pg->copies[TIER_DISK]);
    if (!copy)
        return;
    sp->disk.doubled -= copy->doubled;
    copy->doubled = !page_falls_back_on_disk(pg);
    sp->disk.doubled += copy->doubled;
}

/* It cannot go below slots_end. False if malloc fails. */
bool slots_set_count(slots *all, size_t count);
/* One past the last that is taken. */
size_t slots_end(const slots *all);

/* A copy in the first free slot, which is UNLISTED. NULL if there is none, or malloc fails. */
disk_copy *slots_take(space *sp);
void slots_note_written(space *sp, disk_copy *copy, size_t packed_bytes, uint64_t checksum);
/* No transfer may be using the copy. */
void slots_free(space *sp, disk_copy *copy);

#endif
