/* Any value on one short line, for people: {dim: 0, axes: [tp], rule: even}. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "rpc/field.h"

/* Appends the fields of `message` that are set, in braces. */
void cli_append_message(topo_buf *out, const ProtobufCMessage *message);

/* Appends the value of a field that is present; a repeated one, in brackets. */
void cli_append_field(topo_buf *out, const ProtobufCMessage *message,
                      const ProtobufCFieldDescriptor *field);
