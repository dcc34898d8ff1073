/* Any message as JSON or YAML: the second half of writer.h. */
#include <openssl/evp.h>
#include <stdlib.h>

#include "client/cli/codec/field.h"
#include "client/cli/codec/show.h"
#include "client/cli/codec/writer.h"
#include "client/cli/support/alloc.h"

static void write_enum(cli_writer *writer, const char *key, const ProtobufCEnumDescriptor *type,
                       int number) {
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(type, number);
    if (!value) {
        cli_write_signed(writer, key, number);
    } else if (!writer->terse) {
        cli_write_text(writer, key, value->name);
    } else {
        topo_buf name = {0};
        cli_append_enum(&name, type, number);
        cli_write_text(writer, key, cli_need(name.failed ? NULL : name.data));
        topo_buf_fini(&name);
    }
}

static void write_bytes(cli_writer *writer, const char *key, const ProtobufCBinaryData *bytes) {
    unsigned char *base64 = cli_need(malloc(bytes->len / 3 * 4 + 5));
    EVP_EncodeBlock(base64, bytes->data, (int)bytes->len);
    cli_write_text(writer, key, (char *)base64);
    free(base64);
}

static void write_value(cli_writer *writer, const char *key, const ProtobufCFieldDescriptor *field,
                        const void *value) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        cli_write_message(writer, key, *(ProtobufCMessage *const *)value);
        break;
    case PROTOBUF_C_TYPE_STRING:
        cli_write_text(writer, key, *(char *const *)value ? *(char *const *)value : "");
        break;
    case PROTOBUF_C_TYPE_BYTES:
        write_bytes(writer, key, value);
        break;
    case PROTOBUF_C_TYPE_BOOL:
        cli_write_bool(writer, key, cli_field_integer(field, value));
        break;
    case PROTOBUF_C_TYPE_ENUM:
        write_enum(writer, key, field->descriptor, *(const int *)value);
        break;
    default:
        if (cli_field_is_signed(field))
            cli_write_signed(writer, key, (int64_t)cli_field_integer(field, value));
        else
            cli_write_number(writer, key, cli_field_integer(field, value));
    }
}

static void write_repeated(cli_writer *writer, const ProtobufCMessage *message,
                           const ProtobufCFieldDescriptor *field) {
    size_t count = cli_field_count(message, field);
    /* Numbers stay on one line, and so do the few names of a split's axes. */
    bool lines = field->type == PROTOBUF_C_TYPE_MESSAGE ||
                 (field->type == PROTOBUF_C_TYPE_STRING && !(writer->terse && count <= 4));
    (lines ? cli_write_array : cli_write_row)(writer, field->name);
    for (size_t i = 0; i < count; i++)
        write_value(writer, NULL, field, cli_field_value(message, field, i));
    cli_write_end(writer);
}

void cli_write_fields(cli_writer *writer, const ProtobufCMessage *message) {
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        /* A signed first field, such as a split's dim, is a position: 0 is worth saying. */
        bool optional = writer->terse && (i > 0 || field->type != PROTOBUF_C_TYPE_INT32);
        if (optional ? cli_field_is_zero(message, field) : !cli_field_is_present(message, field))
            continue;
        if (field->label == PROTOBUF_C_LABEL_REPEATED)
            write_repeated(writer, message, field);
        else
            write_value(writer, field->name, field, cli_field_value(message, field, 0));
    }
}

void cli_write_message(cli_writer *writer, const char *key, const ProtobufCMessage *message) {
    cli_write_object(writer, key);
    cli_write_fields(writer, message);
    cli_write_end(writer);
}
