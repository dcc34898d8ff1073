#include "rpc/field.h"

#include <ctype.h>
#include <string.h>

#include "rpc/protobuf.h"

bool rpc_field_is_signed(const ProtobufCFieldDescriptor *field) {
    return field->type <= PROTOBUF_C_TYPE_SFIXED64 || field->type == PROTOBUF_C_TYPE_ENUM;
}

static const void *member(const ProtobufCMessage *message, unsigned offset) {
    return (const char *)message + offset;
}

bool rpc_field_is_present(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF &&
        *(const uint32_t *)member(message, field->quantifier_offset) != field->id)
        return false;
    return field->label == PROTOBUF_C_LABEL_REPEATED || field->type != PROTOBUF_C_TYPE_MESSAGE ||
           *(void *const *)member(message, field->offset);
}

bool rpc_field_is_zero(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
    if (!rpc_field_is_present(message, field) || !rpc_field_count(message, field))
        return true;
    if (field->label == PROTOBUF_C_LABEL_REPEATED || field->type == PROTOBUF_C_TYPE_MESSAGE ||
        field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        return false;
    const void *value = member(message, field->offset);
    if (field->type == PROTOBUF_C_TYPE_STRING)
        return !*(char *const *)value || !**(char *const *)value;
    if (field->type == PROTOBUF_C_TYPE_BYTES)
        return !((const ProtobufCBinaryData *)value)->len;
    return !rpc_field_integer(field, value);
}

size_t rpc_field_count(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return 1;
    return *(const size_t *)member(message, field->quantifier_offset);
}

const void *rpc_field_value(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                            size_t index) {
    const void *at = member(message, field->offset);
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return at;
    return *(char *const *)at + index * rpc_value_size(field->type);
}

uint64_t rpc_field_integer(const ProtobufCFieldDescriptor *field, const void *value) {
    if (rpc_value_size(field->type) == sizeof(uint64_t))
        return *(const uint64_t *)value;
    if (rpc_field_is_signed(field))
        return (uint64_t)(int64_t) * (const int32_t *)value;
    return *(const uint32_t *)value;
}

const char *rpc_enum_short_name(const ProtobufCEnumDescriptor *type, const char *name) {
    const char *zero = type->values[0].name, *suffix = strstr(zero, "UNSPECIFIED");
    size_t length = suffix ? (size_t)(suffix - zero) : 0;
    return strncmp(name, zero, length) == 0 ? name + length : name;
}

void rpc_append_enum(topo_buf *out, const ProtobufCEnumDescriptor *type, int number) {
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(type, number);
    if (!value) {
        topo_buf_printf(out, "%d", number);
        return;
    }
    for (const char *at = rpc_enum_short_name(type, value->name); *at; at++)
        topo_buf_putc(out, (char)tolower((unsigned char)*at));
}
