/* What a client's calls share: its settings, its idle connections, and the revisions seen. */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "client/lib/channel.h"

struct client_handle {
    client_settings settings;
    rpc_tls *tls; /* NULL for plaintext */
    /* Under the lock in handle.c: */
    topo_list idle_channels;
    size_t idle_count;
    topo_map jobs; /* what is known of each, by name */
};

/* A channel for the caller alone: the one that was given back last, or a new one. */
TOPO_MUST_USE client_channel *client_take_channel(client_handle *client, topo_error *error);

/* Keeps or frees a channel that has no open call. */
void client_return_channel(client_handle *client, client_channel *channel);

/* A shallow copy of `request` in `arena`, with request_id and freshness filled in. */
TOPO_MUST_USE ProtobufCMessage *client_prepare(client_handle *client,
                                               const ProtobufCMessage *request, topo_arena *arena,
                                               topo_error *error);

/* Remembers the revision that `reply` shows, for the freshness of later requests. */
void client_observe(client_handle *client, const ProtobufCMessage *request,
                    const ProtobufCMessage *reply);
