#include "client/lib/message.h"

#include <stdio.h>
#include <string.h>

#include "grpc/health/v1/health.pb-c.h"
#include "rpc/protobuf.h"
#include "topod/v1/admin_service.pb-c.h"
#include "topod/v1/membership_service.pb-c.h"
#include "topod/v1/topology_service.pb-c.h"

void *client_message_new(const ProtobufCMessageDescriptor *type, topo_arena *arena) {
    void *message = topo_arena_alloc(arena, type->sizeof_message);
    if (message)
        protobuf_c_message_init(type, message);
    return message;
}

void *client_message_copy(const ProtobufCMessage *message, topo_arena *arena) {
    return topo_arena_copy(arena, message, message->descriptor->sizeof_message);
}

static const ProtobufCFieldDescriptor *find_field(const ProtobufCMessageDescriptor *type,
                                                  const char *name, size_t size) {
    for (unsigned i = 0; i < type->n_fields; i++)
        if (strncmp(type->fields[i].name, name, size) == 0 && !type->fields[i].name[size])
            return &type->fields[i];
    return NULL;
}

static bool is_singular(const ProtobufCFieldDescriptor *field, ProtobufCType type) {
    return field && field->type == type && field->label != PROTOBUF_C_LABEL_REPEATED;
}

const ProtobufCFieldDescriptor *client_field(const ProtobufCMessage *message, const char *path,
                                             topo_arena *arena, ProtobufCMessage **owner) {
    while (message) {
        size_t size = strcspn(path, ".");
        const ProtobufCFieldDescriptor *field = find_field(message->descriptor, path, size);
        if (!path[size]) {
            *owner = (ProtobufCMessage *)message;
            return field;
        }
        if (!is_singular(field, PROTOBUF_C_TYPE_MESSAGE))
            break;
        ProtobufCMessage **inner = CLIENT_AT(ProtobufCMessage *, message, field->offset);
        if (!*inner && arena)
            *inner = client_message_new(field->descriptor, arena);
        message = *inner;
        path += size + 1;
    }
    return NULL;
}

void *client_member(const ProtobufCMessage *message, const char *path, ProtobufCType type) {
    ProtobufCMessage *owner;
    const ProtobufCFieldDescriptor *field = client_field(message, path, NULL, &owner);
    return is_singular(field, type) ? CLIENT_AT(void, owner, field->offset) : NULL;
}

const char *client_string(const ProtobufCMessage *message, const char *path) {
    const char **value = client_member(message, path, PROTOBUF_C_TYPE_STRING);
    return value && *value ? *value : "";
}

uint64_t client_u64(const ProtobufCMessage *message, const char *path) {
    const uint64_t *value = client_member(message, path, PROTOBUF_C_TYPE_UINT64);
    return value ? *value : 0;
}

/* The items that `page` has of the repeated field at `path`, if any. */
static size_t items_of(const ProtobufCMessage *page, const char *path, const char **items) {
    ProtobufCMessage *owner;
    const ProtobufCFieldDescriptor *field = client_field(page, path, NULL, &owner);
    *items = field ? *CLIENT_AT(const char *, owner, field->offset) : NULL;
    return *items ? *CLIENT_AT(size_t, owner, field->quantifier_offset) : 0;
}

static bool join_field(ProtobufCMessage *const *pages, size_t page_count, const char *path,
                       topo_arena *arena) {
    const char *items;
    size_t total = 0;
    for (size_t i = 0; i < page_count; i++)
        total += items_of(pages[i], path, &items);
    ProtobufCMessage *owner;
    const ProtobufCFieldDescriptor *field = client_field(pages[0], path, arena, &owner);
    char *joined = field ? topo_arena_calloc(arena, total, rpc_value_size(field->type)) : NULL;
    if (!joined)
        return false;
    for (size_t i = 0, used = 0; i < page_count; i++) {
        size_t size = items_of(pages[i], path, &items) * rpc_value_size(field->type);
        if (size > 0)
            memcpy(joined + used, items, size);
        used += size;
    }
    *CLIENT_AT(char *, owner, field->offset) = joined;
    *CLIENT_AT(size_t, owner, field->quantifier_offset) = total;
    return true;
}

bool client_join_pages(ProtobufCMessage *const *pages, size_t count, topo_arena *arena) {
    /* What is paged is a reply's repeated fields, except in the two where it lies deeper. */
    const ProtobufCMessageDescriptor *type = pages[0]->descriptor;
    if (type == &topod__v1__get_tensor_response__descriptor)
        return join_field(pages, count, "tensor.shards", arena);
    if (type == &topod__v1__get_devices_response__descriptor)
        return join_field(pages, count, "devices.device", arena);
    for (unsigned i = 0; i < type->n_fields; i++)
        if (type->fields[i].label == PROTOBUF_C_LABEL_REPEATED &&
            !join_field(pages, count, type->fields[i].name, arena))
            return false;
    return true;
}

bool client_method_of(const ProtobufCMessage *request, bool streams, client_method *out,
                      topo_error *error) {
    static const ProtobufCServiceDescriptor *const services[] = {
        &topod__v1__topology_service__descriptor,
        &topod__v1__admin_service__descriptor,
        &topod__v1__membership_service__descriptor,
        &grpc__health__v1__health__descriptor,
    };
    for (size_t i = 0; i < TOPO_COUNT(services); i++) {
        unsigned count = services[i]->n_methods;
        for (unsigned j = 0; j < count; j++) {
            /* protobuf-c does not say which methods stream, but Watch is declared after Check. */
            const ProtobufCMethodDescriptor *method =
                &services[i]->methods[streams ? count - 1 - j : j];
            if (method->input != request->descriptor)
                continue;
            snprintf(out->path, sizeof out->path, "/%s/%s", services[i]->name, method->name);
            out->reply = method->output;
            return true;
        }
    }
    return topo_fail(error, TOPO_INTERNAL, "no method takes a %s", request->descriptor->name);
}
