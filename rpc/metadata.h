/* The values of gRPC's headers, and their meanings. Internal to rpc/. */
#pragma once

#include <nghttp2/nghttp2.h>
#include <stdint.h>
#include <string.h>

#include "base/buf.h"
#include "base/error.h"

/* A header whose name and value are literals, which nghttp2 then need not copy. */
#define RPC_LITERAL_HEADER(name, value)                                                            \
    {                                                                                              \
        (uint8_t *)(name), (uint8_t *)(value), sizeof(name) - 1, sizeof(value) - 1,                \
            NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE                           \
    }

static inline nghttp2_nv rpc_make_header(const char *name, const char *value, uint8_t flags) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), flags};
}

static inline bool rpc_text_is(nghttp2_vec text, const char *literal) {
    return text.len == strlen(literal) && memcmp(text.base, literal, strlen(literal)) == 0;
}

static inline bool rpc_is_grpc_content_type(nghttp2_vec value) {
    return rpc_text_is(value, "application/grpc") || rpc_text_is(value, "application/grpc+proto");
}

/* Longer than any process lives, and far from overflowing when added to a clock. */
#define RPC_MAX_TIMEOUT_NS ((uint64_t)1 << 62)
#define RPC_TIMEOUT_SIZE sizeof "99999999H"

/* Parses grpc-timeout, saturating at RPC_MAX_TIMEOUT_NS. */
TOPO_MUST_USE bool rpc_parse_timeout(nghttp2_vec value, uint64_t *out_ns);

/* The finest grpc-timeout that fits in eight digits, rounded up. */
void rpc_format_timeout(uint64_t ms, char out[RPC_TIMEOUT_SIZE]);

/* Clients may cap trailers at 8 KiB. */
#define RPC_STATUS_MESSAGE_MAX 7000

/* Appends `text` as a grpc-message: percent-encoded, without spaces at the edges, and cut between
 * characters to RPC_STATUS_MESSAGE_MAX bytes. A malformed byte becomes U+FFFD. */
void rpc_encode_status_message(topo_buf *out, const char *text);

/* Appends the reverse, which is always UTF-8 without a NUL. A bad escape stays as it is. */
void rpc_decode_status_message(topo_buf *out, nghttp2_vec value);

/* What gRPC makes of a reply that has no grpc-status, and of a reset stream. */
topo_code rpc_code_of_http_status(uint64_t status);
topo_code rpc_code_of_reset(uint32_t error_code);
