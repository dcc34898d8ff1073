/* Deep copies of messages that are known to be well formed. Both return NULL without memory. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"

/* The copy lies in `arena`, which has `failed` if there is none. */
TOPO_MUST_USE void *rpc_copy_into(const ProtobufCMessage *message, topo_arena *arena);

/* The copy is from malloc, in pieces: for small messages that are kept in their thousands. */
TOPO_MUST_USE void *rpc_copy_new(const ProtobufCMessage *message);

/* Takes NULL. */
void rpc_copy_free(void *copy);
