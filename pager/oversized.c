#include "pager/oversized.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "alloc/heap.h"
#include "alloc/pages.h"
#include "base/error.h"
#include "pager/disk.h"
#include "pager/timings.h"
#include "policy/operands.h"

enum { SIZES_NAMED = 4 };

static bool is_fresh(const pager *p, block *b) {
    return trail_of(b) && forecast_is_untouched(&p->policy.forecast, trail_of(b)) &&
           !notes_of(p, first_page(p->sp, b))->piece.last;
}

/* An output that a program gives again and again is fresh only the first time. A kernel with no other
 * operand may read it from then on. */
static void mark_fresh(const pager *p, kernel *k, hold_range *ranges, size_t count) {
    const block *output = NULL;
    bool has_input = false;
    for (hold_range *range = ranges; range < ranges + count; range++) {
        range->fresh = range_is_operand(range) && !range->stray && is_fresh(p, range->block);
        has_input |= range_is_operand(range) && !range->stray && !range->fresh;
        if (range->fresh && (!output || range->block->bytes > output->bytes))
            output = range->block;
    }
    if (k && output && has_input)
        k->output_serial = output->serial;
    for (hold_range *range = ranges; k && !output && range < ranges + count; range++)
        range->fresh = range_is_operand(range) && range->block->serial == k->output_serial;
}

