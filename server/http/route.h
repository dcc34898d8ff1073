/* What the HTTP listener serves, as rows that know nothing of sockets or libmicrohttpd.
 *
 * A request takes up to three steps: srv_http_admit finds its route and checks access; the route's
 * `gather` copies what it needs on the coordinator; and its `render` writes the body.
 */
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "rpc/address.h"
#include "server/access/access.h"
#include "server/jobs/snapshot.h"
#include "server/membership/membership.h"

typedef struct srv_http_route srv_http_route;

/* What the listener shows, and how it is guarded. */
typedef struct {
    srv_runtime *runtime;
    srv_jobs *jobs;
    srv_membership *membership;
    bool has_tls;
    bool needs_certificate; /* a client's certificate is the only check of who it is */
} srv_http_site;

/* One request and its reply. One thread has it at a time. */
typedef struct {
    const srv_http_site *site;
    const srv_http_route *route;
    srv_caller caller; /* holds a reference to its table */
    const char *job;   /* these two are from the path, where the route has them */
    uint32_t rank;
    const char *page_token;     /* "" if there is none */
    int64_t certificate_expiry; /* of the daemon's; 0 without one */
    topo_arena arena;

    void *gathered;         /* in `arena`; NULL if the coordinator was not asked */
    srv_snapshot *snapshot; /* if `gather` takes a reference, it goes here */

    topo_buf body;
    const char *redirect; /* not NULL: the reply is this location */
    topo_error error;
} srv_http_request;

typedef enum {
    SRV_HTTP_PROBE,  /* for anyone, over anything */
    SRV_HTTP_SCRAPE, /* the same, but credentials show more; also served without the coordinator */
    SRV_HTTP_ASSET,  /* for anyone, but it asks for a token, so it is kept off the network's view */
    SRV_HTTP_DATA,   /* for readers */
} srv_http_audience;

struct srv_http_route {
    const char *path; /* with ":job" and ":rank" for those segments */
    srv_http_audience audience;
    const char *content_type;
    /* Both fail by setting the request's error. */
    bool (*gather)(srv_http_request *request); /* on the coordinator, and brief; may be NULL */
    bool (*render)(
        srv_http_request *request); /* on the listener's thread; NULL if `gather` wrote it */
};

/* Each ends with a row that has no path. */
extern const srv_http_route srv_probe_routes[], srv_page_routes[], srv_page_data_routes[];

/* How a request arrived. All of it is borrowed. */
typedef struct {
    const char *path;
    const char *host; /* the Host header, or NULL */
    srv_credentials shown;
    const rpc_endpoint *peer;
    int socket;
    bool encrypted;
} srv_http_arrival;

/* Fills in the request's route, parts and caller, or its redirect. A refusal is audited. */
TOPO_MUST_USE bool srv_http_admit(srv_http_request *request, const srv_http_arrival *arrival,
                                  srv_access *access);
