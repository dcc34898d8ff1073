#include "server/calls/handoff.h"

static void on_coordinator(topo_message *message) {
    srv_handoff *handoff = TOPO_CONTAINER_OF(message, srv_handoff, message);
    handoff->there(handoff);
}

static void on_back(topo_message *message) {
    srv_handoff *handoff = TOPO_CONTAINER_OF(message, srv_handoff, message);
    handoff->back(handoff, srv_call_find(handoff->loop, handoff->call));
}

void srv_handoff_start(srv_handoff *handoff, srv_call *call, srv_handoff_fn there,
                       srv_handoff_back_fn back) {
    *handoff = (srv_handoff){
        .loop = call->loop, .call = rpc_call_get_id(call->rpc), .there = there, .back = back};
    topo_mailbox_post(&call->loop->runtime->mailbox, &handoff->message, on_coordinator);
}

void srv_handoff_return(srv_handoff *handoff) {
    topo_mailbox_post(&handoff->loop->mailbox, &handoff->message, on_back);
}
