/* One pass over protobuf-c's descriptors, straight into the buffer.
 *
 * protobuf-c walks a message twice, to size it and to pack it, and for a typical reply that costs
 * more than computing the answer. Here a length is guessed to take one byte, and the rare longer
 * one moves its contents along. The cursor is passed and returned so that it stays in a register;
 * NULL means that memory has run out.
 */
#include "rpc/encode.h"

#include <endian.h>
#include <stdint.h>
#include <string.h>

#include "rpc/protobuf.h"

/* Room for a tag and one number or length. */
#define FIELD_ROOM ((size_t)2 * RPC_VARINT_MAX)
#define LEAST_GROWTH 256

#define INLINE static inline __attribute__((always_inline))

static size_t offset_of(const topo_buf *out, const uint8_t *at) {
    return (size_t)(at - (const uint8_t *)out->data);
}

__attribute__((cold)) static uint8_t *grow(topo_buf *out, size_t offset, size_t size) {
    out->size = offset;
    return topo_buf_extend(out, TOPO_MAX(size, LEAST_GROWTH));
}

/* Makes sure of `size` bytes at the cursor, and of the buffer's NUL after them. */
INLINE uint8_t *reserve(topo_buf *out, uint8_t *at, size_t size) {
    size_t offset = offset_of(out, at);
    return size < out->capacity - offset ? at : grow(out, offset, size);
}

INLINE uint32_t load32(const void *value) {
    uint32_t bits;
    memcpy(&bits, value, sizeof bits);
    return bits;
}

INLINE uint64_t load64(const void *value) {
    uint64_t bits;
    memcpy(&bits, value, sizeof bits);
    return bits;
}

INLINE uint8_t *put_number(uint8_t *at, ProtobufCType type, const void *value) {
    switch (type) {
    case PROTOBUF_C_TYPE_UINT32:
        return rpc_put_varint(at, load32(value));
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64:
        return rpc_put_varint(at, load64(value));
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_ENUM:
        return rpc_put_varint(at, (uint64_t)(int64_t)(int32_t)load32(value));
    case PROTOBUF_C_TYPE_BOOL:
        return rpc_put_varint(at, load32(value) != 0);
    case PROTOBUF_C_TYPE_SINT32:
        return rpc_put_varint(at, load32(value) << 1 ^ (0 - (load32(value) >> 31)));
    case PROTOBUF_C_TYPE_SINT64:
        return rpc_put_varint(at, load64(value) << 1 ^ (0 - (load64(value) >> 63)));
    case PROTOBUF_C_TYPE_SFIXED32:
    case PROTOBUF_C_TYPE_FIXED32:
    case PROTOBUF_C_TYPE_FLOAT:
        return mempcpy(at, &(uint32_t){htole32(load32(value))}, sizeof(uint32_t));
    default:
        return mempcpy(at, &(uint64_t){htole64(load64(value))}, sizeof(uint64_t));
    }
}

INLINE uint8_t *put_bytes(topo_buf *out, uint8_t *at, const void *bytes, size_t size) {
    at = reserve(out, at, size);
    return at && size ? mempcpy(at, bytes, size) : at;
}

static uint8_t *widen_length(topo_buf *out, uint8_t *at, size_t start) {
    uint8_t length[RPC_VARINT_MAX];
    size_t size = offset_of(out, at) - start;
    size_t width = (size_t)(rpc_put_varint(length, size) - length);
    if (!(at = reserve(out, at, width)))
        return NULL;
    memmove(out->data + start + width - 1, out->data + start, size);
    memcpy(out->data + start - 1, length, width);
    return at + width - 1;
}

/* Fills in the length of what was written from `start` on, in the byte left for it before that. */
INLINE uint8_t *close_length(topo_buf *out, uint8_t *at, size_t start) {
    size_t size = offset_of(out, at) - start;
    if (size >= 0x80)
        return widen_length(out, at, start);
    out->data[start - 1] = (char)size;
    return at;
}

static uint8_t *put_message(topo_buf *out, uint8_t *at, const ProtobufCMessage *message);

INLINE uint8_t *put_field(topo_buf *out, uint8_t *at, uint32_t number, ProtobufCType type,
                          const void *value) {
    if (!(at = reserve(out, at, FIELD_ROOM)))
        return NULL;
    at = rpc_put_tag(at, number, rpc_wire_type(type));
    if (type == PROTOBUF_C_TYPE_MESSAGE) {
        const ProtobufCMessage *child = *(const ProtobufCMessage *const *)value;
        size_t start = offset_of(out, ++at);
        if (child)
            at = put_message(out, at, child);
        return at ? close_length(out, at, start) : NULL;
    }
    if (type == PROTOBUF_C_TYPE_STRING) {
        const char *text = *(const char *const *)value;
        size_t size = text ? strlen(text) : 0;
        return put_bytes(out, rpc_put_varint(at, size), text, size);
    }
    if (type == PROTOBUF_C_TYPE_BYTES) {
        const ProtobufCBinaryData *bytes = value;
        return put_bytes(out, rpc_put_varint(at, bytes->len), bytes->data, bytes->len);
    }
    return put_number(at, type, value);
}

INLINE uint8_t *put_list(topo_buf *out, uint8_t *at, const ProtobufCFieldDescriptor *field,
                         ProtobufCType type, const char *values, size_t count) {
    size_t stride = rpc_value_size(type);
    if (!(field->flags & PROTOBUF_C_FIELD_FLAG_PACKED)) {
        for (size_t i = 0; at && i < count; i++)
            at = put_field(out, at, field->id, type, values + i * stride);
        return at;
    }
    if (!(at = reserve(out, at, FIELD_ROOM)))
        return NULL;
    at = rpc_put_tag(at, field->id, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) + 1;
    size_t start = offset_of(out, at);
    for (size_t i = 0; i < count; i++) {
        if (!(at = reserve(out, at, RPC_VARINT_MAX)))
            return NULL;
        at = put_number(at, type, values + i * stride);
    }
    return close_length(out, at, start);
}

