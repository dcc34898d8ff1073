/* The inside of a stream, for follow.c, which opens one after another on the same channel. */
#pragma once

#include "base/buf.h"
#include "client/lib/handle.h"
#include "client/lib/message.h"

struct client_stream {
    client_handle *client;
    client_channel *channel;
    client_method method;
    rpc_request *call; /* NULL once it has ended */
    /* The reply that has not been read yet, encoded. The call is paused meanwhile. */
    bool has_reply;
    topo_buf reply;
    /* How the call ended. */
    topo_error status;
    bool from_server;
};

/* Starts the call of a stream that has its `client`, a connected `channel`, and no open call. */
TOPO_MUST_USE bool client_stream_begin(client_stream *stream, const ProtobufCMessage *first,
                                       bool more, topo_error *error);

/* Cancels the call if it is open, and frees what the stream holds, apart from its channel. */
void client_stream_end(client_stream *stream);
