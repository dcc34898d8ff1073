#include "server/store/etcd/layout.h"

#include <endian.h>
#include <inttypes.h>

#define FORMAT 1
#define HEX "%016" PRIx64
#define HEX_DIGITS 16
#define BLOB "chunk/" HEX "/" HEX "/" HEX "/"

/* ---- Keys ---- */

static store_bytes from_text(char *text) {
    return (store_bytes){text ? strlen(text) : 0, (uint8_t *)text};
}

store_bytes store_key_of_root(store_builder *builder) {
    return from_text(topo_arena_strdup(&builder->arena, builder->root));
}

store_bytes store_key_of_clock(store_builder *builder) {
    return from_text(topo_arena_printf(&builder->arena, "%sclock", builder->root));
}

store_bytes store_key_of_record(store_builder *builder, const char *key) {
    return from_text(topo_arena_printf(&builder->arena, "%skey/%s", builder->root, key));
}

store_bytes store_key_of_session(store_builder *builder, uint64_t lease) {
    return from_text(topo_arena_printf(&builder->arena, "%ssession/" HEX, builder->root, lease));
}

store_bytes store_key_of_blob(store_builder *builder, store_blob_id blob) {
    return from_text(topo_arena_printf(&builder->arena, "%s" BLOB, builder->root, blob.lease,
                                       blob.attempt, blob.op));
}

store_bytes store_key_of_chunk(store_builder *builder, store_blob_id blob, uint64_t number) {
    return from_text(topo_arena_printf(&builder->arena, "%s" BLOB HEX, builder->root, blob.lease,
                                       blob.attempt, blob.op, number));
}

store_bytes store_key_past(store_builder *builder, store_bytes prefix) {
    uint8_t *end = prefix.len ? topo_arena_copy(&builder->arena, prefix.data, prefix.len) : NULL;
    if (!end)
        return (store_bytes){0};
    while (end[prefix.len - 1] == 0xFF) /* the root's own bytes end this */
        prefix.len--;
    end[prefix.len - 1]++;
    return (store_bytes){prefix.len, end};
}

static bool take_text(store_bytes *rest, const char *text) {
    size_t size = strlen(text);
    if (rest->len < size || memcmp(rest->data, text, size) != 0)
        return false;
    *rest = (store_bytes){rest->len - size, rest->data + size};
    return true;
}

/* Takes a slash and a number. */
static bool take_hex(store_bytes *rest, uint64_t *out) {
    static const char digits[] = "0123456789abcdef";
    if (!take_text(rest, "/") || rest->len < HEX_DIGITS)
        return false;
    *out = 0;
    for (int i = 0; i < HEX_DIGITS; i++, rest->data++, rest->len--) {
        const char *digit = strchr(digits, *rest->data);
        if (!digit || !*digit)
            return false;
        *out = *out << 4 | (uint64_t)(digit - digits);
    }
    return true;
}

store_key store_key_parse(const char *root, store_bytes key) {
    store_key out = {STORE_KEY_OTHER};
    if (!take_text(&key, root))
        return out;
    if (take_text(&key, "key/"))
        return (store_key){STORE_KEY_RECORD, .name = key};
    if (take_text(&key, "clock")) {
        out.kind = STORE_KEY_CLOCK;
    } else if (take_text(&key, "session")) {
        if (take_hex(&key, &out.blob.lease))
            out.kind = STORE_KEY_SESSION;
    } else if (take_text(&key, "chunk") && take_hex(&key, &out.blob.lease) &&
               take_hex(&key, &out.blob.attempt) && take_hex(&key, &out.blob.op) &&
               take_hex(&key, &out.number)) {
        out.kind = STORE_KEY_CHUNK;
    }
    return key.len == 0 ? out : (store_key){STORE_KEY_OTHER};
}

/* ---- Values: the format, a flag, some numbers, and a tail ---- */

static store_bytes encode(store_builder *builder, bool flag, const uint64_t *numbers, size_t count,
                          const void *tail, size_t tail_size) {
    size_t head_size = 2 + count * sizeof *numbers;
    uint8_t *bytes = topo_arena_alloc(&builder->arena, head_size + tail_size);
    if (!bytes)
        return (store_bytes){0};
    bytes[0] = FORMAT;
    bytes[1] = flag;
    for (size_t i = 0; i < count; i++)
        memcpy(bytes + 2 + i * sizeof *numbers, &(uint64_t){htobe64(numbers[i])}, sizeof *numbers);
    if (tail_size)
        memcpy(bytes + head_size, tail, tail_size);
    return (store_bytes){head_size + tail_size, bytes};
}

static bool fail_malformed(topo_error *error) {
    return topo_fail(error, TOPO_DATA_LOSS, "it is damaged, or was not written by topod");
}

static bool take_flag(store_bytes *rest, bool *flag, topo_error *error) {
    if (rest->len > 0 && rest->data[0] > FORMAT)
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "it has format version %d, which is newer than the %d that this topod "
                         "knows; run a newer topod",
                         rest->data[0], FORMAT);
    if (rest->len < 2 || rest->data[0] != FORMAT || rest->data[1] > 1)
        return fail_malformed(error);
    *flag = rest->data[1];
    *rest = (store_bytes){rest->len - 2, rest->data + 2};
    return true;
}

static bool take_number(store_bytes *rest, uint64_t *out) {
    if (rest->len < sizeof *out)
        return false;
    memcpy(out, rest->data, sizeof *out);
    *out = be64toh(*out);
    *rest = (store_bytes){rest->len - sizeof *out, rest->data + sizeof *out};
    return true;
}

uint64_t store_checksum(const char *key, const void *value, size_t size) {
    return topo_hash(topo_hash(0, key, strlen(key)), value, size);
}

store_bytes store_record_encode(store_builder *builder, const store_record *record) {
    const store_blob_id *blob = &record->blob;
    uint64_t numbers[] = {record->checksum, blob->lease, blob->attempt, blob->op, record->size};
    return blob->lease ? encode(builder, true, numbers, TOPO_COUNT(numbers), NULL, 0)
                       : encode(builder, false, numbers, 1, record->value, record->size);
}

bool store_record_parse(store_bytes bytes, store_record *out, topo_error *error) {
    bool chunked;
    *out = (store_record){0};
    if (!take_flag(&bytes, &chunked, error))
        return false;
    if (!take_number(&bytes, &out->checksum))
        return fail_malformed(error);
    if (!chunked) {
        out->value = bytes.data;
        out->size = bytes.len;
        return true;
    }
    store_blob_id *blob = &out->blob;
    return (take_number(&bytes, &blob->lease) && take_number(&bytes, &blob->attempt) &&
            take_number(&bytes, &blob->op) && take_number(&bytes, &out->size) && bytes.len == 0 &&
            blob->lease != 0 && out->size > 0) ||
           fail_malformed(error);
}

store_bytes store_session_encode(store_builder *builder, store_session session) {
    return encode(builder, session.committed, &session.attempt, 1, NULL, 0);
}

bool store_session_parse(store_bytes bytes, store_session *out, topo_error *error) {
    return take_flag(&bytes, &out->committed, error) &&
           ((take_number(&bytes, &out->attempt) && bytes.len == 0) || fail_malformed(error));
}
