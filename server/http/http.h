/* The HTTP listener: /healthz, /readyz, /metrics and the read-only page.
 *
 *   client <--> relay (plain, or TLS) <--> libmicrohttpd --> route --> the coordinator, and back
 *
 * It has a thread and a loop of its own, so it can say that another loop is stuck, and a large page
 * delays no query. Given a certificate, its one port speaks both HTTPS and plain HTTP, so probes
 * and scrapes need no TLS. These functions are for the coordinator.
 */
#pragma once

#include "server/runtime/runtime.h"

typedef struct srv_http srv_http;

/* `listen_fd` is listening, and is the listener's from here on, even if this fails. */
TOPO_MUST_USE srv_http *srv_http_start(srv_core *core, int listen_fd, topo_error *error);

/* Takes up the core's access table for later requests, and its certificate for later connections.
 * Takes NULL. */
void srv_http_reload(srv_http *http);

/* Closes the connections and joins the thread. The rest is freed by a message, so call it before
 * the coordinator's mailbox closes. Takes NULL. */
void srv_http_stop(srv_http *http);
