/* Messages of any type, in which each field of the schema is set half the time. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "tests/unit/test.h"

/* `depth` starts at 0. */
static ProtobufCMessage *random_message(const ProtobufCMessageDescriptor *type, topo_arena *arena,
                                        uint64_t *seed, int depth);

/* Returns the size of the value. */
static size_t put_random(const ProtobufCFieldDescriptor *field, void *to, topo_arena *arena,
                         uint64_t *seed, int depth) {
    static char filler[400];
    memset(filler, 'x', sizeof filler - 1);
    size_t length = test_random(seed, test_random(seed, 4) ? 4 : sizeof filler);
    uint64_t bits = test_random(seed, UINT64_MAX) >> test_random(seed, 64);
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        *(ProtobufCMessage **)to = random_message(field->descriptor, arena, seed, depth + 1);
        return sizeof(void *);
    case PROTOBUF_C_TYPE_STRING:
        *(char **)to = filler + sizeof filler - 1 - length;
        return sizeof(void *);
    case PROTOBUF_C_TYPE_BYTES:
        *(ProtobufCBinaryData *)to = (ProtobufCBinaryData){length, (uint8_t *)filler};
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        *(uint64_t *)to = bits;
        return sizeof(uint64_t);
    default:
        *(uint32_t *)to = (uint32_t)bits;
        return sizeof(uint32_t);
    }
}

static ProtobufCMessage *random_message(const ProtobufCMessageDescriptor *type, topo_arena *arena,
                                        uint64_t *seed, int depth) {
    char *message = topo_arena_alloc(arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    for (unsigned i = 0; depth < 4 && i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        void *member = message + field->offset;
        void *quantifier = message + field->quantifier_offset;
        if (test_random(seed, 2))
            continue;
        if (field->label != PROTOBUF_C_LABEL_REPEATED) {
            put_random(field, member, arena, seed, depth);
            if (field->quantifier_offset)
                *(uint32_t *)quantifier = field->id;
            continue;
        }
        size_t count = test_random(seed, field->type == PROTOBUF_C_TYPE_MESSAGE ? 3 : 40);
        char *next = *(void **)member = topo_arena_calloc(arena, count, 16);
        *(size_t *)quantifier = count;
        while (count--)
            next += put_random(field, next, arena, seed, depth);
    }
    return (ProtobufCMessage *)message;
}
