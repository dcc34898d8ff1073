/* One connection's TLS, as a filter between its socket and its session. Internal to rpc/.
 *
 * OpenSSL reads from and writes to the caller's buffers, through a BIO that has none of its own.
 * A failure aborts the session, with the cause.
 */
#pragma once

#include "rpc/session.h"
#include "rpc/tls.h"

typedef struct rpc_cipher rpc_cipher;

/* `host` is the name or address that the server must prove; NULL on a server. NULL without memory.
 */
TOPO_MUST_USE rpc_cipher *rpc_cipher_new(rpc_tls *tls, const char *host);

/* Takes NULL. */
void rpc_cipher_free(rpc_cipher *cipher);

/* Whether the handshake is over, and nothing has failed. */
bool rpc_cipher_is_ready(const rpc_cipher *cipher);

/* Takes all of `bytes`, feeds what they hold to `session`, and appends to `out` what the peer must
 * be sent in turn. A client starts its handshake by calling it with no bytes. */
void rpc_cipher_decrypt(rpc_cipher *cipher, const char *bytes, size_t size, topo_buf *out,
                        rpc_session *session);

void rpc_cipher_encrypt(rpc_cipher *cipher, const topo_buf *plain, topo_buf *out,
                        rpc_session *session);

/* Appends the alert that ends a connection in good order. */
void rpc_cipher_say_goodbye(rpc_cipher *cipher, topo_buf *out);

/* As rpc_tls_peer_names. */
char **rpc_cipher_peer_names(const rpc_cipher *cipher, size_t *count);

/* From tls.c: a session for HTTP/2, at whichever end `tls` is for. `host` outlasts it. */
struct ssl_st *rpc_tls_new_h2_session(rpc_tls *tls, const char *host);
