/* Messages whose schema the load generator does not know, and files of them: each is a 32-bit
 * little-endian length and its bytes. Any failure ends the program. */
#pragma once

#include "rpc/decode.h"

/* A type without fields, in which everything is an unknown field and so is kept as it came. */
extern const ProtobufCMessageDescriptor opaque_type;

typedef struct {
    topo_buf *items;
    size_t count;
} message_list;

message_list messages_new(size_t count);
message_list messages_read(const char *path);
void messages_write(message_list list, const char *path);
