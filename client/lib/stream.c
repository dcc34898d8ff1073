#include "client/lib/stream.h"

#include <stdlib.h>

#include "rpc/decode.h"

static void on_reply(void *user, ProtobufCMessage *reply) {
    client_stream *stream = user;
    topo_buf_truncate(&stream->reply, 0);
    stream->has_reply = rpc_encode(reply, &stream->reply);
    if (stream->has_reply)
        rpc_request_pause(stream->call);
    else
        rpc_request_cancel(stream->call);
}

static void on_done(void *user, const rpc_status *status) {
    client_stream *stream = user;
    stream->call = NULL;
    stream->from_server = status->from_server;
    if (stream->reply.failed)
        topo_fail_memory(&stream->status);
    else
        topo_error_set(&stream->status, status->code, "%s", status->message);
}

bool client_stream_begin(client_stream *stream, const ProtobufCMessage *first, bool more,
                         topo_error *error) {
    topo_arena scratch = {0};
    const ProtobufCMessage *request = client_prepare(stream->client, first, &scratch, error);
    if (request && client_method_of(request, true, &stream->method, error)) {
        rpc_request_options options = {.path = stream->method.path,
                                       .request = more ? NULL : request,
                                       .reply = stream->method.reply,
                                       .reply_stream = true,
                                       .message = on_reply,
                                       .done = on_done,
                                       .user = stream};
        stream->call =
            client_channel_start(stream->channel, stream->channel->connection, options, error);
    }
    /* Should this fail, the call ends, and its status says why. */
    if (stream->call && more)
        rpc_request_send(stream->call, request);
    topo_arena_fini(&scratch);
    return stream->call != NULL;
}

void client_stream_end(client_stream *stream) {
    if (stream->call)
        rpc_request_cancel(stream->call);
    while (stream->call)
        client_channel_poll(stream->channel, CLIENT_FOREVER);
    stream->has_reply = false;
    topo_buf_fini(&stream->reply);
}

client_stream *client_stream_open(client_handle *client, const ProtobufCMessage *first, bool more,
                                  topo_error *error) {
    client_stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        topo_fail_memory(error);
        return NULL;
    }
    client_retry retry =
        client_retry_start(client->settings.timeout_ms, client->settings.fail_fast);
    stream->client = client;
    stream->channel = client_take_channel(client, error);
    if (stream->channel && client_channel_connect(stream->channel, &retry, error) &&
        client_stream_begin(stream, first, more, error))
        return stream;
    client_stream_free(stream);
    return NULL;
}

static bool check_status(const client_stream *stream, topo_error *error) {
    if (stream->channel->cancelled)
        return topo_fail(error, TOPO_CANCELLED, "cancelled");
    return stream->call || stream->status.code == TOPO_OK ||
           topo_fail(error, stream->status.code, "%s", stream->status.message);
}

bool client_stream_send(client_stream *stream, const ProtobufCMessage *request, topo_error *error) {
    const client_settings *settings = &stream->client->settings;
    uint64_t deadline = client_deadline(settings->timeout_ms);
    while (stream->call && !rpc_request_has_room(stream->call))
        if (!client_channel_poll(stream->channel, deadline))
            return check_status(stream, error) &&
                   topo_fail(error, TOPO_DEADLINE_EXCEEDED, "topod at %s read nothing for %gs",
                             settings->server, (double)settings->timeout_ms / 1e3);
    if (stream->call && request)
        rpc_request_send(stream->call, request);
    else if (stream->call)
        rpc_request_half_close(stream->call);
    client_channel_poll(stream->channel, 0);
    return check_status(stream, error);
}

client_event client_stream_next(client_stream *stream, uint64_t timeout_ms, topo_arena *arena,
                                void **reply, topo_error *error) {
    client_channel *channel = stream->channel;
    uint64_t deadline = client_deadline(timeout_ms);
    while (stream->call && !stream->has_reply && !channel->woken &&
           client_channel_poll(channel, deadline))
        continue;
    channel->woken = false;
    if (!stream->has_reply || channel->cancelled) {
        if (!check_status(stream, error))
            return CLIENT_FAILED;
        return stream->call ? CLIENT_IDLE : CLIENT_END;
    }
    stream->has_reply = false;
    *reply = rpc_decode(stream->method.reply, NULL, topo_buf_text(&stream->reply),
                        stream->reply.size, arena, error);
    if (stream->call)
        rpc_request_resume(stream->call);
    return *reply ? CLIENT_MESSAGE : CLIENT_FAILED;
}

void client_stream_free(client_stream *stream) {
    if (!stream)
        return;
    if (stream->channel) {
        client_stream_end(stream);
        client_return_channel(stream->client, stream->channel);
    }
    free(stream);
}