INLINE bool is_zero(ProtobufCType type, const void *value) {
    switch (type) {
    case PROTOBUF_C_TYPE_STRING:
        return !*(const char *const *)value || !**(const char *const *)value;
    case PROTOBUF_C_TYPE_MESSAGE:
        return !*(const void *const *)value;
    case PROTOBUF_C_TYPE_BYTES:
        return ((const ProtobufCBinaryData *)value)->len == 0;
    case PROTOBUF_C_TYPE_FLOAT:
        return *(const float *)value == 0;
    case PROTOBUF_C_TYPE_DOUBLE:
        return *(const double *)value == 0;
    default:
        return (rpc_value_size(type) == sizeof(uint64_t) ? load64(value) : load32(value)) == 0;
    }
}

/* For a oneof's member, or a proto2 field that is not repeated. */
static bool is_set(const ProtobufCFieldDescriptor *field, const char *message) {
    if (field->label == PROTOBUF_C_LABEL_REQUIRED)
        return true;
    bool in_oneof = field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
    if (in_oneof && load32(message + field->quantifier_offset) != field->id)
        return false;
    if (field->type != PROTOBUF_C_TYPE_MESSAGE && field->type != PROTOBUF_C_TYPE_STRING)
        return in_oneof || load32(message + field->quantifier_offset);
    const void *pointer = *(const void *const *)(const void *)(message + field->offset);
    return pointer && pointer != field->default_value;
}

/* A proto3 field that is neither repeated nor in a oneof, and so is left out if it is zero. */
INLINE bool is_plain(const ProtobufCFieldDescriptor *field) {
    return field->label == PROTOBUF_C_LABEL_NONE && !(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF);
}

INLINE size_t count_of(const ProtobufCFieldDescriptor *field, const char *message) {
    return *(const size_t *)(const void *)(message + field->quantifier_offset);
}

/* `type` is the field's, given apart so that a constant makes a version for that type alone. */
INLINE uint8_t *put_member(topo_buf *out, uint8_t *at, const ProtobufCFieldDescriptor *field,
                           ProtobufCType type, const char *message) {
    const void *value = message + field->offset;
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return put_list(out, at, field, type, *(const char *const *)value,
                        count_of(field, message));
    if (is_plain(field) ? is_zero(type, value) : !is_set(field, message))
        return at;
    return put_field(out, at, field->id, type, value);
}

__attribute__((cold)) static uint8_t *put_unknown_fields(topo_buf *out, uint8_t *at,
                                                         const ProtobufCMessage *message) {
    for (unsigned i = 0; at && i < message->n_unknown_fields; i++) {
        const ProtobufCMessageUnknownField *field = &message->unknown_fields[i];
        if ((at = reserve(out, at, FIELD_ROOM)))
            at = put_bytes(out, rpc_put_tag(at, field->tag, field->wire_type), field->data,
                           field->len);
    }
    return at;
}

/* Apart, so that the loop over a message's numbers keeps all that it needs in registers. */
__attribute__((noinline)) static uint8_t *put_any_member(topo_buf *out, uint8_t *at,
                                                         const ProtobufCFieldDescriptor *field,
                                                         const char *message) {
    /* The types that replies are mostly made of. */
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        return put_member(out, at, field, PROTOBUF_C_TYPE_MESSAGE, message);
    if (field->type == PROTOBUF_C_TYPE_STRING)
        return put_member(out, at, field, PROTOBUF_C_TYPE_STRING, message);
    if (field->type == PROTOBUF_C_TYPE_UINT64)
        return put_member(out, at, field, PROTOBUF_C_TYPE_UINT64, message);
    if (field->type == PROTOBUF_C_TYPE_UINT32)
        return put_member(out, at, field, PROTOBUF_C_TYPE_UINT32, message);
    return put_member(out, at, field, field->type, message);
}

/* At the top of the loop there is room for every field to be a number. */
static uint8_t *put_message(topo_buf *out, uint8_t *at, const ProtobufCMessage *message) {
    const char *base = (const char *)message;
    const ProtobufCFieldDescriptor *field = message->descriptor->fields;
    const ProtobufCFieldDescriptor *end = field + message->descriptor->n_fields;
    size_t room = message->descriptor->n_fields * FIELD_ROOM;
    if (!(at = reserve(out, at, room)))
        return NULL;
    for (; field != end; field++) {
        if (field->type == PROTOBUF_C_TYPE_UINT32 && is_plain(field)) {
            uint32_t value = load32(base + field->offset);
            if (value)
                at = rpc_put_varint(rpc_put_tag(at, field->id, PROTOBUF_C_WIRE_TYPE_VARINT), value);
        } else if (field->label != PROTOBUF_C_LABEL_REPEATED || count_of(field, base)) {
            if (!(at = put_any_member(out, at, field, base)) || !(at = reserve(out, at, room)))
                return NULL;
        }
    }
    return message->n_unknown_fields ? put_unknown_fields(out, at, message) : at;
}

bool rpc_encode(const ProtobufCMessage *message, topo_buf *out) {
    size_t before = out->size;
    uint8_t *at = topo_buf_extend(out, 0);
    if (!at)
        return false;
    at = put_message(out, at, message);
    out->size = at ? offset_of(out, at) : before;
    out->data[out->size] = '\0';
    return at != NULL;
}
