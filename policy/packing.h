/* When pages are packed, and where. Pure.
 *
 * A packed page frees only part of a frame, so several pages take turns for each that would have crossed the
 * link, and each turn is a remap. That pays for pages that come back unchanged, and only while few copies go
 * out, since those slow each remap tenfold. So such pages earn credit if they keep the link busy, copies
 * spend it, and packing is on from when it has reached a level until it is gone.
 *
 * The turns also slow each launch, so the link must be taking longer than that. And since this is only an
 * estimate, packing stops once the launches have fallen too far behind the pace that they had without it.
 *
 * Beside the disk, none of that counts, and it starts at once: each page that it keeps in memory spares a far
 * slower read.
 *
 * The device's frames are then the store, and a reserve for raw pages. Those are the hot pages, which are
 * used all the time, and a ring through which the others pass. The reserve covers the recent peaks, except
 * beside the disk: a frame that waits for a peak costs a read there, far more than a store that has to
 * shrink. */
#ifndef EBB_POLICY_PACKING_H
#define EBB_POLICY_PACKING_H

#include "policy/memory.h"
#include "policy/plan.h"

/* The largest packed size that pays, as a share of a page that takes so long over the link. */
double packing_most_share(const policy *pol, uint64_t page_link_ns);

/* Pages were read over the link or evicted unchanged. The stretch is the one since the last such. */
void packing_note_unchanged(policy *pol, stretch last, uint64_t page_link_ns);
/* A page was copied or packed to be evicted. */
void packing_note_copied(policy *pol);
void packing_note_packed(policy *pol, outlook *o, bool small_enough);
void packing_note_launch(policy *pol, size_t pages);
/* Whether it is off, and has the credit to start in a job with so many pages beyond the device. */
bool packing_is_earned(const policy *pol, size_t excess_pages);
void packing_start(policy *pol, size_t used_pages);
/* Whether it is on, or should now have the chance to earn its credit, even if that slows the job a little. */
bool packing_auditions(policy *pol);
/* The records after which a page that was not used is idle, or a job that has fit stays so. */
uint64_t packing_window(const policy *pol);
bool packing_finds_idle(const policy *pol, const outlook *o);
/* Before each survey. It stops for a job that has fit for some periods. */
void packing_note_excess(policy *pol, size_t excess_pages);
/* Also takes all its credit. */
void packing_stop(policy *pol);

/* After a survey that has seen all device pages. `pending` counts the frames that are held or waited for. */
void packing_note_survey(policy *pol, const situation *s, size_t pending);

typedef struct packed_census {
    size_t frame_limit;
    size_t bare_pages;                 /* on the device, with no other copy */
    size_t on_disk;                    /* pages with no other copy beyond the device */
    size_t on_host;                    /* packed copies */
    double device_frames, host_frames; /* that those fill */
} packed_census;

/* How many frames the device's store may have. */
size_t packing_most_frames(const policy *pol, size_t frame_limit);
/* Before each survey. */
void packing_note_census(policy *pol, const packed_census *c);
/* While it is on: how many more pages the device's store and so many host frames can take. */
size_t packing_room(const policy *pol, const packed_census *c, size_t host_frames);
bool packing_suits(const policy *pol, const outlook *o);
/* Whether the page with this number belongs in the device's store, given where its packed copy is, if
 * anywhere. */
bool packing_prefers_device(const policy *pol, const packed_census *c, size_t number, bool is_there,
                            bool is_on_host);
/* Whether a fetched page keeps its copy in the device's store. */
bool packing_keeps_copy(const policy *pol, const packed_census *c);

/* From 0 to 255, and even over any run of pages. */
static inline unsigned page_scatter(size_t number) {
    return (unsigned)(number * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

#endif
