/* Exchanges: requests as libmicrohttpd hands them over, taken through their routes and answered.
 *
 * While a request is away at the coordinator its connection is suspended, and others are served.
 * All of this runs on the listener's thread, unless it says otherwise.
 */
#pragma once

#include <microhttpd.h>

#include "server/http/relay.h"
#include "server/http/route.h"

#define SRV_MAX_EXCHANGES_AWAY 32

typedef struct {
    srv_http_site site;
    uv_loop_t *loop;
    topo_mailbox mailbox;
    srv_relays relays;
    topo_list away;
    size_t away_count;

    uv_mutex_t lock; /* over these two, which the coordinator replaces */
    srv_access *access;
    rpc_tls *tls;
} srv_exchanges;

/* On the coordinator, before `loop` runs. */
TOPO_MUST_USE bool srv_exchanges_init(srv_exchanges *set, const srv_http_site *site,
                                      uv_loop_t *loop, topo_error *error);

/* Closes the relays and the mailbox, and resumes every connection, as MHD_stop_daemon requires.
 * The coordinator must be waiting for this thread to end, and keep `set` until it has read its
 * mail. */
void srv_exchanges_close(srv_exchanges *set);

/* On the coordinator: takes up an access table and a certificate. */
void srv_exchanges_reload(srv_exchanges *set, srv_access *access, rpc_tls *tls);

/* Has `daemon` serve `client`, a non-blocking socket; or closes it. */
void srv_exchanges_connect(srv_exchanges *set, struct MHD_Daemon *daemon, int client,
                           const rpc_endpoint *peer);

/* The daemon's MHD_AccessHandlerCallback, with the set as its first argument. */
enum MHD_Result srv_exchanges_handle(void *user, struct MHD_Connection *connection,
                                     const char *path, const char *method, const char *version,
                                     const char *upload, size_t *upload_size, void **state);
