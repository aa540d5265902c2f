#include "pager/oversized_ops.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

static oversized_op *find_or_add(oversized_ops *table, const char text[OP_TEXT_BYTES]) {
    oversized_op *cheapest = table->each;
    for (oversized_op *op = table->each; op < table->each + OVERSIZED_OPS; op++) {
        if (!op->launches) {
            cheapest = op;
            break;
        }
        if (!strcmp(op->text, text))
            return op;
        cheapest = op->lost_ns < cheapest->lost_ns ? op : cheapest;
    }
    *cheapest = (oversized_op){.number = ++table->numbers};
    memcpy(cheapest->text, text, OP_TEXT_BYTES);
    return cheapest;
}

uint64_t oversized_ops_note_launch(oversized_ops *table, const char text[OP_TEXT_BYTES], size_t bytes) {
    oversized_op *op = find_or_add(table, text);
    op->launches++;
    op->bytes = max_of(op->bytes, bytes);
    return op->number;
}

void oversized_ops_charge(oversized_ops *table, uint64_t number, uint64_t ns) {
    for (oversized_op *op = table->each; op < table->each + OVERSIZED_OPS; op++)
        op->lost_ns += op->number == number ? ns : 0;
}

static int costliest_first(const void *left, const void *right) {
    const oversized_op *a = left, *b = right;
    return (a->lost_ns < b->lost_ns) - (a->lost_ns > b->lost_ns);
}

void oversized_ops_rank(const oversized_ops *table, oversized_op ranked[OVERSIZED_OPS]) {
    memcpy(ranked, table->each, sizeof table->each);
    qsort(ranked, OVERSIZED_OPS, sizeof *ranked, costliest_first);
}
