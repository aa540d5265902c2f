/* Which pages are worth a shadow, judged by what became of earlier ones. The caller holds the lock. */
#ifndef EBB_PAGER_SHADOWS_H
#define EBB_PAGER_SHADOWS_H

#include "pager/pager.h"

/* Whether the page will probably be found unchanged when it is evicted. */
bool page_likely_clean(const pager *p, const page *pg);

/* Whether a streaming kernel should find this host page where it is. For a hidden page that is also written,
 * two copies that overlap other work are cheaper than mapping it. */
bool page_suits_in_place(const pager *p, const page *pg);

/* For a page about to be fetched. A shadow saves a copy if the page stays unchanged, and costs pinned memory
 * and two sums if not. */
bool shadow_is_worthwhile(pager *p, page *pg);
/* Tells whether an evicted page still equalled its shadow. */
void shadow_note_verdict(pager *p, page *pg, bool clean);
/* Makes a spare host frame of a shadow. False if there is none. */
bool pager_steal_shadow(pager *p, bool also_proven);

#endif
