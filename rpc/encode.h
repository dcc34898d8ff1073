/* Encoding a protobuf-c message, to the bytes that protobuf_c_message_pack gives. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/buf.h"

/* Appends the encoding of `message` to `out`. Returns false, with `out->failed` set, if memory runs
 * out. Any thread may call it. */
TOPO_MUST_USE bool rpc_encode(const ProtobufCMessage *message, topo_buf *out);
