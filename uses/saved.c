/* Uses that are judged when their work is captured, and begun whenever it is replayed. */
#include "uses/uses.h"

/* Searches for a range are linear, so this many bound them, and the size of a joined use. */
enum { MOST_RANGES_JOINED = 1024 };
/* Work that adds less than this part of a page is not worth a use of its own. */
enum { LIGHT_PART = 16 };

typedef struct saved_range {
    drv_address address;
    size_t bytes;
    bool passive, stray, reach;
    bool pooled;
} saved_range;

struct ebb_saved_use {
    size_t page_bytes;
    bool once;
    uint64_t kernel;      /* of the launch that asks for most outside pools */
    size_t kernel_bytes;  /* what that asks for */
    size_t bytes;         /* that all the launches hold outside pools */
    size_t largest_bytes; /* that one of them has added to those */
    saved_range *ranges;
    size_t count, capacity;
};

static size_t weight_of(const saved_range *range) {
    return range->pooled || range->reach ? 0 : range->bytes;
}

static saved_range *find_same(const ebb_saved_use *saved, const saved_range *range) {
    for (size_t i = excess(saved->count, MOST_RANGES_JOINED); i < saved->count; i++) {
        saved_range *each = &saved->ranges[i];
        if (each->address == range->address && each->bytes == range->bytes && each->reach == range->reach)
            return each;
    }
    return NULL;
}

static bool keep(ebb_saved_use *saved, saved_range range) {
    saved_range *same = find_same(saved, &range);
    if (same) {
        same->passive &= range.passive;
        same->stray &= range.stray;
        return true;
    }
    if (!array_make_room(&saved->ranges, saved->count, &saved->capacity, sizeof range))
        return false;
    saved->ranges[saved->count++] = range;
    saved->bytes += weight_of(&range);
    return true;
}

/* A pool keeps its freed bytes for good, and programs capture launches on them. So a word there stands for
 * all the pages that any one freed block may have had, where the pager would judge by how recent the free
 * was. */
static bool keep_freed_in_pool(ebb_saved_use *saved, const space *sp, const page *pg) {
    if (!pg->freed_at || !pg->heap || !pg->heap->pool)
        return true;
    const page *first = pg, *last = pg, *end = sp->pages + (sp->bytes >> sp->page_shift);
    while (first > sp->pages && first->joined_at && first[-1].heap == pg->heap)
        first--;
    while (last + 1 < end && last[1].joined_at && last[1].heap == pg->heap)
        last++;
    return keep(saved, (saved_range){.address = page_address(sp, first),
                                     .bytes = (size_t)(last + 1 - first) * sp->page_bytes,
                                     .passive = true,
                                     .reach = true});
}

/* The extent is taken now, because the block may be freed before the replay, and its addresses still used. */
static bool keep_named(ebb_saved_use *saved, const space *sp, const hold *h, const hold_range *range) {
    if (!range->bytes && !range->block) /* a word on freed memory stays one, which each replay judges anew */
        return keep_freed_in_pool(saved, sp, page_at(sp, range->address)) &&
               keep(saved,
                    (saved_range){.address = range->address, .passive = range->passive || h->in_closed_op});
    extent named = range->bytes ? (extent){range->address, range->address + range->bytes}
                                : hold_range_in(range, range->block);
    const heap *in = page_at(sp, named.from)->heap;
    return keep(saved, (saved_range){.address = named.from,
                                     .bytes = named.to - named.from,
                                     .passive = range->passive,
                                     .stray = range->stray,
                                     .reach = range->reach,
                                     .pooled = in && in->pool});
}

/* The pager claims more than is named: the margins of operands, and freed memory that a word points at. */
static bool keep_claimed(ebb_saved_use *saved, drv_address page_from) {
    for (const saved_range *each = saved->ranges; each < saved->ranges + saved->count; each++)
        if (each->bytes && each->address < page_from + saved->page_bytes &&
            (page_from < each->address || page_from - each->address < each->bytes))
            return true;
    return keep(saved, (saved_range){.address = page_from, .bytes = 1, .passive = true, .reach = true});
}

/* Runs in a visit and drops the lock. The claim is never acquired, and only shows what a launch would hold.
 */
