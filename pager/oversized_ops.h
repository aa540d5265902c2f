/* What oversized launches have lost, by the descriptions of their ops. */
#ifndef EBB_PAGER_OVERSIZED_OPS_H
#define EBB_PAGER_OVERSIZED_OPS_H

#include <stddef.h>
#include <stdint.h>

enum { OVERSIZED_OPS = 16, OP_TEXT_BYTES = 192 };

typedef struct oversized_op {
    char text[OP_TEXT_BYTES];
    uint64_t number; /* never passes to another op */
    uint64_t launches, lost_ns;
    size_t bytes; /* of the operands of its largest launch */
} oversized_op;

typedef struct oversized_ops {
    oversized_op each[OVERSIZED_OPS];
    uint64_t numbers;
} oversized_ops;

/* Gives the op's number. In a full table, the cheapest op gives way. */
uint64_t oversized_ops_note_launch(oversized_ops *table, const char text[OP_TEXT_BYTES], size_t bytes);
void oversized_ops_charge(oversized_ops *table, uint64_t number, uint64_t ns);
/* Copies the table, the costliest first. */
void oversized_ops_rank(const oversized_ops *table, oversized_op ranked[OVERSIZED_OPS]);

#endif
