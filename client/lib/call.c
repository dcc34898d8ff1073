/* Unary calls: attempts until one is answered, and pages until the last. */
#include <stdlib.h>

#include "base/buf.h"
#include "base/clock.h"
#include "client/lib/handle.h"
#include "client/lib/message.h"
#include "client/lib/proxy.h"

typedef struct {
    client_channel *channel;
    client_retry retry;
    client_method method;
    ProtobufCMessage *request;
    topo_arena *arena;
    /* Of the latest attempt: */
    ProtobufCMessage *reply;
    bool done, from_server;
    topo_error status;
    /* Some attempt may have reached a daemon, and had no clear answer. */
    bool in_doubt;
    bool by_proxy; /* it is a query, and the proxy has not failed it */
} unary_call;

static void on_reply(void *user, ProtobufCMessage *reply) {
    ((unary_call *)user)->reply = reply;
}

static void on_done(void *user, const rpc_status *status) {
    unary_call *call = user;
    call->done = true;
    call->from_server = status->from_server;
    call->in_doubt |= status->code != TOPO_OK && !status->unprocessed && !status->from_server;
    topo_error_set(&call->status, status->code, "%s", status->message);
}

static bool start(unary_call *call, rpc_client *connection, uint64_t deadline, topo_error *error) {
    uint64_t now = topo_monotonic_ms();
    rpc_request_options options = {
        .path = call->method.path,
        .timeout_ms = deadline == CLIENT_FOREVER ? 0 : TOPO_MAX(deadline, now + 1) - now,
        .request = call->request,
        .reply = call->method.reply,
        .arena = call->arena,
        .message = on_reply,
        .done = on_done,
        .user = call,
    };
    call->done = false;
    return client_channel_start(call->channel, connection, options, error);
}

static topo_code await(unary_call *call) {
    while (!call->done)
        client_channel_poll(call->channel, CLIENT_FOREVER);
    return call->status.code;
}

static bool time_out(unary_call *call, topo_error *error) {
    const protobuf_c_boolean *wait = client_member(call->request, "wait", PROTOBUF_C_TYPE_BOOL);
    double seconds = (double)(call->retry.deadline_ms - call->retry.start_ms) / 1e3;
    /* The daemon may be stuck, so the next call tries another. */
    if (!call->from_server)
        client_channel_move_on(call->channel, &call->retry, call->status.message);
    if (wait && *wait)
        return topo_fail(error, TOPO_DEADLINE_EXCEEDED, "waited %gs for job %s to exist%s", seconds,
                         client_string(call->request, "job"),
                         *client_string(call->request, "worker.device") ? " and have its hosts"
                                                                        : "");
    call->in_doubt = true;
    return topo_fail(error, TOPO_DEADLINE_EXCEEDED, "topod at %s did not answer within %gs",
                     call->channel->settings->server, seconds);
}

/* They go in one write. Half of the time is kept for asking the daemon, which has the last word on
 * any failure. */
static void ask_proxy(unary_call *calls, size_t count) {
    uint64_t now = topo_monotonic_ms(), deadline = calls->retry.deadline_ms;
    if (deadline != CLIENT_FOREVER)
        deadline -= (deadline - TOPO_MIN(now, deadline)) / 2;
    for (unary_call *call = calls; call < calls + count; call++)
        call->by_proxy = call->by_proxy && client_channel_try_proxy(call->channel) &&
                         start(call, call->channel->to_proxy, deadline, NULL);
    for (unary_call *call = calls; call < calls + count; call++)
        call->by_proxy = call->by_proxy && await(call) == TOPO_OK;
}

/* Every method may be sent twice: a query changes nothing, and a write has its request id. */
static bool ask_daemon(unary_call *call, topo_error *error) {
    while (client_channel_connect(call->channel, &call->retry, error) &&
           start(call, call->channel->connection, call->retry.deadline_ms, error)) {
        switch (await(call)) {
        case TOPO_OK:
            return true;
        case TOPO_UNAVAILABLE:
            client_channel_move_on(call->channel, &call->retry, call->status.message);
            break;
        case TOPO_DEADLINE_EXCEEDED:
            return time_out(call, error);
        default:
            call->in_doubt &= !call->from_server;
            return topo_fail(error, call->status.code, "%s", call->status.message);
        }
    }
    return false;
}

