/* The start of a job, as the daemon sees it: hosts of 8 workers under `topoctl exec`.
 *
 *   hosts ADDRESS COUNT CA AUTHORIZATION
 *
 * Each host makes a full TLS handshake, joins the job named "job", sends heartbeats and reports
 * that it is ready. Told to run, it asks for its workers' ranks together and reports that they run,
 * as exec does. Then it asks, one at a time, what exec passes on of its workers'
 * topod.torch.process_groups for tp and pp; tests/e2e/test_exec_proxy.py counts the real ones.
 * Every reply is checked. When all have been answered it prints their number, and stays connected
 * until it is killed.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rpc/client.h"
#include "rpc/copy.h"
#include "tests/bench/support.h"
#include "topod/v1/membership_service.pb-c.h"
#include "topod/v1/topology_service.pb-c.h"

#define TP 8 /* and so a host's devices */
#define PP 16

/* One process stands in for all the machines, so only so many shake hands at a time. */
#define ARRIVING 256

/* A host's questions, in this order. Those before the first here are for its ranks. */
enum {
    FIRST_RANK = TP,
    TP_GROUPS,
    PP_GROUPS,
    QUESTIONS
};

typedef struct {
    rpc_client *client;
    rpc_request *join;
    uv_timer_t heartbeat, starting;
    Topod__V1__Ticket *ticket;
    uint32_t index, replies, answers;
    uint64_t ready_for, revision; /* the latter is 0 until it is told to run */
} host;

static struct {
    rpc_client_options server;
    rpc_header token;
    host *hosts;
    uint32_t count, arrived;
    size_t answers;
} cluster;

static void check(bool holds, const char *what) {
    if (!holds)
        die("wrong", what);
}

static rpc_request *start(host *self, rpc_request_options options) {
    options.headers = &cluster.token;
    options.header_count = 1;
    options.user = self;
    rpc_request *request = rpc_request_start(self->client, &options, NULL);
    if (!request)
        die("a call", "out of memory");
    return request;
}

/* ---- Queries ---- */

/* A host's ranks are answered in the order in which they were asked for. */
static uint32_t rank_of(const host *self, uint32_t question) {
    return question == FIRST_RANK ? 0 : self->index * TP + question;
}

static void on_rank(void *user, ProtobufCMessage *message) {
    host *self = user;
    const Topod__V1__GetRankResponse *reply = (void *)message;
    uint32_t rank = rank_of(self, self->replies++);
    char device[32];
    snprintf(device, sizeof device, "gpu%u/%u", rank / TP, rank % TP);
    check(reply->rank == rank && reply->rank_count == cluster.count * TP &&
              strcmp(reply->device, device) == 0,
          "a rank");
}

/* The rank at `place` in the row of all the groups. */
static int64_t rank_at(const Topod__V1__IotaReplicaGroupListProto *iota, int64_t place) {
    int64_t rank = 0;
    for (size_t i = iota->n_iota_transpose_perm; i-- > 0;) {
        size_t dim = (size_t)iota->iota_transpose_perm[i];
        int64_t offset = place % iota->iota_reshape_dims[dim];
        place /= iota->iota_reshape_dims[dim];
        while (++dim < iota->n_iota_reshape_dims)
            offset *= iota->iota_reshape_dims[dim];
        rank += offset;
    }
    return rank;
}

static void on_groups(void *user, ProtobufCMessage *message) {
    host *self = user;
    const Topod__V1__IotaReplicaGroupListProto *iota =
        ((Topod__V1__GetGroupsResponse *)message)->device_list->iota_replica_group_list;
    bool tp = self->replies++ == TP_GROUPS;
    int64_t size = tp ? TP : PP, step = tp ? 1 : TP;
    check(iota->num_devices_per_group == size &&
              iota->num_replica_groups * size == (int64_t)cluster.count * TP,
          "the sizes of groups");
    for (uint32_t worker = 0; worker < TP; worker++) {
        int64_t rank = rank_of(self, worker), first = rank - rank / step % size * step;
        int64_t id = rank / (step * size) * step + rank % step;
        for (int64_t i = 0; i < size; i++)
            check(rank_at(iota, id * size + i) == first + i * step, "a group");
    }
}

static void ask(host *self, uint32_t question);
static void report(const host *self, Topod__V1__WorkerState state);

/* In a later turn of the loop than the report, so that the two do not share a write. */
static void on_workers_started(uv_timer_t *timer) {
    ask(TOPO_CONTAINER_OF(timer, host, starting), FIRST_RANK);
}

static void on_answered(void *user, const rpc_status *status) {
    host *self = user;
    if (status->code != TOPO_OK)
        die(topo_code_name(status->code), status->message);
    if (++self->answers == FIRST_RANK) {
        report(self, TOPOD__V1__WORKER_STATE__WORKER_STATE_RUNNING);
        uv_timer_start(&self->starting, on_workers_started, 1, 0);
    } else if (self->answers > FIRST_RANK && self->answers < QUESTIONS) {
        ask(self, self->answers);
    }
    if (++cluster.answers == (size_t)cluster.count * QUESTIONS) {
        printf("%zu\n", cluster.answers);
        fflush(stdout);
    }
}

