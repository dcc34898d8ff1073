#include "client/cli/formats/onnx/skim.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "rpc/decode.h"

#define MAX_KEPT ((size_t)64 << 20)
#define LENGTH_BYTES 4 /* of a varint that holds MAX_KEPT */

typedef struct {
    const cli_reader *reader;
    FILE *file;
    uint64_t size, at;
    topo_buf kept;
} skimmer;

static bool malformed(const skimmer *s) {
    return cli_refuse(s->reader, "not an ONNX model, or damaged: no valid field at byte %" PRIu64,
                      s->at);
}

/* `end` is that of the enclosing message. */
static bool check_room(const skimmer *s, uint64_t size, uint64_t end) {
    if (size <= end - s->at)
        return true;
    if (end < s->size)
        return malformed(s);
    return cli_refuse(s->reader,
                      "cut short, or not an ONNX model: a field at byte %" PRIu64
                      " runs past the end of the file",
                      s->at);
}

static bool failed_read(const skimmer *s) {
    return cli_refuse(s->reader, "%s",
                      feof(s->file) ? "cut short while it was read" : strerror(errno));
}

static bool read_varint(skimmer *s, uint64_t end, uint64_t *out) {
    *out = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        if (!check_room(s, 1, end))
            return false;
        int byte = getc_unlocked(s->file);
        if (byte == EOF)
            return failed_read(s);
        s->at++;
        *out |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return true;
    }
    return malformed(s);
}

static void keep_varint(skimmer *s, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        topo_buf_putc(&s->kept, (char)(value | 0x80));
    topo_buf_putc(&s->kept, (char)value);
}

static bool check_kept(const skimmer *s, uint64_t more) {
    return s->kept.size + more <= MAX_KEPT ||
           cli_refuse(s->reader, "its names and sharding specs alone pass %zu MiB", MAX_KEPT >> 20);
}

static bool keep_bytes(skimmer *s, uint64_t size) {
    if (!check_kept(s, size))
        return false;
    if (size && fread(cli_need(topo_buf_extend(&s->kept, size)), size, 1, s->file) != 1)
        return failed_read(s);
    s->at += size;
    return true;
}

static bool skip_bytes(skimmer *s, uint64_t size) {
    char scrap[512]; /* a seek is a system call, which a short field is not worth */
    s->at += size;
    if (size <= sizeof scrap ? fread(scrap, 1, size, s->file) != size
                             : fseeko(s->file, (off_t)s->at, SEEK_SET) != 0)
        return failed_read(s);
    return true;
}

static bool skim_message(skimmer *s, const ProtobufCMessageDescriptor *type, uint64_t end);

/* What is left of a sub-message is known only afterwards, so its length is padded to a set size. */
static bool skim_nested(skimmer *s, const ProtobufCMessageDescriptor *type, uint64_t size) {
    cli_need(topo_buf_extend(&s->kept, LENGTH_BYTES));
    size_t start = s->kept.size;
    if (!skim_message(s, type, s->at + size))
        return false;
    size_t length = s->kept.size - start;
    char *prefix = s->kept.data + start - LENGTH_BYTES;
    for (size_t i = 0; i < LENGTH_BYTES; i++, length >>= 7)
        prefix[i] = (char)((length & 0x7F) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
    return true;
}

/* `field` is NULL for one to skip. */
static bool skim_value(skimmer *s, const ProtobufCFieldDescriptor *field, unsigned wire_type,
                       uint64_t end) {
    uint64_t number;
    if (wire_type == PROTOBUF_C_WIRE_TYPE_32BIT || wire_type == PROTOBUF_C_WIRE_TYPE_64BIT) {
        number = wire_type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8;
        return field ? malformed(s) : check_room(s, number, end) && skip_bytes(s, number);
    }
    bool has_bytes = wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    if (!has_bytes && wire_type != PROTOBUF_C_WIRE_TYPE_VARINT)
        return malformed(s);
    if (!read_varint(s, end, &number) || (has_bytes && !check_room(s, number, end)))
        return false;
    if (!field)
        return !has_bytes || skip_bytes(s, number);
    if (has_bytes && field->type == PROTOBUF_C_TYPE_MESSAGE)
        return skim_nested(s, field->descriptor, number);
    keep_varint(s, number);
    return !has_bytes || keep_bytes(s, number);
}

/* The schema has no cycle, which bounds the recursion. */
static bool skim_message(skimmer *s, const ProtobufCMessageDescriptor *type, uint64_t end) {
    while (s->at < end) {
        uint64_t tag;
        if (!read_varint(s, end, &tag))
            return false;
        if (tag >> 3 == 0 || tag > UINT32_MAX)
            return malformed(s);
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(type, (unsigned)(tag >> 3));
        if (field)
            keep_varint(s, tag);
        if (!skim_value(s, field, tag & 7, end) || !check_kept(s, 0))
            return false;
    }
    return true;
}

Onnx__ModelProto *cli_onnx_skim(const cli_reader *reader, FILE *file, uint64_t size) {
    const ProtobufCMessageDescriptor *type = &onnx__model_proto__descriptor;
    skimmer s = {reader, file, size};
    Onnx__ModelProto *model = NULL;
    if (skim_message(&s, type, size) && (!s.kept.failed || topo_fail_memory(reader->error)))
        model = rpc_decode(type, NULL, topo_buf_text(&s.kept), s.kept.size, reader->arena,
                           reader->error);
    topo_buf_fini(&s.kept);
    return model;
}
