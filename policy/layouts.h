/* Learns where in a kernel's arguments the pointers are. Pure. Padding holds old addresses, which look like
 * pointers. An op tells the two apart, and this remembers it for when ops are not reported. A false pointer
 * is often a copy of an operand's address, so only a slot that has held an operand at every launch counts.
 * A slot that has none at times is trusted less: it is padding if it has ever held another address. */
#ifndef EBB_POLICY_LAYOUTS_H
#define EBB_POLICY_LAYOUTS_H

#include <stdbool.h>

#include "policy/table.h"
#include "policy/tuning.h"

enum { LAYOUT_WORDS = 4 };

typedef struct layout {
    uint64_t key;
    uint64_t pointers[LAYOUT_WORDS]; /* a bit for each of the first slots */
    uint64_t ever[LAYOUT_WORDS];     /* the same for those that have held an operand at any launch */
    uint64_t strays[LAYOUT_WORDS];   /* and another address, unless the kernel takes a list */
} layout;

static inline void layout_mark(uint64_t slots[LAYOUT_WORDS], size_t slot) {
    if (slot / 64 < LAYOUT_WORDS)
        slots[slot / 64] |= UINT64_C(1) << slot % 64;
}

static inline bool layout_has_pointer(const layout *known, size_t slot) {
    return slot / 64 < LAYOUT_WORDS && known->pointers[slot / 64] >> slot % 64 & 1;
}

static inline bool layout_is_padding(const layout *known, size_t slot) {
    size_t at = slot / 64;
    return at < LAYOUT_WORDS && (~known->ever[at] | known->strays[at]) >> slot % 64 & 1;
}

/* NULL if it is not known. */
static inline const layout *layouts_find(layout *all, uint64_t key) {
    const layout *entry = table_place(all, sizeof *all, LAYOUT_SLOTS, key);
    return key && entry->key == key ? entry : NULL;
}

static inline const layout *layouts_learn(layout *all, const layout *seen) {
    layout *entry = table_place(all, sizeof *all, LAYOUT_SLOTS, seen->key);
    if (entry->key != seen->key)
        *entry = *seen;
    for (size_t i = 0; i < LAYOUT_WORDS; i++) {
        entry->pointers[i] &= seen->pointers[i];
        entry->strays[i] |= seen->strays[i];
        entry->ever[i] |= seen->pointers[i];
    }
    return entry;
}

#endif
