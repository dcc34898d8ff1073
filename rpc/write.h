/* Any message as JSON or YAML. Fields have their .proto names, zero values are included, absent
 * sub-messages are not, and bytes are base64. Want of memory shows in the writer's `text`. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/writer.h"

/* As an object; or its fields, into the object that is open. */
void rpc_write_message(topo_writer *writer, const char *key, const ProtobufCMessage *message);
void rpc_write_fields(topo_writer *writer, const ProtobufCMessage *message);
