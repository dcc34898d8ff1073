#include "server/membership/core/orders.h"

#include "server/membership/core/history.h"
#include "server/membership/core/launches.h"
#include "server/membership/core/reports.h"
#include "server/membership/core/requests.h"
#include "server/membership/core/worlds.h"

#define MAX_NEIGHBOURS 4
/* The first so many hosts of a world are given up to so many bystanders of each kind. */
#define MAX_BYSTANDERS 2

static void give(srv_order *order, Topod__V1__Step step, uint64_t attempt) {
    order->step = step;
    order->attempt = attempt;
}

static void give_ticket(srv_order *order, const srv_world *world, uint32_t position,
                        topo_arena *arena) {
    srv_run run = srv_ticket_run(world->record->run);
    srv_ticket ticket = TOPOD__V1__TICKET__INIT;
    ticket.run = topo_arena_copy(arena, &run, sizeof run);
    ticket.layout = world->record->layout;
    ticket.assignment = world->record->assignment;
    ticket.host_count = world->slot_count;
    ticket.position = position;
    order->ticket = topo_arena_copy(arena, &ticket, sizeof ticket);
}

/* ---- Peers ---- */

static void add_peer(srv_order *order, const srv_claim *own, const srv_claim *claim, bool bystander,
                     topo_arena *arena) {
    if (!claim || claim == own || !claim->record->host->peer_port || claim->record->left)
        return;
    const Topod__V1__Host *host = claim->record->host;
    for (size_t i = 0; i < order->n_peers; i++) {
        if (order->peers[i]->host == host->name)
            return;
    }
    Topod__V1__Peer *peer = TOPO_ARENA_NEW(arena, Topod__V1__Peer, 1);
    if (!peer)
        return;
    topod__v1__peer__init(peer);
    peer->host = host->name;
    peer->address = srv_host_address(host);
    peer->port = host->peer_port;
    peer->key = host->peer_key;
    peer->bystander = bystander;
    order->peers[order->n_peers++] = peer;
}

/* Each host's neighbours have it as one of theirs, and news reaches all in about the square root of
 * their number of hops. Hosts outside the world tell one that is wholly cut off from the daemon. */
static void give_peers(srv_order *order, const srv_members *members, const srv_world *world,
                       uint32_t position, topo_arena *arena) {
    const srv_claim *own = world->slots[position].claim;
    if (!own->record->host->peer_port ||
        !(order->peers =
              TOPO_ARENA_NEW(arena, Topod__V1__Peer *, MAX_NEIGHBOURS + 2 * MAX_BYSTANDERS)))
        return;
    uint32_t count = world->slot_count, far = 1u << (32 - __builtin_clz(count)) / 2;
    const uint32_t offsets[MAX_NEIGHBOURS] = {1, count - 1, far, count - far % count};
    for (size_t i = 0; i < MAX_NEIGHBOURS; i++) {
        const srv_slot *slot = &world->slots[(position + offsets[i]) % count];
        if (!slot->done)
            add_peer(order, own, slot->claim, false, arena);
    }
    uint32_t hosts = members->job->devices.node_count;
    for (uint32_t i = 0; position < MAX_BYSTANDERS && i < MAX_BYSTANDERS; i++) {
        if (i < members->found.spare_count)
            add_peer(order, own, members->found.spares[i], true, arena);
        if (world->number && own->host < hosts)
            add_peer(order, own, members->hosts[(own->host + count + i * hosts / 2) % hosts].claim,
                     true, arena);
    }
}

/* ---- Steps ---- */

bool srv_world_is_in_flux(const srv_members *members, srv_world *world) {
    bool running = world->record->run->state == SRV_RUN(RUNNING);
    return world->ticket || world->returned ||
           (running && !world->detached && !srv_world_matches_run(members, world));
}

