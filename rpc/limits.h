/* What a server's clients may cost it. A field that is 0 takes its default. */
#pragma once

#include <stdint.h>

typedef struct {
    /* Calls open at once on a connection. Clients queue the rest. */
    uint64_t max_streams;
    /* A call's headers, counted as HTTP/2 does. Past it the call is RESOURCE_EXHAUSTED. */
    uint64_t max_header_bytes;
    /* What one connection's calls hold, in requests and unread replies. Once a quarter of it is
     * replies, further calls wait; past all of it they are RESOURCE_EXHAUSTED. */
    uint64_t max_connection_bytes;
    /* The same for all of a server's connections. Past it, the one that holds most is closed. */
    uint64_t max_server_bytes;
    /* From accepting a socket to the end of the TLS and HTTP/2 handshakes. It starts again
     * after any wait for the server's turn. */
    uint64_t handshake_timeout_ms;
    /* For a call's headers and its one request to arrive; in a stream, for each message. */
    uint64_t request_timeout_ms;
} rpc_limits;

#define RPC_DEFAULT_LIMITS                                                                         \
    ((rpc_limits){                                                                                 \
        .max_streams = 4096,                                                                       \
        .max_header_bytes = 16 << 10,                                                              \
        .max_connection_bytes = 64 << 20,                                                          \
        .max_server_bytes = 256 << 20,                                                             \
        .handshake_timeout_ms = 20000,                                                             \
        .request_timeout_ms = 60000,                                                               \
    })
