#include "tests/unit/rpc/sample.h"

#include <stdio.h>
#include <string.h>

#define NOTE_TYPE (&sample__note__descriptor)

const rpc_method sample_methods[SAMPLE_METHOD_COUNT] = {
    {"/sample/Echo", RPC_UNARY, .request = NOTE_TYPE},
    {"/sample/Raw", RPC_UNARY, .max_request = SAMPLE_RAW_LIMIT, .raw = true},
    {"/sample/Count", RPC_SERVER_STREAM, .request = NOTE_TYPE},
    {"/sample/Sum", RPC_CLIENT_STREAM, .request = NOTE_TYPE},
    {"/sample/Chat", RPC_BIDI_STREAM, .request = NOTE_TYPE, .strict = NOTE_TYPE},
    {"/sample/RawChat", RPC_BIDI_STREAM, .raw = true},
};

typedef struct {
    uint32_t count, wanted, size;
} progress;

static void send_note(rpc_call *call, Sample__Note reply) {
    static uint8_t zeros[RPC_MAX_MESSAGE + 1];
    sample_server *server = rpc_call_server_user(call);
    if (reply.size)
        reply.blob = (ProtobufCBinaryData){TOPO_MIN(reply.size, sizeof zeros), zeros};
    server->sent += rpc_call_send(call, &reply.base);
}

static void on_begin(rpc_call *call) {
    sample_server *server = rpc_call_server_user(call);
    const char *credential = rpc_call_authorization(call);
    server->begun++;
    rpc_call_set_user(call, TOPO_ARENA_NEW(rpc_call_arena(call), progress, 1));
    if (credential && strcmp(credential, "Bearer good") != 0)
        rpc_call_finish(call, TOPO_UNAUTHENTICATED, "who?");
}

static void on_writable(rpc_call *call) {
    progress *stream = rpc_call_user(call);
    Sample__Note reply = SAMPLE__NOTE__INIT;
    reply.size = stream->size;
    while (stream->count < stream->wanted && rpc_call_has_room(call)) {
        reply.count = ++stream->count;
        send_note(call, reply);
    }
    if (stream->count == stream->wanted)
        rpc_call_finish(call, TOPO_OK, NULL);
}

static void on_message(rpc_call *call, ProtobufCMessage *request) {
    sample_server *server = rpc_call_server_user(call);
    progress *stream = rpc_call_user(call);
    const Sample__Note *note = (const Sample__Note *)request;
    rpc_shape shape = rpc_call_method(call)->shape;
    server->messages++;
    if (note->code) {
        rpc_call_finish(call, (topo_code)note->code, note->text);
    } else if (note->hold) {
        server->held = call;
    } else if (shape == RPC_SERVER_STREAM) {
        *stream = (progress){.wanted = note->count, .size = note->size};
        on_writable(call);
    } else if (shape == RPC_CLIENT_STREAM) {
        stream->count++;
    } else {
        send_note(call, *note);
        if (shape == RPC_UNARY)
            rpc_call_finish(call, TOPO_OK, NULL);
    }
}

static void on_raw_message(rpc_call *call, rpc_buffer *request) {
    rpc_call_send_buffer(call, request);
    if (rpc_call_method(call)->shape == RPC_UNARY)
        rpc_call_finish(call, TOPO_OK, NULL);
}

static void on_half_close(rpc_call *call) {
    const progress *stream = rpc_call_user(call);
    if (rpc_call_method(call)->shape == RPC_CLIENT_STREAM)
        rpc_call_reply(call, NOTE(.count = stream->count));
    else
        rpc_call_finish(call, TOPO_OK, NULL);
}

static void on_done(rpc_call *call, topo_code code) {
    sample_server *server = rpc_call_server_user(call);
    server->done++;
    server->done_after_begin += rpc_call_user(call) != NULL;
    server->last_code = code;
    if (server->held == call)
        server->held = NULL;
}

const rpc_call_hooks sample_hooks = {on_begin,      on_message,  on_raw_message,
                                     on_half_close, on_writable, on_done};

static void on_reply(void *user, ProtobufCMessage *reply) {
    sample_result *result = user;
    const Sample__Note *note = (const Sample__Note *)reply;
    result->replies++;
    result->count = note->count;
    result->blob_size = note->blob.len;
    snprintf(result->text, sizeof result->text, "%s", note->text);
}

static void on_room(void *user) {
    ((sample_result *)user)->writable++;
}

static void on_status(void *user, const rpc_status *status) {
    sample_result *result = user;
    result->done++;
    result->request = NULL;
    result->status = *status;
    snprintf(result->message, sizeof result->message, "%s", status->message);
}

rpc_request_options sample_options(int method, const ProtobufCMessage *request,
                                   sample_result *result) {
    memset(result, 0, sizeof *result);
    return (rpc_request_options){
        .path = sample_methods[method].path,
        .request = request,
        .reply = NOTE_TYPE,
        .reply_stream = method == SAMPLE_COUNT || sample_methods[method].shape == RPC_BIDI_STREAM,
        .message = on_reply,
        .writable = on_room,
        .done = on_status,
        .user = result,
    };
}
