/* Pins, which keep a block's pages mapped where they are. The caller holds the lock. */
#ifndef EBB_API_PINS_H
#define EBB_API_PINS_H

#include "api/library.h"

/* Pins the block, on the device if it can be had. Runs in a visit and drops the lock. Fails if the block is
 * freed meanwhile. */
ebb_status pin_block(device *dev, block *b);
void unpin_block(device *dev, block *b);

#endif
