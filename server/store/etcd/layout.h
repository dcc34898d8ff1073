/* What lies in etcd, under the root "/PREFIX/@". Numbers in keys are 16 hexadecimal digits.
 *
 *   chunk/LEASE/ATTEMPT/OP/N   a piece of a value that is too large for a transaction
 *   clock                      empty; every transaction that matters to the feed puts it
 *   key/KEY                    a record: the value of KEY, or the name of its chunks
 *   session/LEASE              a replica's last attempt to commit, and whether that happened
 *
 * A record is its format, whether it has chunks (a byte each), the value's checksum, and then the
 * value, or else LEASE, ATTEMPT, OP and the value's size. A session is its format, whether the
 * attempt happened, and ATTEMPT. Numbers in values are 8 bytes, big-endian.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/error.h"
#include "server/store/index.h"

/* etcd takes 1.5 MiB in a request. */
#define STORE_CHUNK_SIZE ((size_t)512 << 10)
#define STORE_INLINE_MAX ((size_t)32 << 10)

typedef ProtobufCBinaryData store_bytes;

/* Where keys and values are built. After a failed allocation they are empty, and the arena says
 * that it has failed. */
typedef struct {
    topo_arena arena;
    const char *root;
} store_builder;

store_bytes store_key_of_root(store_builder *builder);
store_bytes store_key_of_clock(store_builder *builder);
store_bytes store_key_of_record(store_builder *builder, const char *key);
store_bytes store_key_of_session(store_builder *builder, uint64_t lease);
store_bytes store_key_of_chunk(store_builder *builder, store_blob_id blob, uint64_t number);

/* What all the chunks of `blob` begin with. */
store_bytes store_key_of_blob(store_builder *builder, store_blob_id blob);

/* The first key after all those that begin with `prefix`. */
store_bytes store_key_past(store_builder *builder, store_bytes prefix);

typedef struct {
    enum {
        STORE_KEY_CHUNK,
        STORE_KEY_CLOCK,
        STORE_KEY_RECORD,
        STORE_KEY_SESSION,
        STORE_KEY_OTHER,
    } kind;
    store_bytes name;   /* of a record */
    store_blob_id blob; /* of a chunk; of a session, only the lease */
    uint64_t number;    /* of a chunk */
} store_key;

store_key store_key_parse(const char *root, store_bytes key);

typedef struct {
    store_blob_id blob; /* all zeros if `value` is here */
    const void *value;
    uint64_t size;
    uint64_t checksum;
} store_record;

uint64_t store_checksum(const char *key, const void *value, size_t size);
store_bytes store_record_encode(store_builder *builder, const store_record *record);

/* `out` points into `bytes`. The checksum is the caller's to check. */
TOPO_MUST_USE bool store_record_parse(store_bytes bytes, store_record *out, topo_error *error);

typedef struct {
    uint64_t attempt; /* neither it nor an earlier one can still happen */
    bool committed;
} store_session;

store_bytes store_session_encode(store_builder *builder, store_session session);
TOPO_MUST_USE bool store_session_parse(store_bytes bytes, store_session *out, topo_error *error);
