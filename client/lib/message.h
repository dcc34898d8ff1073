/* protobuf-c messages, handled through their descriptors. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/error.h"

/* What lies `offset` bytes into a struct. */
#define CLIENT_AT(type, base, offset) ((type *)(void *)((char *)(base) + (offset)))

/* A message with its defaults; a copy that shares what `message` points to. NULL without memory. */
TOPO_MUST_USE void *client_message_new(const ProtobufCMessageDescriptor *type, topo_arena *arena);
TOPO_MUST_USE void *client_message_copy(const ProtobufCMessage *message, topo_arena *arena);

/* The field at a dotted `path`, such as "worker.rank", with the message that has it in `*owner`.
 * NULL if there is no such field, or a message on the way is absent. Given an `arena`, absent
 * messages are made in it. */
const ProtobufCFieldDescriptor *client_field(const ProtobufCMessage *message, const char *path,
                                             topo_arena *arena, ProtobufCMessage **owner);

/* The value of the singular field at `path`, if it is there and of that `type`; or else NULL. */
void *client_member(const ProtobufCMessage *message, const char *path, ProtobufCType type);

/* The same for a string and a uint64, with "" and 0 for what is not there. */
const char *client_string(const ProtobufCMessage *message, const char *path);
uint64_t client_u64(const ProtobufCMessage *message, const char *path);

/* Gives the first of a reply's pages the items of them all. False without memory. */
TOPO_MUST_USE bool client_join_pages(ProtobufCMessage *const *pages, size_t count,
                                     topo_arena *arena);

typedef struct {
    char path[128]; /* "/topod.v1.TopologyService/GetRank" */
    const ProtobufCMessageDescriptor *reply;
} client_method;

/* Finds the method that takes `request`. Health's Check and Watch take the same one, which
 * `streams` tells apart. */
TOPO_MUST_USE bool client_method_of(const ProtobufCMessage *request, bool streams,
                                    client_method *out, topo_error *error);
