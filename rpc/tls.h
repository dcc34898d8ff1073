/* TLS settings for either end: TLS 1.2 or later, ALPN "h2", names verified, sessions resumed.
 *
 * An rpc_tls is immutable and counted, and any threads may share one. Its files are read once, by
 * path, when it is made: to reload, make another. Connections keep the one that they began with.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct rpc_tls rpc_tls;

/* Paths of PEM files. `cert` may be followed by its chain, and goes with `key`. */
typedef struct {
    const char *cert;
    const char *key;
    /* A server: the authorities of client certificates; NULL asks for none.
     * A client: the authorities of the server's certificate; NULL trusts the system's. */
    const char *ca;
    /* A server with `ca`: also admit a client that shows no certificate, such as a health probe or
     * the holder of a token. A certificate that is shown must be valid either way. */
    bool cert_optional;
} rpc_tls_options;

/* Both fail with INVALID_ARGUMENT, naming the file and the cause. */
TOPO_MUST_USE rpc_tls *rpc_tls_new_server(const rpc_tls_options *options, topo_error *error);
TOPO_MUST_USE rpc_tls *rpc_tls_new_client(const rpc_tls_options *options, topo_error *error);

/* For before each connection: if the files have changed and are good, swaps the reference at `tls`
 * for one to new settings. `*tls` may be NULL. */
void rpc_tls_renew_client(rpc_tls **tls, const rpc_tls_options *options);

/* Both take NULL. rpc_tls_ref returns its argument. */
rpc_tls *rpc_tls_ref(rpc_tls *tls);
void rpc_tls_unref(rpc_tls *tls);

/* When its own certificate expires, in seconds since 1970; 0 if it has none. */
int64_t rpc_tls_expiry(const rpc_tls *tls);

struct ssl_st;

/* A server's session for a protocol other than gRPC, so without ALPN. It may outlast `tls`. NULL
 * without memory. Free it with SSL_free. */
TOPO_MUST_USE struct ssl_st *rpc_tls_new_plain_session(rpc_tls *tls);

/* The DNS and URI names of the peer's verified certificate, if it has shown one, in one block to be
 * freed with free. NULL, with a count of 0, only without memory. */
TOPO_MUST_USE char **rpc_tls_peer_names(const struct ssl_st *session, size_t *count);
