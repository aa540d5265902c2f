#include "pager/culprits.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

static culprit *find_or_add(culprits *table, const char name[OP_TEXT_BYTES]) {
    culprit *cheapest = table->each;
    for (culprit *c = table->each; c < table->each + CULPRITS; c++) {
        if (!c->launches) {
            cheapest = c;
            break;
        }
        if (!strcmp(c->name, name))
            return c;
        cheapest = c->cost_ns < cheapest->cost_ns ? c : cheapest;
    }
    *cheapest = (culprit){.number = ++table->numbers};
    memcpy(cheapest->name, name, OP_TEXT_BYTES);
    return cheapest;
}

uint64_t culprits_note_op(culprits *table, const char text[OP_TEXT_BYTES], size_t bytes) {
    culprit *c = table->last = find_or_add(table, text);
    c->launches++;
    c->bytes = max_of(c->bytes, bytes);
    return c->number;
}

void culprits_note_kernel(culprits *table, const char *name) {
    table->last = NULL;
    if (!name)
        return;
    char text[OP_TEXT_BYTES] = "";
    if (snprintf(text, KERNEL_NAME_BYTES, "%s", name) >= KERNEL_NAME_BYTES)
        text[KERNEL_NAME_BYTES - 2] = '*';
    culprits_note_op(table, text, 0);
}

void culprits_charge(culprits *table, uint64_t number, uint64_t ns) {
    for (culprit *c = table->each; c < table->each + CULPRITS && c->launches; c++)
        c->cost_ns += c->number == number ? ns : 0;
}

void culprits_charge_last(culprits *table, uint64_t ns) {
    if (table->last)
        table->last->cost_ns += ns;
}

static int costliest_first(const void *left, const void *right) {
    const culprit *a = left, *b = right;
    return (a->cost_ns < b->cost_ns) - (a->cost_ns > b->cost_ns);
}

void culprits_rank(const culprits *table, culprit ranked[CULPRITS]) {
    memcpy(ranked, table->each, sizeof table->each);
    qsort(ranked, CULPRITS, sizeof *ranked, costliest_first);
}
