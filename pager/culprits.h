/* What some kind of launches has cost, by name, for the summary. */
#ifndef EBB_PAGER_CULPRITS_H
#define EBB_PAGER_CULPRITS_H

#include <stddef.h>
#include <stdint.h>

enum { CULPRITS = 64, KERNEL_NAME_BYTES = 96, OP_TEXT_BYTES = 192 };

typedef struct culprit {
    char name[OP_TEXT_BYTES];
    uint64_t number; /* never passes to another name */
    uint64_t launches, cost_ns;
    size_t bytes; /* of the operands of its largest launch */
} culprit;

typedef struct culprits {
    culprit each[CULPRITS];
    uint64_t numbers;
    culprit *last; /* NULL if the last launch had no name */
} culprits;

/* Gives the name's number. In a full table, the cheapest gives way. */
uint64_t culprits_note_op(culprits *table, const char text[OP_TEXT_BYTES], size_t bytes);
/* The name may be NULL. One that is too long is cut, and ends with a star. */
void culprits_note_kernel(culprits *table, const char *name);
void culprits_charge(culprits *table, uint64_t number, uint64_t ns);
void culprits_charge_last(culprits *table, uint64_t ns);
/* Copies the table, the costliest first. */
void culprits_rank(const culprits *table, culprit ranked[CULPRITS]);

#endif
