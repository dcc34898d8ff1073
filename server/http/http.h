/* The HTTP listener: /healthz, /readyz, /metrics and the read-only page.
 *
 *   client <--> relay (plain, or TLS) <--> libmicrohttpd --> route --> the coordinator, and back
 *
 * It has a thread and a loop of its own, so it can say that another loop is stuck, and a large page
 * delays no query. Given a certificate, its one port speaks both HTTPS and plain HTTP, so probes
 * and scrapes need no TLS. These functions are for the coordinator.
 */
#pragma once

#include "rpc/tls.h"
#include "server/http/route.h"

typedef struct srv_http srv_http;

/* `listen_fd` is listening, and is the listener's from here on, even if this fails. `access` and
 * `tls` may be NULL. */
TOPO_MUST_USE srv_http *srv_http_start(const srv_http_site *site, srv_access *access, rpc_tls *tls,
                                       int listen_fd, topo_error *error);

/* Takes up an access table for later requests, and a certificate for later connections. Takes a
 * NULL `http`. */
void srv_http_reload(srv_http *http, srv_access *access, rpc_tls *tls);

/* Closes the connections and joins the thread. The rest is freed by a message, so call it before
 * the coordinator's mailbox closes. Takes NULL. */
void srv_http_stop(srv_http *http);
