/* A reply message as the page reads it: JSON with the .proto file's field names and zero values. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/buf.h"

/* As rpc/write.h has it. A NULL message is null. */
void srv_append_message_json(topo_buf *out, const ProtobufCMessage *message);
