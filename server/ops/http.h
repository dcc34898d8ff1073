/* The HTTP listener: /healthz, /readyz, /metrics and the read-only page.
 *
 * It has a thread and a loop of its own, so it can say that another loop is stuck, and a large page
 * delays no query. What it needs of jobs it asks for through the coordinator's mailbox.
 *
 * Given a certificate, the one port speaks both HTTPS and plain HTTP: probes and scrapes work
 * either way, and the page is sent to HTTPS. All of these functions are for the coordinator.
 */
#pragma once

#include "base/error.h"
#include "rpc/address.h"
#include "rpc/tls.h"
#include "server/ops/access.h"
#include "server/ops/metrics.h"

typedef struct srv_server srv_server;
typedef struct srv_http srv_http;

typedef enum {
    SRV_HTTP_STARTING, /* the store has not been loaded yet */
    SRV_HTTP_SERVING,
    SRV_HTTP_DEGRADED, /* loaded, but the store is out of reach: queries are still answered */
    SRV_HTTP_DRAINING,
} srv_http_state;

typedef struct {
    /* Bound and listening. It is the listener's from here on, even if the start fails. */
    int socket;
    /* These two must last until srv_http_stop has returned. */
    srv_server *server;
    const srv_metrics *metrics;
    /* Either may be NULL. The listener takes references of its own. */
    srv_access *access;
    rpc_tls *tls;
} srv_http_options;

/* Starts in the state STARTING, and logs the address. */
TOPO_MUST_USE srv_http *srv_http_start(const srv_http_options *options, topo_error *error);

/* The rest do nothing for NULL. */

void srv_http_set_state(srv_http *http, srv_http_state state);

/* Later requests are judged by `access`, and later connections use `tls`. */
void srv_http_reload(srv_http *http, srv_access *access, rpc_tls *tls);

/* Closes the connections and joins the thread. Call it before the coordinator's mailbox closes. */
void srv_http_stop(srv_http *http);