static int lowest_first(const void *left, const void *right) {
    const operand *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* Lists the operands by address, with those that overlap joined. Returns their number. */
static size_t list_operands(const hold_range *ranges, size_t count, operand *out) {
    size_t listed = 0, joined = 0;
    for (const hold_range *range = ranges; range < ranges + count; range++) {
        if (!range_is_operand(range))
            continue;
        extent named = hold_range_in(range, range->block);
        out[listed++] = (operand){
            .address = named.from, .bytes = named.to - named.from, .fresh = range->fresh, .range = range};
    }
    qsort(out, listed, sizeof *out, lowest_first);
    for (const operand *o = out; o < out + listed; o++) {
        operand *last = joined ? &out[joined - 1] : NULL;
        if (last && o->address < last->address + last->bytes)
            last->bytes = max_of(last->bytes, o->address + o->bytes - last->address);
        else
            out[joined++] = *o;
    }
    return joined;
}

/* One frame is left for what is no operand, such as the page that a wide load reaches. */
static size_t find_overflow_bytes(const space *sp, const operand *each, size_t count) {
    size_t pages = 0;
    const page *counted = NULL;
    for (const operand *o = each; o < each + count; o++) {
        if (((const hold_range *)o->range)->block->heap->small)
            continue;
        const page *first = page_at(sp, o->address), *last = page_at(sp, o->address + o->bytes - 1);
        pages += (size_t)(last - first) + (first != counted);
        counted = last;
    }
    return pages > sp->frame_limit ? (pages + 1 - sp->frame_limit) * sp->page_bytes : 0;
}

static unsigned divide(kernel *k, operand *each, size_t count, size_t overflow_bytes) {
    unsigned choice = k ? kernel_next_choice(k) : 0;
    if (operands_divide(each, count, overflow_bytes, choice))
        return choice;
    return k && operands_divide(each, count, overflow_bytes, k->choice) ? k->choice : 0;
}

static void describe_sizes(const hold *h, const operand *each, size_t count, char text[OP_TEXT_BYTES]) {
    snprintf(text, OP_TEXT_BYTES, "%.*s on", KERNEL_NAME_BYTES, h->name ? h->name : "a kernel");
    size_t named = 0;
    for (size_t i = count; i-- > 0 && named <= SIZES_NAMED;) {
        if (((const hold_range *)each[i].range)->stray)
            continue;
        size_t length = strlen(text);
        snprintf(text + length, OP_TEXT_BYTES - length, "%s %s", named ? "," : "",
                 named < SIZES_NAMED ? format_size(each[i].bytes).text : "...");
        named++;
    }
}

static uint64_t note_launch(pager *p, const hold *h, const operand *each, size_t count) {
    char text[OP_TEXT_BYTES] = "";
    if (h->op && h->op->describe)
        h->op->describe(text, sizeof text, h->op->context);
    text[sizeof text - 1] = '\0';
    if (!text[0])
        describe_sizes(h, each, count, text);
    size_t bytes = 0;
    for (const operand *o = each; o < each + count; o++)
        bytes += o->bytes;
    return culprits_note_op(&p->oversized_ops, text, bytes);
}

/* The pages of an operand that are to be on the device. */
typedef struct kept_pages {
    claim claim;
    bool fetched;
} kept_pages;

/* A verdict describes the whole launch, and one operand may stream while the kernel rereads another. So it
 * counts only for an operand that cannot be kept whole. */
static bool is_worth_fetching(pager *p, const hold *h, const operand *o) {
    const kernel *k = kernel_of(p, h);
    return !o->fresh && (o->kept_bytes == o->bytes ||
                         range_is_worth_fetching(p, h, o->range, k, range_touch(p, h, o->range, k)));
}

static size_t claim_kept(pager *p, const hold *h, const operand *each, size_t count, kept_pages *kept) {
    size_t claimed = 0;
    for (const operand *o = each; o < each + count; o++) {
        page *first = page_at(p->sp, o->address), *end = page_at(p->sp, o->address + o->kept_bytes - 1);
        end += o->kept_bytes == o->bytes;
        if (!o->kept_bytes || end == first)
            continue;
        kept[claimed].fetched = is_worth_fetching(p, h, o);
        claim_begin(p->sp, &kept[claimed++].claim, first, end - 1);
    }
    return claimed;
}

static bool lacks_frame(const page *pg) {
    return pg->live && page_primary(pg) && (pg->busy || (page_is_evicted(pg) && !pg->holds));
}

/* The op that makes a job page is often oversized itself, so this also waits for a pager that is starting. */
static bool can_await(pager *p, patience *pt) {
    const space *sp = p->sp;
    bool starts = sp->mode == MODE_STARTING && !sp->stopped && !cards_capture_anywhere(sp);
    return (starts || pager_can_supply(p)) && !patience_spent(p, pt);
}

#define EACH_TO_FETCH(pg, kept, count)                                                                       \
    for (const kept_pages *run = (kept); run < (kept) + (count); run++)                                      \
        for (page *pg = run->claim.first; run->fetched && pg <= run->claim.last; pg++)

static void fetch_kept(pager *p, const kept_pages *kept, size_t count) {
    EACH_TO_FETCH(pg, kept, count)
    if (lacks_frame(pg))
        pager_request(p, pg, EBB_CUDA);
    patience pt = {.helps = true};
    bool waits = true;
    EACH_TO_FETCH(pg, kept, count) {
        patience_renew(&pt);
        while (waits && lacks_frame(pg) && !disk_read_failed(pg)) {
            pager_request(p, pg, EBB_CUDA);
            if (!pt.began)
                pager_nudge(p, URGENCY_WAITING);
            waits = (pg->busy ? !patience_spent(p, &pt) : can_await(p, &pt)) && !pager_wait(p, &pt);
        }
        pager_cancel_request(p, pg);
    }
}

static void arrange(pager *p, hold *h, operand *each, size_t count, size_t overflow_bytes) {
    timings_harvest(p);
    h->oversized.choice = divide(kernel_of(p, h), each, count, overflow_bytes);
    h->oversized.op = note_launch(p, h, each, count);
    kept_pages *kept = h->cannot_wait ? NULL : malloc(count * sizeof *kept);
    size_t claimed = kept ? claim_kept(p, h, each, count, kept) : 0;
    uint64_t starved_ns = p->totals.starved_ns;
    fetch_kept(p, kept, claimed);
    culprits_charge(&p->oversized_ops, h->oversized.op, p->totals.starved_ns - starved_ns);
    for (size_t i = 0; i < claimed; i++)
        claim_end(&kept[i].claim);
    free(kept);
}

void oversized_arrange(pager *p, hold *h, hold_range *ranges, size_t count) {
    if (!h->stream || h->once || !mode_listens(p->sp))
        return;
    kernel *k = kernel_of(p, h);
    operand *each = k && k->verdict == KERNEL_SPARSE ? NULL : malloc(count * sizeof *each);
    if (!each)
        return;
    mark_fresh(p, k, ranges, count);
    size_t listed = list_operands(ranges, count, each);
    size_t overflow_bytes = find_overflow_bytes(p->sp, each, listed);
    if (overflow_bytes) {
        arrange(p, h, each, listed, overflow_bytes);
        ranges_find_blocks(p, ranges, count, NULL);
    }
    free(each);
}

static bool only_fresh_is_on_host(const space *sp, const hold_range *ranges, size_t count) {
    for (const hold_range *range = ranges; range < ranges + count; range++) {
        bool counts = !range->passive && !range->fresh && is_ours(sp, range);
        const block *b = counts ? heap_block_around(sp, range->address) : NULL;
        if (b && !ranges_on_device(sp, hold_range_in(range, b)))
            return false;
    }
    return true;
}

bool oversized_begin_timing(pager *p, hold *h, const hold_range *ranges, size_t count, bool has_events) {
    if (!h->host_bytes)
        return false;
    h->oversized.writes_once = only_fresh_is_on_host(p->sp, ranges, count);
    if (!has_events || !timing_begin_oversized(p, h)) {
        culprits_charge(&p->oversized_ops, h->oversized.op, link_ns(p, h->host_bytes));
        return false;
    }
    count_unchanged(p, h->host_bytes);
    p->totals.in_place_bytes += h->host_bytes;
    return true;
}