/* Sends away a host whose run the record is not about. Returns false if it is no such host. */
static bool conclude(const srv_members *members, const srv_world *world, const srv_report *report,
                     topo_arena *arena, srv_order *order) {
    const srv_run *known = world->record->run;
    srv_run run = report->ticket ? *report->ticket->run : *known;
    bool ended = report->state == SRV_WORKERS(SUCCEEDED) || report->state == SRV_WORKERS(FAILED);
    bool succeeded = report->state == SRV_WORKERS(SUCCEEDED);
    if (srv_report_is_obsolete(members, known, report)) {
        const srv_attempt *last = srv_history_find(world->record, run.id);
        succeeded = last && last->outcome == SRV_OUTCOME(SUCCEEDED);
        run.cause = topo_arena_printf(arena, "its run ended while this host was away%s%s",
                                      last ? ": " : "", last ? last->cause : "");
    } else if (ended && !report->ticket && report->attempt > known->attempt) {
        run.cause = topo_arena_printf(
            arena, "%s; the store has lost this run, so it cannot restart", report->cause);
        run.exit_code = report->exit_code;
    } else {
        return false;
    }
    run.state = succeeded ? SRV_RUN(SUCCEEDED) : SRV_RUN(FAILED);
    order->run = topo_arena_copy(arena, &run, sizeof run);
    give(order, succeeded ? SRV_STEP(FINISH) : SRV_STEP(FAIL), report->attempt);
    return true;
}

static void give_outcome(srv_order *order, bool took_part) {
    const srv_run *run = order->run;
    if (!took_part)
        give(order, SRV_STEP(WAIT), run->attempt + 1);
    else
        give(order, run->state == SRV_RUN(SUCCEEDED) ? SRV_STEP(FINISH) : SRV_STEP(FAIL),
             run->attempt);
}

static void start_order(const srv_members *members, const srv_run *run, srv_order *order) {
    topod__v1__replica_order__init(order);
    order->revision = members->view.revision;
    order->run = (srv_run *)run;
}

/* No host starts late in an attempt that was taken up again. The store had forgotten it, and so
 * may have asked a newcomer to be ready for the same number. */
static bool may_run(const srv_run_record *record, const srv_report *report) {
    return srv_report_is_running(record->run, report) &&
           !(record->adopted_under && report->state == SRV_WORKERS(READY));
}

bool srv_order_in(srv_members *members, srv_world *world, const srv_claim *claim, topo_arena *arena,
                  srv_order *order) {
    const srv_run *run = world->record->run;
    const srv_report *report = srv_report_about(claim->record, world->number);
    uint32_t position = srv_claim_position(world, claim);
    start_order(members, run, order);
    order->rank_count = world->rank_count;
    order->node_count = world->slot_count;
    order->node_rank = position < world->slot_count ? position : 0;
    if (srv_world_is_in_flux(members, world))
        return false;
    if (conclude(members, world, report, arena, order))
        return true;
    if (!srv_run_in_progress(run)) {
        give_outcome(order, srv_report_is_of_run(run, report));
    } else if (run->state == SRV_RUN(RESTARTING)) {
        give(order, SRV_STEP(WAIT), run->attempt + (world->unattended_ms != SRV_NEVER));
    } else if (position >= world->slot_count || !may_run(world->record, report)) {
        give(order, SRV_STEP(WAIT), run->attempt + 1);
    } else {
        order->recorded = world->slots[position].done;
        order->revision = run->revision;
        bool free_to_go = order->recorded && run->restart_count >= run->max_restarts;
        give(order, free_to_go ? SRV_STEP(FINISH) : SRV_STEP(RUN), run->attempt);
        give_ticket(order, world, position + 1, arena);
        give_peers(order, members, world, position, arena);
    }
    return true;
}

bool srv_order_spare(srv_members *members, const srv_claim *claim, topo_arena *arena,
                     srv_order *order) {
    const srv_run *run = &members->found.run;
    const srv_report *report = claim->record->report;
    srv_world *whole = members->worlds[0];
    start_order(members, run, order);
    /* The hosts of a run that was given up may have been cut off together with this one. */
    bool in_doubt = run->outcome == SRV_OUTCOME(ABANDONED) && claim->record->rejoined &&
                    !srv_has_come(members, claim->seen_ms + SRV_RETURN_MS);
    if (in_doubt || members->found.returned || srv_world_is_in_flux(members, whole))
        return false;
    if (conclude(members, whole, report, arena, order))
        return true;
    /* A spare stands by for the running attempt, and so learns how the run ends. */
    bool standing_by = members->found.attended || claim->standing_by;
    if (!srv_run_in_progress(run))
        give_outcome(order, srv_report_is_of_job(members, report));
    else
        give(order, SRV_STEP(WAIT), run->attempt + !standing_by);
    if (standing_by && whole->record->run->state == SRV_RUN(RUNNING))
        give_ticket(order, whole, 0, arena);
    return true;
}
