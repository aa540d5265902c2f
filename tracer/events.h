/* Turns what the library and the user tell the tracer into samples and events of the recording. */
#ifndef EBB_TRACER_EVENTS_H
#define EBB_TRACER_EVENTS_H

#include "api/listener.h"

/* All but `stopping`. */
listener events_listener(void);
/* Records the blocks that are live already. */
ebb_status events_announce_blocks(int device);

#endif
