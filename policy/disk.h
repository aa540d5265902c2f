/* Which pages belong on the disk. Pure.
 *
 * A page that is written there keeps its copy while it stays unchanged, so the same pages come from the disk
 * in each period and nothing more is written. A *demotion* sends a page there when the host is nearly full. A
 * *promotion* keeps an evicted page in memory that has room. The copy stays even then, so a promotion that
 * is undone costs no write, and need not wait to see whether the room lasts.
 *
 * In a *round*, as many pages are read as are on the disk. That is about a period, and needs no forecast. */
#ifndef EBB_POLICY_DISK_H
#define EBB_POLICY_DISK_H

#include "policy/policy.h"

/* The highest is demoted first. A `transient` page has a block that comes and goes with each period. */
uint64_t disk_rank(const policy *pol, const page_view *view, bool transient);
/* A page was found to differ from its copy on the disk. True if that is a sign that the job wears the disk.
 */
bool disk_note_change(const policy *pol, outlook *o);

/* Whether the page with this number is promoted, if memory has room for so many more pages. */
bool disk_promotes(const policy *pol, size_t number, size_t room, size_t job_pages);

void disk_note_read(policy *pol);
/* A page leaves the device. It `was_read` if its only other copy is on the disk. */
void disk_note_eviction(policy *pol, const outlook *o, bool was_read);
/* Whether pages are read before they are asked for. A wrong forecast would take up the disk's time, which the
 * job lacks most, so reads that were in vain are rationed. */
bool disk_reads_ahead(const policy *pol);
/* Before each survey. */
void disk_note_census(policy *pol, size_t on_disk, size_t room);
/* Whether the page should make way for those that are read. Until the period is known, only rounds can tell.
 */
bool disk_finds_idle(const policy *pol, const outlook *o);
/* Whether the job has fit the memory for so long that its clean copies on the disk should go. */
bool disk_is_over(const policy *pol);

#endif
