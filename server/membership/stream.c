#include "server/membership/stream.h"

#include <stdlib.h>

#include "server/membership/copy.h"
#include "server/membership/intake.h"
#include "server/membership/session.h"

struct srv_encoded_reply {
    size_t size;
    uint8_t bytes[];
};

srv_stream *srv_stream_ref(srv_stream *stream) {
    atomic_fetch_add(&stream->references, 1);
    return stream;
}

void srv_stream_unref(srv_stream *stream) {
    if (atomic_fetch_sub(&stream->references, 1) > 1)
        return;
    srv_copy_free(stream->host);
    srv_copy_free(atomic_load(&stream->report));
    free(atomic_load(&stream->reply));
    free(stream->end_message);
    free(stream);
}

/* ---- To the client ---- */

void srv_stream_flush(srv_stream *stream) {
    if (!stream->call)
        return;
    if (atomic_load(&stream->ended)) {
        rpc_call_finish(stream->call, stream->end_code, stream->end_message);
    } else if (rpc_call_has_room(stream->call)) {
        srv_encoded_reply *reply = atomic_exchange(&stream->reply, NULL);
        if (reply)
            rpc_call_send_encoded(stream->call, reply->bytes, reply->size);
        free(reply);
    }
}

static void on_down(topo_message *message) {
    srv_stream *stream = TOPO_CONTAINER_OF(message, srv_stream, down);
    atomic_store(&stream->down_posted, false);
    srv_stream_flush(stream);
    srv_stream_unref(stream);
}

static void post_down(srv_stream *stream) {
    if (!atomic_exchange(&stream->down_posted, true))
        topo_mailbox_post(&stream->loop->mailbox, &srv_stream_ref(stream)->down, on_down);
}

bool srv_stream_send(srv_stream *stream, const Topod__V1__JoinResponse *reply) {
    size_t size = protobuf_c_message_get_packed_size(&reply->base);
    srv_encoded_reply *encoded = malloc(sizeof *encoded + size);
    if (!encoded)
        return false;
    encoded->size = protobuf_c_message_pack(&reply->base, encoded->bytes);
    free(atomic_exchange(&stream->reply, encoded));
    post_down(stream);
    return true;
}

void srv_stream_end(srv_stream *stream, const topo_error *error) {
    if (atomic_load(&stream->ended))
        return;
    stream->end_code = error->code;
    stream->end_message = strdup(error->message);
    atomic_store(&stream->ended, true);
    post_down(stream);
}

/* ---- From the client ---- */

static void on_up(topo_message *message) {
    srv_stream *stream = TOPO_CONTAINER_OF(message, srv_stream, up);
    atomic_store(&stream->up_posted, false);
    /* In this order, so that the last report of a stream that has closed is not missed. */
    bool closed = atomic_load(&stream->closed);
    srv_session_hear(stream, atomic_exchange(&stream->report, NULL), closed);
    srv_stream_unref(stream);
}

static void post_up(srv_stream *stream) {
    if (!atomic_exchange(&stream->up_posted, true))
        topo_mailbox_post(&stream->loop->runtime->mailbox, &srv_stream_ref(stream)->up, on_up);
}

/* Copies `text` to `*next`, and moves that past it. */
static const char *keep(char **next, const char *text) {
    const char *copy = *next;
    *next = stpcpy(*next, text) + 1;
    return copy;
}

static srv_stream *open_stream(srv_membership *membership, srv_loop *loop, rpc_call *call,
                               const char *caller, const Topod__V1__JoinRequest *request,
                               topo_error *error) {
    Topod__V1__Host *host = srv_intake_host(request, error);
    if (!host)
        return NULL;
    const char *peer = rpc_call_peer(call)->address;
    srv_stream *stream =
        calloc(1, sizeof *stream + strlen(request->job) + strlen(caller) + strlen(peer) + 3);
    if (!stream) {
        srv_copy_free(host);
        topo_fail_memory(error);
        return NULL;
    }
    char *next = stream->texts;
    stream->job = keep(&next, request->job);
    stream->caller = keep(&next, caller);
    stream->peer = keep(&next, peer);
    stream->host = host;
    stream->membership = membership;
    stream->loop = loop;
    stream->call = call;
    atomic_init(&stream->references, 1);
    uint64_t timeout_ms = membership->options.host_timeout_ms;
    rpc_call_keep_alive(call, (uint32_t)TOPO_MIN(timeout_ms, UINT32_MAX));
    return stream;
}

bool srv_stream_receive(srv_stream **stream, srv_membership *membership, srv_loop *loop,
                        rpc_call *call, const char *caller, const Topod__V1__JoinRequest *request,
                        topo_error *error) {
    Topod__V1__WorkerReport *report = NULL;
    if ((request->report && !(report = srv_intake_report(request->report, error))) ||
        (!*stream && !(*stream = open_stream(membership, loop, call, caller, request, error)))) {
        srv_copy_free(report);
        return false;
    }
    if (report)
        srv_copy_free(atomic_exchange(&(*stream)->report, report));
    post_up(*stream);
    return true;
}

void srv_stream_close(srv_stream *stream) {
    stream->call = NULL;
    atomic_store(&stream->closed, true);
    post_up(stream);
    srv_stream_unref(stream);
}
