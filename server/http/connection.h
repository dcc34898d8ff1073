/* A link carries one HTTP client's bytes to and from a socket that libmicrohttpd serves.
 *
 * That library's own TLS is GnuTLS, with settings fixed at its start. Ending TLS here instead gives
 * HTTPS the very certificate, authorities and reloads that gRPC has, and lets a connection's first
 * byte choose between TLS and plain text. A link belongs to one loop.
 */
#pragma once

#include <uv.h>

#include "base/list.h"
#include "rpc/address.h"
#include "rpc/tls.h"
#include "server/access/access.h"

typedef struct srv_link srv_link;

/* All zeros but for `all`, which is an empty list, is an empty set. */
typedef struct {
    topo_list all; /* the one that has gone longest without a request is first */
    size_t count;
    uint64_t last_id;
} srv_links;

#define SRV_MAX_LINKS 64

/* Takes `client`, a non-blocking socket, even on failure. With SRV_MAX_LINKS open, it closes the
 * first, so idle clients cannot keep a probe out. `tls` may be NULL. Returns the socket to serve,
 * which is the caller's, with the link's id in `id`; or -1. */
int srv_links_open(srv_links *links, uv_loop_t *loop, int client, const rpc_endpoint *peer,
                   rpc_tls *tls, uint64_t *id);

/* Finds the link on which a request came, and counts it as in use. NULL if it has closed. The
 * pointer lasts until the loop's next callback. */
srv_link *srv_links_use(srv_links *links, uint64_t id);

/* The loop must run once more, to free them. */
void srv_links_close(srv_links *links);

const rpc_endpoint *srv_link_peer(const srv_link *link);
bool srv_link_is_encrypted(const srv_link *link);

/* Fills in the names of the client's certificate, which last as long as the link. */
void srv_link_show_certificate(srv_link *link, srv_credentials *shown);
