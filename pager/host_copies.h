/* The raw copies of moves between the device and the host, and the pacing of the outbound ones. */
#ifndef EBB_PAGER_HOST_COPIES_H
#define EBB_PAGER_HOST_COPIES_H

#include "pager/internal.h"

/* The host tier's `begin_copy` and `end_copy`. The first drops the lock. */
drv_status host_copy_begin(pager *p, move *m);
bool host_copy_end(pager *p, const move *m);
/* Whether the copy of a move is to be paced, and must wait for its turn or for a worker. */
bool host_copy_defers(const pager *p, const move *m);

#endif
