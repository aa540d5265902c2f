#include "alloc/slots.h"

#include <stdlib.h>
#include <string.h>

bool slots_set_count(slots *all, size_t count) {
    ASSERT(count >= slots_end(all));
    if (count > all->count) {
        bool *taken = realloc(all->taken, count * sizeof *taken);
        if (!taken)
            return false;
        memset(taken + all->count, 0, (count - all->count) * sizeof *taken);
        all->taken = taken;
    }
    all->count = count;
    return true;
}

size_t slots_end(const slots *all) {
    size_t end = all->count;
    while (end && !all->taken[end - 1])
        end--;
    return end;
}

disk_copy *slots_take(space *sp) {
    ASSERT_HELD(LOCK_DEVICE);
    slots *all = &sp->disk;
    disk_copy *copy = all->copies < all->count ? calloc(1, sizeof *copy) : NULL;
    if (!copy)
        return NULL;
    while (all->taken[copy->slot])
        copy->slot++;
    all->taken[copy->slot] = true;
    all->copies++;
    frame *f = &copy->packed.frame;
    f->tier = TIER_DISK;
    list_init(&f->aliases);
    list_append(&sp->frames[TIER_DISK], &f->all);
    return copy;
}

void slots_note_written(space *sp, disk_copy *copy, size_t packed_bytes, uint64_t checksum) {
    copy->packed.packed_bytes = packed_bytes;
    copy->checksum = checksum;
    sp->disk.raw_bytes += copy->packed.to_byte - copy->packed.from_byte;
}

void slots_free(space *sp, disk_copy *copy) {
    ASSERT_HELD(LOCK_DEVICE);
    slots *all = &sp->disk;
    frame *f = &copy->packed.frame;
    if (copy->packed.packed_bytes) {
        all->raw_bytes -= copy->packed.to_byte - copy->packed.from_byte;
        all->wasted += !copy->useful;
    }
    all->taken[copy->slot] = false;
    all->copies--;
    all->doubled -= copy->doubled;
    if (f->state == FRAME_CLEAN)
        list_remove(&f->queue);
    list_remove(&f->all);
    free(copy);
}