static void ask(host *self, uint32_t question) {
    Topod__V1__Worker worker = TOPOD__V1__WORKER__INIT;
    worker.id_case = TOPOD__V1__WORKER__ID_RANK;
    worker.rank = rank_of(self, question);
    Topod__V1__GetRankRequest rank = TOPOD__V1__GET_RANK_REQUEST__INIT;
    Topod__V1__GetGroupsRequest groups = TOPOD__V1__GET_GROUPS_REQUEST__INIT;
    rank.job = groups.job = "job";
    rank.revision = groups.revision = self->revision;
    rank.worker = &worker;
    groups.axes = (char *[]){question == TP_GROUPS ? "tp" : "pp"};
    groups.n_axes = 1;
    if (question <= FIRST_RANK)
        start(self, (rpc_request_options){.path = "/topod.v1.TopologyService/GetRank",
                                          .request = &rank.base,
                                          .reply = &topod__v1__get_rank_response__descriptor,
                                          .message = on_rank,
                                          .done = on_answered});
    else
        start(self, (rpc_request_options){.path = "/topod.v1.TopologyService/GetGroups",
                                          .request = &groups.base,
                                          .reply = &topod__v1__get_groups_response__descriptor,
                                          .message = on_groups,
                                          .done = on_answered});
}

/* ---- Join ---- */

static void report(const host *self, Topod__V1__WorkerState state) {
    Topod__V1__WorkerReport report = TOPOD__V1__WORKER_REPORT__INIT;
    report.attempt = self->ready_for;
    report.state = state;
    report.master_port = 29500;
    report.ticket = self->ticket;
    Topod__V1__JoinRequest request = TOPOD__V1__JOIN_REQUEST__INIT;
    request.report = &report;
    rpc_request_send(self->join, &request.base);
}

static void on_heartbeat(uv_timer_t *timer) {
    static const Topod__V1__JoinRequest empty = TOPOD__V1__JOIN_REQUEST__INIT;
    rpc_request_send(TOPO_CONTAINER_OF(timer, host, heartbeat)->join, &empty.base);
}

static void admit_next(void);

static void on_order(void *user, ProtobufCMessage *message) {
    host *self = user;
    const Topod__V1__JoinResponse *order = (void *)message;
    if (order->heartbeat_ms) {
        if (uv_is_active((uv_handle_t *)&self->heartbeat))
            return;
        uv_timer_start(&self->heartbeat, on_heartbeat, order->heartbeat_ms, order->heartbeat_ms);
        admit_next();
    } else if (order->step == TOPOD__V1__STEP__STEP_WAIT) {
        check(!self->revision, "the run was stopped");
        if (self->ready_for == order->attempt)
            return;
        self->ready_for = order->attempt;
        report(self, TOPOD__V1__WORKER_STATE__WORKER_STATE_READY);
    } else if (!self->revision) {
        check(order->step == TOPOD__V1__STEP__STEP_RUN && order->n_ranks == TP, "an order");
        for (uint32_t i = 0; i < TP; i++)
            check(order->ranks[i] == self->index * TP + i, "a host's ranks");
        self->revision = order->revision;
        check(order->ticket && (self->ticket = rpc_copy_new(&order->ticket->base)), "a ticket");
        for (uint32_t i = 0; i < TP; i++)
            ask(self, i);
    }
}

static void on_left(void *user, const rpc_status *status) {
    (void)user;
    die("a Join ended", status->message);
}

static void admit_next(void) {
    if (cluster.arrived == cluster.count)
        return;
    host *self = &cluster.hosts[cluster.arrived];
    self->index = cluster.arrived++;
    /* Each knows the daemon by another name, so that none can use another's ticket. */
    snprintf(cluster.server.address.host, sizeof cluster.server.address.host, "for%u.topod.test",
             self->index);
    if (!(self->client = rpc_client_new(uv_default_loop(), &cluster.server, NULL)))
        die("connecting", "out of memory");
    uv_timer_init(uv_default_loop(), &self->heartbeat);
    uv_timer_init(uv_default_loop(), &self->starting);
    self->join = start(self, (rpc_request_options){.path = "/topod.v1.MembershipService/Join",
                                                   .reply = &topod__v1__join_response__descriptor,
                                                   .reply_stream = true,
                                                   .message = on_order,
                                                   .done = on_left});
    char name[32];
    snprintf(name, sizeof name, "gpu%u", self->index);
    Topod__V1__Host who = TOPOD__V1__HOST__INIT;
    who.name = who.process_id = who.peer_key = name;
    who.address = "127.0.0.1";
    who.peer_port = 29400;
    who.devices = TP;
    who.heartbeats = true;
    Topod__V1__JoinRequest request = TOPOD__V1__JOIN_REQUEST__INIT;
    request.job = "job";
    request.host = &who;
    rpc_request_send(self->join, &request.base);
}

int main(int argc, char **argv) {
    static rpc_endpoint endpoint;
    topo_error error;
    if (argc != 5)
        die("usage", "hosts ADDRESS COUNT CA AUTHORIZATION");
    cluster.server.endpoint = &endpoint;
    parse_loopback(argv[1], &cluster.server.address, &endpoint);
    if (!(cluster.server.tls = rpc_tls_new_client(&(rpc_tls_options){.ca = argv[3]}, &error)))
        die("TLS", error.message);
    cluster.token = (rpc_header){"authorization", argv[4]};
    cluster.count = (uint32_t)positive(argv[2]);
    cluster.hosts = allocate(cluster.count, sizeof *cluster.hosts);
    for (int i = 0; i < ARRIVING; i++)
        admit_next();
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
