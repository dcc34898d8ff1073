/* A message that goes from the coordinator to each loop, one after another, and comes back.
 * Broadcasts never overtake one another, so when one is back every loop has seen all earlier ones.
 */
#pragma once

#include "server/runtime/runtime.h"

typedef struct srv_broadcast srv_broadcast;
typedef void (*srv_visit_fn)(srv_broadcast *broadcast, srv_loop *loop);
typedef void (*srv_broadcast_fn)(srv_broadcast *broadcast);

struct srv_broadcast {
    topo_message message;
    srv_runtime *runtime;
    size_t next;
    srv_visit_fn visit;
    srv_broadcast_fn done;
};

/* `visit` runs on each loop, and may be NULL. `done` runs on the coordinator. */
void srv_broadcast_start(srv_broadcast *broadcast, srv_runtime *runtime, srv_visit_fn visit,
                         srv_broadcast_fn done);
