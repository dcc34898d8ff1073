#include "rpc/write.h"

#include <openssl/evp.h>

#include "rpc/field.h"

/* Writes and frees `text`. */
static void write_made(topo_writer *writer, const char *key, topo_buf *text) {
    topo_write_text(writer, key, topo_buf_text(text));
    writer->text.failed |= text->failed;
    topo_buf_fini(text);
}

static void write_enum(topo_writer *writer, const char *key, const ProtobufCEnumDescriptor *type,
                       int number) {
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(type, number);
    if (!value) {
        topo_write_signed(writer, key, number);
    } else if (!writer->terse) {
        topo_write_text(writer, key, value->name);
    } else {
        topo_buf name = {0};
        rpc_append_enum(&name, type, number);
        write_made(writer, key, &name);
    }
}

static void write_bytes(topo_writer *writer, const char *key, const ProtobufCBinaryData *bytes) {
    topo_buf base64 = {0};
    if (topo_buf_extend(&base64, (bytes->len + 2) / 3 * 4))
        EVP_EncodeBlock((unsigned char *)base64.data, bytes->data, (int)bytes->len);
    write_made(writer, key, &base64);
}

static void write_value(topo_writer *writer, const char *key, const ProtobufCFieldDescriptor *field,
                        const void *value) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        rpc_write_message(writer, key, *(ProtobufCMessage *const *)value);
        break;
    case PROTOBUF_C_TYPE_STRING:
        topo_write_text(writer, key, *(char *const *)value ? *(char *const *)value : "");
        break;
    case PROTOBUF_C_TYPE_BYTES:
        write_bytes(writer, key, value);
        break;
    case PROTOBUF_C_TYPE_BOOL:
        topo_write_bool(writer, key, rpc_field_integer(field, value));
        break;
    case PROTOBUF_C_TYPE_ENUM:
        write_enum(writer, key, field->descriptor, *(const int *)value);
        break;
    default:
        if (rpc_field_is_signed(field))
            topo_write_signed(writer, key, (int64_t)rpc_field_integer(field, value));
        else
            topo_write_number(writer, key, rpc_field_integer(field, value));
    }
}

static void write_repeated(topo_writer *writer, const ProtobufCMessage *message,
                           const ProtobufCFieldDescriptor *field) {
    size_t count = rpc_field_count(message, field);
    /* Numbers stay on one line, and so do the few names of a split's axes. */
    bool lines = field->type == PROTOBUF_C_TYPE_MESSAGE ||
                 (field->type == PROTOBUF_C_TYPE_STRING && !(writer->terse && count <= 4));
    (lines ? topo_write_array : topo_write_row)(writer, field->name);
    for (size_t i = 0; i < count; i++)
        write_value(writer, NULL, field, rpc_field_value(message, field, i));
    topo_write_end(writer);
}

void rpc_write_fields(topo_writer *writer, const ProtobufCMessage *message) {
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        /* A signed first field, such as a split's dim, is a position: 0 is worth saying. */
        bool optional = writer->terse && (i > 0 || field->type != PROTOBUF_C_TYPE_INT32);
        if (optional ? rpc_field_is_zero(message, field) : !rpc_field_is_present(message, field))
            continue;
        if (field->label == PROTOBUF_C_LABEL_REPEATED)
            write_repeated(writer, message, field);
        else
            write_value(writer, field->name, field, rpc_field_value(message, field, 0));
    }
}

void rpc_write_message(topo_writer *writer, const char *key, const ProtobufCMessage *message) {
    topo_write_object(writer, key);
    rpc_write_fields(writer, message);
    topo_write_end(writer);
}