static bool join_later_pages(unary_call *call, ProtobufCMessage *joined, topo_error *error) {
    char **token = client_member(call->request, "page_token", PROTOBUF_C_TYPE_STRING);
    char **next = client_member(joined, "next_page_token", PROTOBUF_C_TYPE_STRING);
    if (!token || !next || !**next)
        return true;
    topo_buf pages = {0};
    topo_buf_append(&pages, &joined, sizeof joined);
    bool ok = true;
    while (ok && **next) {
        *token = *next;
        client_retry_extend(&call->retry);
        ask_proxy(call, 1);
        ok = call->by_proxy || ask_daemon(call, error);
        topo_buf_append(&pages, &call->reply, sizeof call->reply);
        *next = (char *)client_string(call->reply, "next_page_token");
    }
    if (ok && (pages.failed || !client_join_pages((ProtobufCMessage **)(void *)pages.data,
                                                  pages.size / sizeof joined, call->arena)))
        ok = topo_fail_memory(error);
    topo_buf_fini(&pages);
    return ok;
}

static bool prepare(unary_call *call, client_handle *client, const ProtobufCMessage *request,
                    uint64_t timeout_ms, topo_arena *arena, topo_error *error) {
    *call = (unary_call){
        .retry = client_retry_start(timeout_ms ? timeout_ms : client->settings.timeout_ms,
                                    client->settings.fail_fast),
        .request = client_prepare(client, request, arena, error),
        .arena = arena,
    };
    if (!call->request || !client_method_of(request, false, &call->method, error))
        return false;
    call->by_proxy = client_is_query(call->method.path);
    return true;
}

/* After ask_proxy(). Returns the whole reply, or NULL. */
static void *complete(unary_call *call, client_handle *client, topo_error *error) {
    ProtobufCMessage *reply = call->by_proxy || ask_daemon(call, error) ? call->reply : NULL;
    if (reply && join_later_pages(call, reply, error)) {
        client_observe(client, call->request, reply);
        return reply;
    }
    if (call->in_doubt && *client_string(call->request, "request_id"))
        topo_error_prefix(error, "the change may or may not have been made");
    return NULL;
}

static bool perform(unary_call *calls, size_t count, client_handle *client, void **replies,
                    topo_error *error) {
    client_channel *channel = client_take_channel(client, error);
    if (!channel)
        return false;
    for (size_t i = 0; i < count; i++)
        calls[i].channel = channel;
    ask_proxy(calls, count);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = (replies[i] = complete(&calls[i], client, error)) != NULL;
    client_return_channel(client, channel);
    return ok;
}

bool client_call_all(client_handle *client, const ProtobufCMessage *const *requests, size_t count,
                     uint64_t timeout_ms, topo_arena *arena, void **replies, topo_error *error) {
    if (!count)
        return true;
    unary_call *calls = calloc(count, sizeof *calls);
    bool ok = calls || topo_fail_memory(error);
    for (size_t i = 0; ok && i < count; i++)
        ok = prepare(&calls[i], client, requests[i], timeout_ms, arena, error);
    ok = ok && perform(calls, count, client, replies, error);
    free(calls);
    return ok;
}

void *client_call_within(client_handle *client, const ProtobufCMessage *request,
                         uint64_t timeout_ms, topo_arena *arena, topo_error *error) {
    unary_call call;
    void *reply;
    return prepare(&call, client, request, timeout_ms, arena, error) &&
                   perform(&call, 1, client, &reply, error)
               ? reply
               : NULL;
}

void *client_call(client_handle *client, const ProtobufCMessage *request, topo_arena *arena,
                  topo_error *error) {
    return client_call_within(client, request, 0, arena, error);
}
