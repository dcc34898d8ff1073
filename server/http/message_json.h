/* A reply message as the page reads it: JSON with the .proto file's field names and zero values. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/buf.h"

/* Enum values appear by name. A NULL message is null, and so is a field of a type that no reply of
 * the page has: bytes, floats and the fixed-width integers. A oneof's members are left out. */
void srv_append_message_json(topo_buf *out, const ProtobufCMessage *message);
