/* Work that a call hands to the coordinator, and gets back. It outlives the call if it must, so
 * embed it in something from malloc, never in the call's arena. */
#pragma once

#include "server/calls/service.h"

typedef struct srv_handoff srv_handoff;

/* On the coordinator. It leads, now or later, to one srv_handoff_return. */
typedef void (*srv_handoff_fn)(srv_handoff *handoff);

/* On the loop. `call` is NULL if it has ended. */
typedef void (*srv_handoff_back_fn)(srv_handoff *handoff, srv_call *call);

struct srv_handoff {
    topo_message message;
    srv_loop *loop;
    rpc_call_id call;
    srv_handoff_fn there;
    srv_handoff_back_fn back;
};

void srv_handoff_start(srv_handoff *handoff, srv_call *call, srv_handoff_fn there,
                       srv_handoff_back_fn back);
void srv_handoff_return(srv_handoff *handoff);