static bool keep_all(ebb_saved_use *saved, device *dev, ebb_use *use) {
    space *sp = &dev->space;
    hold *h = &use->holds[sp->device];
    *h = (hold){.pages = h->pages, .capacity = h->capacity, .once = saved->once};
    use_describe_op(use, h);
    hold_claim(dev->pager, h, use->ranges, use->range_count);
    bool kept = !h->is_open;
    for (size_t i = 0; kept && i < use->range_count; i++)
        kept = keep_named(saved, sp, h, &use->ranges[i]);
    for (size_t i = 0; kept && i < h->count; i++)
        kept = keep_claimed(saved, page_address(sp, h->pages[i]));
    hold_release(dev->pager, h, true);
    return kept;
}

static ebb_saved_use *save_closed(device *dev, ebb_use *use, const ebb_use_desc *desc) {
    ebb_saved_use *saved = malloc(sizeof *saved);
    visit v;
    if (!saved || visit_begin(&v, dev)) {
        free(saved);
        return NULL;
    }
    *saved = (ebb_saved_use){
        .page_bytes = dev->space.page_bytes, .once = desc->flags & EBB_USE_ONCE, .kernel = desc->kernel};
    bool kept = pager_may_pack(dev->pager) && keep_all(saved, dev, use);
    visit_end(&v, EBB_OK);
    if (!kept) {
        saved_free(saved);
        return NULL;
    }
    saved->largest_bytes = saved->bytes;
    for (const saved_range *each = saved->ranges; each < saved->ranges + saved->count; each++)
        saved->kernel_bytes += each->passive ? 0 : weight_of(each);
    return saved;
}

ebb_saved_use *saved_create(device *dev, const ebb_use_desc *desc) {
    if (desc->flags & (EBB_USE_QUERY | EBB_USE_MAY_BLOCK))
        return NULL;
    /* A use around this one is over by the replay, so it vouches for nothing. */
    ebb_use *outer = this_thread.innermost_closed;
    this_thread.innermost_closed = NULL;
    ebb_use *use = use_gather(desc);
    this_thread.innermost_closed = outer;
    if (!use)
        return NULL;
    use_add_scope(use, desc);
    bool at_home = !(use->devices & ~(1U << dev->space.device));
    ebb_saved_use *saved = use->closed && at_home ? save_closed(dev, use, desc) : NULL;
    use_put_away(use);
    return saved;
}

void saved_free(ebb_saved_use *saved) {
    if (saved)
        free(saved->ranges);
    free(saved);
}

/* Only a few pages are unpacked at a time, so a use should have about one large block, and light work. */
static bool has_room_for(const ebb_saved_use *saved, size_t added_bytes) {
    size_t light_bytes = saved->page_bytes / LIGHT_PART, all_bytes = saved->bytes + added_bytes;
    if (all_bytes <= saved->page_bytes || saved->bytes < light_bytes)
        return true;
    return added_bytes < light_bytes && all_bytes <= saved->largest_bytes + saved->page_bytes;
}

bool saved_join(ebb_saved_use *saved, const ebb_saved_use *next) {
    if (saved->count + next->count > MOST_RANGES_JOINED)
        return false;
    size_t added_bytes = 0;
    for (const saved_range *each = next->ranges; each < next->ranges + next->count; each++)
        added_bytes += find_same(saved, each) ? 0 : weight_of(each);
    if (!has_room_for(saved, added_bytes))
        return false;
    for (const saved_range *each = next->ranges; each < next->ranges + next->count; each++)
        if (!keep(saved, *each))
            return false;
    saved->largest_bytes = max_of(saved->largest_bytes, added_bytes);
    saved->once &= next->once;
    if (next->kernel_bytes > saved->kernel_bytes) {
        saved->kernel = next->kernel;
        saved->kernel_bytes = next->kernel_bytes;
    }
    return true;
}

static void collect_saved(ebb_use *use, void *context) {
    const ebb_saved_use *saved = context;
    use->self_contained = true;
    for (const saved_range *each = saved->ranges; each < saved->ranges + saved->count; each++)
        use_add_range(use, (hold_range){.address = each->address,
                                        .bytes = each->bytes,
                                        .passive = each->passive,
                                        .stray = each->stray,
                                        .reach = each->reach});
}

void saved_describe(const ebb_saved_use *saved, ebb_use_desc *desc) {
    desc->kernel = saved->kernel;
    desc->flags = saved->once ? EBB_USE_ONCE : EBB_USE_COMPLETE;
    desc->collect = collect_saved;
    desc->context = (void *)saved;
}
