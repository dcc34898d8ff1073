#include "server/runtime/broadcast.h"

static void on_done(topo_message *message) {
    srv_broadcast *broadcast = TOPO_CONTAINER_OF(message, srv_broadcast, message);
    broadcast->done(broadcast);
}

static void on_loop(topo_message *message) {
    srv_broadcast *broadcast = TOPO_CONTAINER_OF(message, srv_broadcast, message);
    srv_runtime *runtime = broadcast->runtime;
    if (broadcast->visit)
        broadcast->visit(broadcast, &runtime->loops[broadcast->next]);
    if (++broadcast->next < runtime->loop_count)
        topo_mailbox_post(&runtime->loops[broadcast->next].mailbox, message, on_loop);
    else
        topo_mailbox_post(&runtime->mailbox, message, on_done);
}

void srv_broadcast_start(srv_broadcast *broadcast, srv_runtime *runtime, srv_visit_fn visit,
                         srv_broadcast_fn done) {
    *broadcast = (srv_broadcast){.runtime = runtime, .visit = visit, .done = done};
    topo_mailbox_post(&runtime->loops[0].mailbox, &broadcast->message, on_loop);
}
