/* A relay carries one HTTP client's bytes to and from a socket that libmicrohttpd serves.
 *
 * That library's own TLS is GnuTLS, with settings fixed at its start. Ending TLS here instead gives
 * HTTPS the very certificate, authorities and reloads that gRPC has, and lets a connection's first
 * byte choose between TLS and plain text. A relay belongs to one loop.
 */
#pragma once

#include <uv.h>

#include "base/list.h"
#include "rpc/address.h"
#include "rpc/tls.h"
#include "server/access/access.h"

typedef struct srv_relay srv_relay;

/* All zeros but for `all`, which is an empty list, is an empty set. */
typedef struct {
    topo_list all; /* the one that has gone longest without a request is first */
    size_t count;
    uint64_t last_id;
} srv_relays;

#define SRV_MAX_RELAYS 64

/* Takes `client`, a non-blocking socket, even on failure. With SRV_MAX_RELAYS open, it closes the
 * first, so idle clients cannot keep a probe out. `tls` may be NULL. Returns the socket to serve,
 * which is the caller's, with the relay's id in `id`; or -1. */
int srv_relays_open(srv_relays *relays, uv_loop_t *loop, int client, const rpc_endpoint *peer,
                    rpc_tls *tls, uint64_t *id);

/* Finds the relay on which a request came, and counts it as in use. NULL if it has closed. The
 * pointer lasts until the loop's next callback. */
srv_relay *srv_relays_use(srv_relays *relays, uint64_t id);

/* The loop must run once more, to free them. */
void srv_relays_close(srv_relays *relays);

const rpc_endpoint *srv_relay_peer(const srv_relay *relay);
int srv_relay_socket(const srv_relay *relay); /* the client's */
bool srv_relay_is_encrypted(const srv_relay *relay);

/* Fills in the names of the client's certificate, which last as long as the relay. */
void srv_relay_show_certificate(srv_relay *relay, srv_credentials *shown);
