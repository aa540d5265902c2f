/* What a use tells the pager, and what the pager keeps of it while it is open. */
#ifndef EBB_PAGER_TYPES_H
#define EBB_PAGER_TYPES_H

#include "alloc/types.h"

typedef struct hold_range {
    drv_address address;
    size_t bytes;      /* 0: the block around the address, or as much of that as `named` covers */
    extent named;      /* optional: the operand that the address is known to stand for */
    unsigned launches; /* of a graph: how many of its launches name the range */
    bool passive;      /* it may be touched, but says nothing about what to fetch */
    bool stray;        /* a scanned word that no operand explains; hold_claim mostly makes it passive */
    bool scanned;
    bool operand, padding; /* while ops are paused: what policy/layouts.h says of its slot */
    bool reach;            /* it is known to be within the work's reach, and is passive */
    uint16_t slot;         /* of a scanned word: its place in the data, in units of four bytes */
    bool fresh;            /* set for an oversized launch: nothing has touched its block yet */
    block *block;          /* set by hold_claim, and valid until the lock is dropped */
} hold_range;

/* The addresses that a range names in the block around its first. */
static inline extent hold_range_in(const hold_range *range, const block *b) {
    extent whole = extent_of(b);
    if (range->bytes)
        return (extent){range->address, range->address + min_of(range->bytes, whole.to - range->address)};
    if (range->named.to <= whole.from || range->named.from >= whole.to)
        return whole;
    return (extent){max_of(range->named.from, whole.from), min_of(range->named.to, whole.to)};
}

/* As in ebb_op_desc. */
typedef struct op_describer {
    void (*describe)(char *text, size_t bytes, void *context);
    void *context;
} op_describer;

typedef struct oversized_launch {
    uint64_t op;      /* its number in culprits.h; 0 for a launch that is not oversized */
    unsigned choice;  /* as in policy/operands.h */
    bool writes_once; /* all that it has on the host is fresh */
} oversized_launch;

/* What a launch has of the scope of its op. */
typedef enum scope_role {
    SCOPE_NONE,   /* it is a copy or a query, or is self-contained and lies in no op */
    SCOPE_NEEDED, /* it may reach an op's operands without naming them */
    SCOPE_SPARE,  /* it is self-contained, and the op only tells what its words stand for */
    SCOPE_PAUSED
} scope_role;

typedef struct hold {
    /* Set by the caller. */
    stream *stream; /* of any card; NULL if no work is queued */
    drv_stream handle;
    uint64_t kernel;
    uint64_t layout;        /* of the scanned data. For hold_claim, only if an op shows its strays, or has */
    const char *name;       /* of the kernel, or NULL */
    const op_describer *op; /* or NULL */
    scope_role scope;
    bool takes_list; /* of operands, in slots of which the last may be left over */
    bool once;
    bool is_open;
    bool may_block;    /* its work may wait for the host, and hold up the pager's own kernels meanwhile */
    bool in_closed_op; /* so a word that points at no block is mostly a false pointer */
    bool cannot_wait;  /* the pager may be waiting for this very thread */

    page **pages; /* kept from one use to the next */
    size_t count, capacity, acquired;
    bool holds_all;
    size_t bytes, host_bytes;
    oversized_launch oversized;
    struct timing *timing;
    list open;
} hold;

#endif
