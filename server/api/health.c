#include "server/api/health.h"

#include <stdlib.h>

#include "grpc/health/v1/health.pb-c.h"
#include "server/api/api.h"

typedef Grpc__Health__V1__HealthCheckResponse health_reply;
typedef Grpc__Health__V1__HealthCheckResponse__ServingStatus health_status;
#define STATUS(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name

static const struct {
    const char *name;
    bool needs_store;
} names[] = {
    {"", false},
    {"topod.v1.TopologyService", false},
    {"topod.v1.MembershipService", false},
    {"topod.v1.AdminService", true},
    {"topod.store", true},
};

static srv_health *health_of(const srv_call *call) {
    return &((srv_api *)call->context)->health;
}

static health_reply reply_for(const srv_health *health, const char *name) {
    health_reply reply = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
    reply.status = STATUS(SERVICE_UNKNOWN);
    for (size_t i = 0; i < TOPO_COUNT(names); i++) {
        if (strcmp(name, names[i].name) == 0) {
            bool serving = health->runtime->phase == SRV_SERVING &&
                           (health->storage->reachable || !names[i].needs_store);
            reply.status = serving ? STATUS(SERVING) : STATUS(NOT_SERVING);
        }
    }
    return reply;
}

static void check(srv_call *call, ProtobufCMessage *message) {
    const char *name = ((Grpc__Health__V1__HealthCheckRequest *)message)->service;
    health_reply reply = reply_for(health_of(call), name);
    if (reply.status != STATUS(SERVICE_UNKNOWN)) {
        rpc_call_reply(call->rpc, &reply.base);
        return;
    }
    topo_error error;
    topo_error_set(&error, TOPO_NOT_FOUND,
                   "there is no service \"%s\"; leave the name empty for the whole server", name);
    rpc_call_fail(call->rpc, &error);
}

static void list(srv_call *call, ProtobufCMessage *message) {
    (void)message;
    typedef Grpc__Health__V1__HealthListResponse__StatusesEntry entry;
    health_reply statuses[TOPO_COUNT(names)];
    entry entries[TOPO_COUNT(names)], *pointers[TOPO_COUNT(names)];
    for (size_t i = 0; i < TOPO_COUNT(names); i++) {
        statuses[i] = reply_for(health_of(call), names[i].name);
        entries[i] = (entry)GRPC__HEALTH__V1__HEALTH_LIST_RESPONSE__STATUSES_ENTRY__INIT;
        entries[i].key = (char *)names[i].name;
        entries[i].value = &statuses[i];
        pointers[i] = &entries[i];
    }
    Grpc__Health__V1__HealthListResponse reply = GRPC__HEALTH__V1__HEALTH_LIST_RESPONSE__INIT;
    reply.n_statuses = TOPO_COUNT(names);
    reply.statuses = pointers;
    rpc_call_reply(call->rpc, &reply.base);
}

typedef struct {
    topo_list link;
    srv_call *call;
    const char *name;
    health_status sent;
} watch;

static void tell(srv_call *call) {
    watch *self = call->user;
    health_reply reply = reply_for(health_of(call), self->name);
    if (reply.status != self->sent && rpc_call_has_room(call->rpc)) {
        self->sent = reply.status;
        rpc_call_send(call->rpc, &reply.base);
    }
}

static void tell_all(srv_broadcast *broadcast, srv_loop *loop) {
    srv_health *health = TOPO_CONTAINER_OF(broadcast, srv_health, announcement);
    TOPO_LIST_FOREACH (link, &health->watches[loop->index])
        tell(TOPO_CONTAINER_OF(link, watch, link)->call);
}

static void on_announced(srv_broadcast *broadcast) {
    srv_health *health = TOPO_CONTAINER_OF(broadcast, srv_health, announcement);
    bool again = health->announcements > 1;
    health->announcements = 0;
    if (again)
        srv_health_announce(health);
}

void srv_health_announce(srv_health *health) {
    if (health->announcements++ == 0)
        srv_broadcast_start(&health->announcement, health->runtime, tell_all, on_announced);
}

bool srv_health_init(srv_health *health, srv_runtime *runtime, const srv_storage *storage,
                     topo_error *error) {
    *health = (srv_health){.runtime = runtime,
                           .storage = storage,
                           .watches = calloc(runtime->loop_count, sizeof *health->watches)};
    for (size_t i = 0; health->watches && i < runtime->loop_count; i++)
        topo_list_init(&health->watches[i]);
    return health->watches || topo_fail_memory(error);
}

void srv_health_fini(srv_health *health) {
    free(health->watches);
}

static void begin_watch(srv_call *call, ProtobufCMessage *message) {
    watch *self = TOPO_ARENA_NEW(rpc_call_arena(call->rpc), watch, 1);
    if (!self) {
        srv_call_fail_memory(call);
        return;
    }
    *self = (watch){.call = call,
                    .name = ((Grpc__Health__V1__HealthCheckRequest *)message)->service,
                    .sent = STATUS(UNKNOWN)};
    topo_list_append(&health_of(call)->watches[call->loop->index], &self->link);
    call->user = self;
    tell(call);
}

static void end_watch(srv_call *call, topo_code code) {
    (void)code;
    watch *self = call->user;
    if (self)
        topo_list_remove(&self->link);
}

/* Anyone may call these, so their requests are kept small. */
#define HEALTH_METHOD(name)                                                                        \
    .path = "/grpc.health.v1.Health/" name, .max_request = 4096, .role = SRV_ROLE_ANYONE,          \
    .job_field = SRV_NO_JOB

static const srv_method methods[] = {
    {
        HEALTH_METHOD("Check"),
        .input = &grpc__health__v1__health_check_request__descriptor,
        .handler = &(const srv_handler){.message = check},
    },
    {
        HEALTH_METHOD("List"),
        .input = &grpc__health__v1__health_list_request__descriptor,
        .handler = &(const srv_handler){.message = list},
    },
    {
        HEALTH_METHOD("Watch"),
        .shape = RPC_SERVER_STREAM,
        .input = &grpc__health__v1__health_check_request__descriptor,
        .endless = true,
        .handler =
            &(const srv_handler){
                .message = begin_watch, .writable = tell, .done = end_watch, .draining = tell},
    },
};

const srv_service srv_health_service = {"grpc.health.v1.Health", methods, TOPO_COUNT(methods)};
