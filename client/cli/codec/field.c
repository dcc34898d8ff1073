#include "client/cli/codec/field.h"

#include <string.h>

bool cli_field_is_signed(const ProtobufCFieldDescriptor *field) {
    return field->type <= PROTOBUF_C_TYPE_SFIXED64 || field->type == PROTOBUF_C_TYPE_ENUM;
}

static const void *member(const ProtobufCMessage *message, unsigned offset) {
    return (const char *)message + offset;
}

bool cli_field_is_present(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF &&
        *(const uint32_t *)member(message, field->quantifier_offset) != field->id)
        return false;
    return field->label == PROTOBUF_C_LABEL_REPEATED || field->type != PROTOBUF_C_TYPE_MESSAGE ||
           *(void *const *)member(message, field->offset);
}

bool cli_field_is_zero(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
    if (!cli_field_is_present(message, field) || !cli_field_count(message, field))
        return true;
    if (field->label == PROTOBUF_C_LABEL_REPEATED || field->type == PROTOBUF_C_TYPE_MESSAGE ||
        field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        return false;
    const void *value = member(message, field->offset);
    if (field->type == PROTOBUF_C_TYPE_STRING)
        return !*(char *const *)value || !**(char *const *)value;
    if (field->type == PROTOBUF_C_TYPE_BYTES)
        return !((const ProtobufCBinaryData *)value)->len;
    return !cli_field_integer(field, value);
}

size_t cli_field_count(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return 1;
    return *(const size_t *)member(message, field->quantifier_offset);
}

const void *cli_field_value(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                            size_t index) {
    const void *at = member(message, field->offset);
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return at;
    return *(char *const *)at + index * client_value_size(field);
}

uint64_t cli_field_integer(const ProtobufCFieldDescriptor *field, const void *value) {
    if (client_value_size(field) == sizeof(uint64_t))
        return *(const uint64_t *)value;
    if (cli_field_is_signed(field))
        return (uint64_t)(int64_t) * (const int32_t *)value;
    return *(const uint32_t *)value;
}

const char *cli_enum_short_name(const ProtobufCEnumDescriptor *type, const char *name) {
    const char *zero = type->values[0].name, *suffix = strstr(zero, "UNSPECIFIED");
    size_t length = suffix ? (size_t)(suffix - zero) : 0;
    return strncmp(name, zero, length) == 0 ? name + length : name;
}
