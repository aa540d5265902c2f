#include "modes/modes.h"

#include "alloc/frames.h"
#include "device/thread.h"

/* Guarded by library_lock. The driver's grants outlast a shutdown, so this is no part of the library. */
static uint32_t noted[EBB_MAX_DEVICES];

static bool has_access(const device *dev, int peer) {
    return dev->space.access_mask >> peer & lib.cards.reach[peer] >> dev->space.device & 1;
}

/* Pages go on moving meanwhile: whoever maps one gives it the access that the space has by then. */
static ebb_status grant(device *dev, int peer) {
    space *sp = &dev->space;
    uint32_t bit = 1U << peer;
    /* A thread notes a stream only when its handle changes, and this one's is the same on each card. */
    if (!stream_find(sp, stream_key_of_primary(peer), true))
        return fail_malloc();
    if (has_access(dev, peer))
        return EBB_OK;
    sp->access_mask |= bit;
    ebb_status status = pager_await_fills(dev->pager); /* their pages are mapped, and busy for long */
    if (status || (status = frames_widen_access(sp))) {
        sp->access_mask &= has_access(dev, peer) ? UINT32_MAX : ~bit;
        return status;
    }
    if (!(sp->access_mask & bit)) /* another thread's try has failed meanwhile */
        return fail(EBB_ERROR_DRIVER, "device %d could not get access to device %d", peer, sp->device);
    lib.cards.reach[peer] |= 1U << sp->device;
    lib.cards.peers |= bit;
    lib.streams_released++; /* so that the peer's other streams are noted anew */
    return EBB_OK;
}

ebb_status peer_enable(device *dev, int peer) {
    if (peer == dev->space.device)
        return EBB_OK;
    mode_note_cards_used(1U << dev->space.device | 1U << peer);
    visit v;
    ebb_status status = visit_begin(&v, dev);
    return status ? status : visit_end(&v, grant(dev, peer));
}

ebb_status peer_note(int index, int peer) {
    lock_take(&library_lock, LOCK_START);
    noted[index] |= 1U << peer;
    device *dev = started_device(index);
    lock_drop(&library_lock, LOCK_START);
    return dev && peer < lib.device_count ? peer_enable(dev, peer) : EBB_OK;
}

ebb_status peers_admit_noted(device *dev) {
    ASSERT_HELD(LOCK_START);
    ebb_status status = EBB_OK;
    for (uint32_t rest = noted[dev->space.device] & lib.cards.all; rest && !status; rest &= rest - 1)
        status = peer_enable(dev, __builtin_ctz(rest));
    return status;
}
