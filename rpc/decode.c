#include "rpc/decode.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "base/text.h"
#include "rpc/protobuf.h"

#define MAX_FIELD_NUMBER ((1U << 29) - 1)
#define MAX_FIELDS 256 /* in one message type */

/* What unpacking may allocate in all. Real messages take up to about 20 times their bytes. */
#define BUDGET_BASE ((size_t)1 << 20)
#define BUDGET_FACTOR 32

typedef struct {
    const uint8_t *at, *end;
} reader;

/* A message that is being checked. The chain of parents gives an error its path. */
typedef struct scope {
    const struct scope *parent;
    const ProtobufCMessageDescriptor *type;
    const ProtobufCMessageDescriptor *strict_type;
    bool strict;
    unsigned depth;
    const uint8_t *start;                  /* of the message */
    const uint8_t *field_start;            /* of the field in hand */
    const ProtobufCFieldDescriptor *field; /* in hand; NULL if it is unknown */
    topo_error *error;
} scope;

/* A field as it lies on the wire. */
typedef struct {
    uint32_t number;
    ProtobufCWireType wire_type;
    uint64_t varint;
    reader bytes;
} wire_field;

static inline bool read_varint(reader *in, uint64_t *out) {
    uint64_t value = 0;
    for (unsigned i = 0; i < RPC_VARINT_MAX && in->at < in->end; i++) {
        uint8_t byte = *in->at++;
        value |= (uint64_t)(byte & 0x7F) << (7 * i);
        if (byte < 0x80) {
            *out = value;
            return i < RPC_VARINT_MAX - 1 || byte <= 1;
        }
    }
    return false;
}

/* Returns what is wrong, or NULL. */
static const char *read_field(reader *in, wire_field *out) {
    uint64_t tag;
    if (!read_varint(in, &tag) || tag >> 3 == 0 || tag >> 3 > MAX_FIELD_NUMBER)
        return "it has a malformed tag";
    *out = (wire_field){.number = (uint32_t)(tag >> 3), .wire_type = (ProtobufCWireType)(tag & 7)};
    uint64_t size;
    switch (out->wire_type) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        return read_varint(in, &out->varint) ? NULL : "it has a malformed number";
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        size = 4;
        break;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        size = 8;
        break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        if (!read_varint(in, &size))
            return "it has a malformed length";
        break;
    default:
        return "it has a group, or a wire type that does not exist";
    }
    if (size > (size_t)(in->end - in->at))
        return "it ends in the middle of a field";
    out->bytes = (reader){in->at, in->at + size};
    in->at += size;
    return NULL;
}

/* Counted only for an error, so that checking needs no counter for each repeated field. */
static size_t index_of_field(const scope *message) {
    reader earlier = {message->start, message->field_start};
    size_t index = 0;
    wire_field wire;
    while (earlier.at < earlier.end && !read_field(&earlier, &wire))
        index += wire.number == message->field->id;
    return index;
}

