/* The daemon's own schemas, as protoc described them at build time. Any thread may search them. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "descriptor/descriptor.pb-c.h"

/* Encoded FileDescriptorProtos, in an arena: one file, and then all that it imports. */
typedef struct {
    ProtobufCBinaryData *items;
    size_t count;
} srv_schema_files;

/* Both fail with NOT_FOUND, or for want of memory. A symbol is the full name of a message, field,
 * enum, service or method. */
TOPO_MUST_USE bool srv_schema_by_path(const char *path, topo_arena *arena, srv_schema_files *out,
                                      topo_error *error);
TOPO_MUST_USE bool srv_schema_by_symbol(const char *symbol, topo_arena *arena,
                                        srv_schema_files *out, topo_error *error);
