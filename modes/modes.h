/* What makes a device change its mode (alloc/mode.h), and what the whole process does about that. */
#ifndef EBB_MODES_MODES_H
#define EBB_MODES_MODES_H

#include "device/visit.h"

/* ---- modes.c. All but the first and the last run in a visit and drop the lock. ---- */

bool mode_allows_moves(const device *dev);
/* Starts the pager if moves are allowed. False if they are not, or if it cannot start. */
bool mode_start_paging(device *dev);
/* The same, and waits until pages can move, or says why they cannot. */
ebb_status mode_require_paging(device *dev);
/* For a pager that is calm: settles it, unless something still needs it. A later use then tries again. */
void mode_settle(device *dev);
/* Starts a settled pager again, and waits for it if this thread can. True if it did, and dropped the lock. */
bool mode_unsettle(device *dev);
void mode_unsettle_all(void);

/* ---- reporting.c: whether uses and ops are reported, or uses only count themselves. No lock is held. ----
 */

/* They are reported while more of the first have been called than of the second. */
void reporting_begin(void);
void reporting_end(void);
/* For the pager of one device: uses go on being reported. Does nothing if anything else needs the reports. */
void reporting_pause_ops(bool paused);
static inline void reporting_resume_ops(void) {
    if (UNLIKELY(lib.ops_paused))
        reporting_pause_ops(false);
}
void reporting_set_hook(void (*start)(void *context), void *context);
void reporting_set_pause(void (*pause)(int paused, void *context), void *context);
/* Installs `table`, which must stay valid for good; NULL removes it. While there is one, uses and ops are
 * reported even though the job fits. Blocks that are live already are not announced: blocks_walk lists them.
 */
void reporting_listen(const listener *table);
/* Forgets the hooks and the count. No other thread may be in the library. */
void reporting_reset(void);

/* ---- switches.c: allowing, steering and forbidding moves. No lock is held. ---- */

void mode_enable_moves(void);
/* A job whose pages cannot leave the disk refuses, and goes on. The second then warns. */
ebb_status mode_try_stop_moves(const char *reason);
void mode_stop_moves(const char *reason);
/* Outside a visit. No page is packed until each ban has been lifted. */
void mode_ban_packing(void);
void mode_lift_packing_ban(void);
/* Before a block is allocated on the device, and outside a visit. */
void mode_note_device_used(const device *dev);
/* The same for each card of a mask. */
void mode_note_cards_used(unsigned cards);
ebb_status mode_set_placement(ebb_placement placement);

/* ---- peers.c: access by other devices. No device's lock is held. ---- */

ebb_status peer_enable(device *dev, int peer);
/* For access that the program has had from the driver, maybe before the library started. */
ebb_status peer_note(int index, int peer);
/* For a device that is starting: the caller holds library_lock. */
ebb_status peers_admit_noted(device *dev);

#endif
