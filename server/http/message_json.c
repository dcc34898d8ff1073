#include "server/http/message_json.h"

#include <inttypes.h>

#include "base/text.h"

/* Appends the value at position `index` of the array at `values`. */
static void append_value(topo_buf *out, const ProtobufCFieldDescriptor *field, const void *values,
                         size_t index) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_UINT32:
        topo_buf_printf(out, "%" PRIu32, ((const uint32_t *)values)[index]);
        break;
    case PROTOBUF_C_TYPE_UINT64:
        topo_buf_printf(out, "%" PRIu64, ((const uint64_t *)values)[index]);
        break;
    case PROTOBUF_C_TYPE_INT64:
        topo_buf_printf(out, "%" PRId64, ((const int64_t *)values)[index]);
        break;
    case PROTOBUF_C_TYPE_BOOL:
        topo_buf_puts(out, ((const protobuf_c_boolean *)values)[index] ? "true" : "false");
        break;
    case PROTOBUF_C_TYPE_ENUM: {
        const ProtobufCEnumValue *value =
            protobuf_c_enum_descriptor_get_value(field->descriptor, ((const int *)values)[index]);
        topo_append_json_string(out, value ? value->name : "");
        break;
    }
    case PROTOBUF_C_TYPE_STRING: {
        const char *text = ((char *const *)values)[index];
        topo_append_json_string(out, text ? text : "");
        break;
    }
    case PROTOBUF_C_TYPE_MESSAGE:
        srv_append_message_json(out, ((ProtobufCMessage *const *)values)[index]);
        break;
    default:
        topo_buf_puts(out, "null");
    }
}

static void append_field(topo_buf *out, const ProtobufCFieldDescriptor *field, const char *base) {
    const void *member = base + field->offset;
    topo_buf_printf(out, "\"%s\":", field->name);
    if (field->label != PROTOBUF_C_LABEL_REPEATED) {
        append_value(out, field, member, 0);
        return;
    }
    size_t count = *(const size_t *)(const void *)(base + field->quantifier_offset);
    topo_buf_putc(out, '[');
    for (size_t i = 0; i < count; i++) {
        topo_buf_puts(out, i > 0 ? "," : "");
        append_value(out, field, *(void *const *)member, i);
    }
    topo_buf_putc(out, ']');
}

void srv_append_message_json(topo_buf *out, const ProtobufCMessage *message) {
    if (!message) {
        topo_buf_puts(out, "null");
        return;
    }
    const char *separator = "";
    topo_buf_putc(out, '{');
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
            continue;
        topo_buf_puts(out, separator);
        append_field(out, field, (const char *)message);
        separator = ",";
    }
    topo_buf_putc(out, '}');
}
