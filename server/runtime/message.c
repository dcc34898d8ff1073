/* Messages between the coordinator and the worker loops: handoffs (service.h) and broadcasts
 * (loop.h). */
#include "server/calls/service.h"

static void on_handoff_there(topo_message *message) {
    srv_handoff *handoff = TOPO_CONTAINER_OF(message, srv_handoff, message);
    handoff->there(handoff, handoff->loop->core);
}

static void on_handoff_back(topo_message *message) {
    srv_handoff *handoff = TOPO_CONTAINER_OF(message, srv_handoff, message);
    handoff->back(handoff, srv_call_find(handoff->loop, handoff->call));
}

void srv_handoff_start(srv_handoff *handoff, srv_call *call, srv_handoff_fn there,
                       srv_handoff_back_fn back) {
    *handoff = (srv_handoff){
        .loop = call->loop, .call = rpc_call_get_id(call->rpc), .there = there, .back = back};
    topo_mailbox_post(&call->loop->core->mailbox, &handoff->message, on_handoff_there);
}

void srv_handoff_return(srv_handoff *handoff) {
    topo_mailbox_post(&handoff->loop->mailbox, &handoff->message, on_handoff_back);
}

static void on_broadcast_back(topo_message *message) {
    srv_broadcast *broadcast = TOPO_CONTAINER_OF(message, srv_broadcast, message);
    broadcast->back(broadcast);
}

static void on_broadcast_arrived(topo_message *message) {
    srv_broadcast *broadcast = TOPO_CONTAINER_OF(message, srv_broadcast, message);
    srv_core *core = broadcast->core;
    if (broadcast->visit)
        broadcast->visit(broadcast, &core->loops[broadcast->next]);
    if (++broadcast->next < core->loop_count)
        topo_mailbox_post(&core->loops[broadcast->next].mailbox, message, on_broadcast_arrived);
    else
        topo_mailbox_post(&core->mailbox, message, on_broadcast_back);
}

void srv_broadcast_start(srv_broadcast *broadcast, srv_core *core, srv_visit_fn visit,
                         srv_broadcast_fn back) {
    *broadcast = (srv_broadcast){.core = core, .visit = visit, .back = back};
    topo_mailbox_post(&core->loops[0].mailbox, &broadcast->message, on_broadcast_arrived);
}
