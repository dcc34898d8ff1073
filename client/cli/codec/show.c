#include "client/cli/codec/show.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "rpc/field.h"

static void append_value(topo_buf *out, const ProtobufCFieldDescriptor *field, const void *value) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        cli_append_message(out, *(ProtobufCMessage *const *)value);
        break;
    case PROTOBUF_C_TYPE_STRING: {
        const char *text = *(char *const *)value;
        if (*text && !strpbrk(text, " \""))
            topo_buf_puts(out, text);
        else
            topo_append_json_string(out, text);
        break;
    }
    case PROTOBUF_C_TYPE_BYTES:
        topo_buf_printf(out, "(%zu bytes)", ((const ProtobufCBinaryData *)value)->len);
        break;
    case PROTOBUF_C_TYPE_BOOL:
        topo_buf_puts(out, rpc_field_integer(field, value) ? "true" : "false");
        break;
    case PROTOBUF_C_TYPE_ENUM:
        rpc_append_enum(out, field->descriptor, *(const int *)value);
        break;
    default:
        if (rpc_field_is_signed(field))
            topo_buf_printf(out, "%" PRId64, (int64_t)rpc_field_integer(field, value));
        else
            topo_buf_printf(out, "%" PRIu64, rpc_field_integer(field, value));
    }
}

void cli_append_field(topo_buf *out, const ProtobufCMessage *message,
                      const ProtobufCFieldDescriptor *field) {
    bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
    topo_buf_puts(out, repeated ? "[" : "");
    for (size_t i = 0; i < rpc_field_count(message, field); i++) {
        topo_buf_puts(out, i ? ", " : "");
        append_value(out, field, rpc_field_value(message, field, i));
    }
    topo_buf_puts(out, repeated ? "]" : "");
}

void cli_append_message(topo_buf *out, const ProtobufCMessage *message) {
    const char *separator = "";
    topo_buf_putc(out, '{');
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (rpc_field_is_zero(message, field))
            continue;
        topo_buf_printf(out, "%s%s: ", separator, field->name);
        cli_append_field(out, message, field);
        separator = ", ";
    }
    topo_buf_putc(out, '}');
}
