#include "server/calls/query.h"

#include <stdlib.h>

#include "server/calls/calls.h"

#define PACKING_ROOM 4096

typedef struct slow_query slow_query;

/* In a call's arena. */
typedef struct {
    srv_call *call;
    const ProtobufCMessage *request;
    slow_query *slow;
} query_state;

/* A query that is answered in libuv's pool. It has its own copy of the request, as its call may end
 * first. */
struct slow_query {
    srv_fair_work work;
    query_state *state; /* NULL once the call is done */
    const srv_method *method;
    srv_found found;
    rpc_buffer buffer; /* the request, and then the reply */
    bool answered;
    topo_error error;
};

static srv_query query_of(const void *request, const srv_found *found, topo_arena *arena) {
    return (srv_query){.request = request,
                       .snapshot = found->snapshot,
                       .base = found->base,
                       .newest = found->newest,
                       .arena = arena};
}

static void answer_in_pool(srv_fair_work *work) {
    slow_query *self = TOPO_CONTAINER_OF(work, slow_query, work);
    topo_arena arena = {0};
    const void *request =
        rpc_buffer_unpack(&self->buffer, self->method->input, NULL, &arena, &self->error);
    srv_query query = query_of(request, &self->found, &arena);
    query.slow = true;
    const ProtobufCMessage *reply =
        request ? self->method->query->answer(&query, &self->error) : NULL;
    self->answered =
        reply && (rpc_buffer_pack(&self->buffer, reply) || topo_fail_memory(&self->error));
    topo_arena_fini(&arena);
}

static void on_slow_answer(srv_fair_work *work) {
    slow_query *self = TOPO_CONTAINER_OF(work, slow_query, work);
    if (self->state) {
        srv_call *call = self->state->call;
        self->state->slow = NULL;
        if (!self->answered)
            rpc_call_fail(call->rpc, &self->error);
        else if (rpc_call_send_buffer(call->rpc, &self->buffer))
            rpc_call_finish(call->rpc, TOPO_OK, NULL);
    }
    srv_found_unref(&self->found);
    rpc_buffer_fini(&self->buffer);
    free(self);
}

/* `costly` ones have a queue of their own, as each may take seconds. */
static bool answer_slowly(query_state *state, const srv_found *found, bool costly,
                          topo_error *error) {
    slow_query *self = calloc(1, sizeof *self);
    if (!self)
        return topo_fail_memory(error);
    if (!rpc_buffer_pack(&self->buffer, state->request)) {
        rpc_buffer_fini(&self->buffer);
        free(self);
        return topo_fail_memory(error);
    }
    self->state = state;
    self->method = state->call->method;
    self->found = *found;
    srv_found_ref(found);
    state->slow = self;
    rpc_call_expect_large_reply(state->call->rpc);
    srv_dispatcher *dispatcher = state->call->dispatcher;
    self->work = (srv_fair_work){found->snapshot->name, answer_in_pool, on_slow_answer};
    srv_fair_queue_add(costly ? &dispatcher->costly_queries : &dispatcher->slow_queries,
                       &self->work);
    return true;
}

static void send_reply(const srv_call *call, const ProtobufCMessage *reply) {
    const srv_query_method *method = call->method->query;
    uint8_t bytes[PACKING_ROOM];
    size_t size = method->pack ? method->pack(reply, bytes, sizeof bytes) : 0;
    if (size ? rpc_call_send_encoded(call->rpc, bytes, size) : rpc_call_send(call->rpc, reply))
        rpc_call_finish(call->rpc, TOPO_OK, NULL);
}

static void on_found(srv_call *call, const srv_target *target, const srv_found *found) {
    query_state *state = call->user;
    srv_query query = query_of(state->request, found, rpc_call_arena(call->rpc));
    topo_error error;
    const ProtobufCMessage *reply =
        target->slow ? NULL : call->method->query->answer(&query, &error);
    if (reply) {
        send_reply(call, reply);
    } else if (target->slow || query.slow) {
        if (!answer_slowly(state, found, target->slow, &error))
            rpc_call_fail(call->rpc, &error);
    } else if (query.needs_hosts && target->wait && !target->revision) {
        srv_find_later(call, target, found->snapshot->number, on_found);
    } else {
        rpc_call_fail(call->rpc, &error);
    }
}

static void on_message(srv_call *call, ProtobufCMessage *request) {
    query_state *state = topo_arena_alloc(rpc_call_arena(call->rpc), sizeof *state);
    srv_target target = {0};
    topo_error error;
    if (state ? call->method->query->target(request, &target, &error) : topo_fail_memory(&error)) {
        *state = (query_state){.call = call, .request = request};
        call->user = state;
        srv_find(call, &target, on_found);
    } else {
        rpc_call_fail(call->rpc, &error);
    }
}

static void on_done(srv_call *call, topo_code code) {
    (void)code;
    query_state *state = call->user;
    if (!state || !state->slow)
        return;
    state->slow->state = NULL;
    srv_fair_work_cancel(&state->slow->work);
}

const srv_handler srv_query_handler = {.message = on_message, .done = on_done};
