/* Letters between the coordinator and the worker loops: errands (service.h) and tours (loop.h). */
#include "server/calls/service.h"

static void on_errand_there(topo_letter *letter) {
    srv_errand *errand = TOPO_CONTAINER_OF(letter, srv_errand, letter);
    errand->there(errand, errand->loop->core);
}

static void on_errand_back(topo_letter *letter) {
    srv_errand *errand = TOPO_CONTAINER_OF(letter, srv_errand, letter);
    errand->back(errand, srv_call_find(errand->loop, errand->call));
}

void srv_errand_start(srv_errand *errand, srv_call *call, srv_errand_fn there,
                      srv_errand_back_fn back) {
    *errand = (srv_errand){
        .loop = call->loop, .call = rpc_call_get_id(call->rpc), .there = there, .back = back};
    topo_mailbox_post(&call->loop->core->mailbox, &errand->letter, on_errand_there);
}

void srv_errand_return(srv_errand *errand) {
    topo_mailbox_post(&errand->loop->mailbox, &errand->letter, on_errand_back);
}

static void on_tour_back(topo_letter *letter) {
    srv_tour *tour = TOPO_CONTAINER_OF(letter, srv_tour, letter);
    tour->back(tour);
}

static void on_tour_stop(topo_letter *letter) {
    srv_tour *tour = TOPO_CONTAINER_OF(letter, srv_tour, letter);
    srv_core *core = tour->core;
    if (tour->visit)
        tour->visit(tour, &core->loops[tour->next]);
    if (++tour->next < core->loop_count)
        topo_mailbox_post(&core->loops[tour->next].mailbox, letter, on_tour_stop);
    else
        topo_mailbox_post(&core->mailbox, letter, on_tour_back);
}

void srv_tour_start(srv_tour *tour, srv_core *core, srv_visit_fn visit, srv_tour_fn back) {
    *tour = (srv_tour){.core = core, .visit = visit, .back = back};
    topo_mailbox_post(&core->loops[0].mailbox, &tour->letter, on_tour_stop);
}
