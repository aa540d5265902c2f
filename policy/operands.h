/* Chooses what stays on the host when a launch's operands do not fit the device together. Pure.
 *
 * That should be what the kernel passes over once. A fresh output is most probably written once, and among
 * the others the small ones are those that are read again and again. Operands that nothing tells apart get
 * equal parts. If a kernel keeps running slowly, kernels.h has it try another *choice*. */
#ifndef EBB_POLICY_OPERANDS_H
#define EBB_POLICY_OPERANDS_H

#include "base/numbers.h"

typedef struct operand {
    uint64_t address;
    size_t bytes;
    size_t kept_bytes; /* on the device, from its start */
    bool fresh;        /* nothing has touched it since it was allocated */
    const void *range;
} operand;

/* Sorts the operands by their claim to the device, and keeps all but `overflow_bytes` of them. Choice 0 is
 * the rule above, and each later one leaves a smaller operand on the host instead. False if there is no such
 * choice, and then the rule holds. */
bool operands_divide(operand *each, size_t count, size_t overflow_bytes, unsigned choice);

#endif