static void append_path(topo_buf *out, const scope *message) {
    if (message->parent)
        append_path(out, message->parent);
    const ProtobufCFieldDescriptor *field = message->field;
    if (!field)
        return;
    topo_buf_printf(out, "%s%s", out->size ? "." : "", field->name);
    if (field->label == PROTOBUF_C_LABEL_REPEATED &&
        rpc_wire_type(field->type) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        topo_buf_printf(out, "[%zu]", index_of_field(message));
}

TOPO_PRINTF(2, 3) static bool refuse(const scope *message, const char *format, ...) {
    va_list args;
    va_start(args, format);
    topo_error_setv(message->error, TOPO_INVALID_ARGUMENT, format, args);
    va_end(args);
    topo_buf path = {0};
    append_path(&path, message);
    if (path.size)
        topo_error_prefix(message->error, "%s", path.data);
    topo_buf_fini(&path);
    return false;
}

/* protobuf-c would drop the high bits, and rank 2^32 + 1 would get rank 1's answer. */
static bool check_number(const scope *message, uint64_t value) {
    if (value <= UINT32_MAX)
        return true;
    ProtobufCType type = message->field->type;
    bool is_signed = type == PROTOBUF_C_TYPE_INT32 || type == PROTOBUF_C_TYPE_ENUM;
    if (is_signed ? value < (uint64_t)INT32_MIN
                  : type == PROTOBUF_C_TYPE_UINT32 || type == PROTOBUF_C_TYPE_SINT32)
        return refuse(message, "%" PRIu64 " does not fit in 32 bits", value);
    return true;
}

static bool check_packed(const scope *message, ProtobufCWireType element, reader in) {
    if (element != PROTOBUF_C_WIRE_TYPE_VARINT)
        return (in.end - in.at) % (element == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8) == 0 ||
               refuse(message, "the list ends in the middle of a number");
    while (in.at < in.end) {
        uint64_t value;
        if (!read_varint(&in, &value))
            return refuse(message, "the list has a malformed number");
        if (!check_number(message, value))
            return false;
    }
    return true;
}

static bool check_string(const scope *message, reader in) {
    size_t size = (size_t)(in.end - in.at);
    if (memchr(in.at, '\0', size))
        return refuse(message, "the text has a NUL character");
    return topo_utf8_valid((const char *)in.at, size) || refuse(message, "the text is not UTF-8");
}

static bool check_message(scope *message, reader in);

static bool check_child(const scope *message, reader in) {
    if (message->depth == RPC_DECODE_MAX_DEPTH)
        return refuse(message, "messages nest more than %d deep", RPC_DECODE_MAX_DEPTH);
    scope child = *message;
    child.parent = message;
    child.type = message->field->descriptor;
    child.depth++;
    return check_message(&child, in);
}

static bool check_value(const scope *message, const wire_field *wire) {
    const ProtobufCFieldDescriptor *field = message->field;
    ProtobufCWireType expected = rpc_wire_type(field->type);
    if (wire->wire_type != expected) {
        if (wire->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED &&
            field->label == PROTOBUF_C_LABEL_REPEATED)
            return check_packed(message, expected, wire->bytes);
        return refuse(message, "it has wire type %d, not %d; is the message a %s?",
                      (int)wire->wire_type, (int)expected, message->type->name);
    }
    if (field->type == PROTOBUF_C_TYPE_STRING)
        return check_string(message, wire->bytes);
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        return check_child(message, wire->bytes);
    return check_number(message, wire->varint);
}

/* Notes the field in hand in `seen`, if it is a singular sub-message. */
static bool check_not_repeated(const scope *message, uint64_t *seen) {
    const ProtobufCFieldDescriptor *field = message->field;
    if (field->type != PROTOBUF_C_TYPE_MESSAGE || field->label == PROTOBUF_C_LABEL_REPEATED)
        return true;
    size_t index = (size_t)(field - message->type->fields) % MAX_FIELDS;
    uint64_t bit = (uint64_t)1 << index % 64;
    if (seen[index / 64] & bit)
        return refuse(message, "it is sent more than once; merge the parts before sending");
    seen[index / 64] |= bit;
    return true;
}

static bool check_message(scope *message, reader in) {
    const ProtobufCMessageDescriptor *type = message->type;
    uint64_t seen[MAX_FIELDS / 64] = {0};
    message->strict |= type == message->strict_type;
    message->start = in.at;
    while (in.at < in.end) {
        message->field_start = in.at;
        message->field = NULL;
        wire_field wire;
        const char *fault = read_field(&in, &wire);
        if (fault)
            return refuse(message, "not a valid %s: %s", type->name, fault);
        message->field = protobuf_c_message_descriptor_get_field(type, wire.number);
        if (!message->field && message->strict)
            return refuse(message,
                          "unknown field %" PRIu32 " in %s, which cannot safely be ignored; "
                          "leave it out, or upgrade topod",
                          wire.number, type->name);
        if (message->field && !(check_not_repeated(message, seen) && check_value(message, &wire)))
            return false;
    }
    return true;
}

typedef struct {
    topo_arena *arena;
    size_t left;
    bool over_budget;
    bool out_of_memory;
} budget;

static void *budget_alloc(void *context, size_t size) {
    budget *memory = context;
    if (size > memory->left) {
        memory->over_budget = true;
        return NULL;
    }
    memory->left -= size;
    void *bytes = topo_arena_alloc(memory->arena, size);
    memory->out_of_memory |= !bytes;
    return bytes;
}

static void budget_free(void *context, void *bytes) {
    (void)context;
    (void)bytes;
}

void *rpc_decode(const ProtobufCMessageDescriptor *type, const ProtobufCMessageDescriptor *strict,
                 const void *bytes, size_t size, topo_arena *arena, topo_error *error) {
    const uint8_t *start = size ? bytes : (const uint8_t *)"";
    scope root = {.type = type, .strict_type = strict, .depth = 1, .error = error};
    if (!check_message(&root, (reader){start, start + size}))
        return NULL;

    size_t allowed = BUDGET_BASE + BUDGET_FACTOR * size;
    budget memory = {.arena = arena, .left = allowed};
    ProtobufCAllocator allocator = {budget_alloc, budget_free, &memory};
    void *message = protobuf_c_message_unpack(type, &allocator, size, start);
    if (message)
        return message;
    if (memory.over_budget)
        topo_error_set(error, TOPO_RESOURCE_EXHAUSTED,
                       "a %s of %zu bytes has so many parts that it would take more than the limit "
                       "of %zu bytes of memory",
                       type->name, size, allowed);
    else if (memory.out_of_memory)
        topo_error_set(error, TOPO_RESOURCE_EXHAUSTED, "out of memory");
    else
        topo_error_set(error, TOPO_INVALID_ARGUMENT, "not a valid %s", type->name);
    return NULL;
}
