#include "policy/operands.h"

#include <stdlib.h>

static int compare(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

static int compare_claims(const operand *a, const operand *b) {
    return a->fresh != b->fresh ? compare(a->fresh, b->fresh) : compare(a->bytes, b->bytes);
}

/* Addresses break ties, so that two grids which swap their roles stay where they are. */
static int strongest_first(const void *left, const void *right) {
    const operand *a = left, *b = right;
    int order = compare_claims(a, b);
    return order ? order : compare(a->address, b->address);
}

/* Takes from the last operand and its equals. Returns how many come before those. */
static size_t take_from_last(operand *each, size_t count, size_t *overflow_bytes) {
    size_t first = count - 1;
    while (first && !compare_claims(&each[first - 1], &each[first]))
        first--;
    size_t equals = count - first, bytes = min_of(each[first].bytes, (*overflow_bytes + equals - 1) / equals);
    for (size_t i = first; i < count; i++)
        each[i].kept_bytes -= bytes;
    *overflow_bytes = excess(*overflow_bytes, equals * bytes);
    return first;
}

/* Only an operand that can take all of the overflow is worth a try. */
static operand *find_choice(operand *each, size_t count, size_t overflow_bytes, unsigned choice) {
    if (!choice || !overflow_bytes || count < 2)
        return NULL;
    size_t untried = count - (compare_claims(&each[count - 2], &each[count - 1]) != 0);
    return choice <= untried && each[untried - choice].bytes >= overflow_bytes ? &each[untried - choice]
                                                                               : NULL;
}

bool operands_divide(operand *each, size_t count, size_t overflow_bytes, unsigned choice) {
    qsort(each, count, sizeof *each, strongest_first);
    for (size_t i = 0; i < count; i++)
        each[i].kept_bytes = each[i].bytes;
    while (overflow_bytes && count && each[count - 1].fresh)
        count = take_from_last(each, count, &overflow_bytes);
    operand *chosen = find_choice(each, count, overflow_bytes, choice);
    if (chosen)
        chosen->kept_bytes -= overflow_bytes;
    while (!chosen && overflow_bytes && count)
        count = take_from_last(each, count, &overflow_bytes);
    return chosen || !choice;
}
