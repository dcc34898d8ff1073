#include "client/lib/message.h"

#include <stdio.h>
#include <string.h>

#include "grpc/health/v1/health.pb-c.h"
#include "topod/v1/admin_service.pb-c.h"
#include "topod/v1/membership_service.pb-c.h"
#include "topod/v1/topology_service.pb-c.h"

size_t client_value_size(const ProtobufCFieldDescriptor *field) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return sizeof(uint64_t);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    default:
        return sizeof(uint32_t);
    }
}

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

/* What is paged is a reply's first repeated field, unless it lies deeper. */
static const char *paged_path(const ProtobufCMessageDescriptor *type) {
    if (type == &topod__v1__get_tensor_response__descriptor)
        return "tensor.shards";
    if (type == &topod__v1__get_devices_response__descriptor)
        return "devices.device";
    for (unsigned i = 0; i < type->n_fields; i++)
        if (type->fields[i].label == PROTOBUF_C_LABEL_REPEATED)
            return type->fields[i].name;
    return "";
}

bool client_join_page(ProtobufCMessage *joined, const ProtobufCMessage *page, size_t *capacity,
                      topo_arena *arena) {
    const char *path = paged_path(page->descriptor);
    ProtobufCMessage *from, *to;
    const ProtobufCFieldDescriptor *field = client_field(page, path, NULL, &from);
    size_t added = field ? *CLIENT_AT(size_t, from, field->quantifier_offset) : 0;
    if (added == 0)
        return true;
    if (!client_field(joined, path, arena, &to))
        return false;

    size_t size = client_value_size(field);
    size_t *count = CLIENT_AT(size_t, to, field->quantifier_offset);
    char **items = CLIENT_AT(char *, to, field->offset);
    if (*count + added > *capacity) {
        *capacity = 2 * *count + added;
        char *grown = topo_arena_calloc(arena, *capacity, size);
        if (!grown)
            return false;
        if (*count > 0)
            memcpy(grown, *items, *count * size);
        *items = grown;
    }
    memcpy(*items + *count * size, *CLIENT_AT(char *, from, field->offset), added * size);
    *count += added;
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
