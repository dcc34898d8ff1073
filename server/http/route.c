#include "server/http/route.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "rpc/owner.h"
#include "server/access/audit.h"

typedef struct {
    const char *job;
    size_t job_size;
    uint64_t rank;
} path_parts;

static bool match(const char *pattern, const char *path, path_parts *parts) {
    *parts = (path_parts){0};
    while (*pattern == '/' && *path == '/') {
        size_t pattern_size = strcspn(++pattern, "/"), size = strcspn(++path, "/");
        if (strncmp(pattern, ":job", 4) == 0) {
            parts->job = path;
            parts->job_size = size;
        } else if (strncmp(pattern, ":rank", 5) == 0) {
            if (!topo_parse_u64(path, size, &parts->rank) || parts->rank > UINT32_MAX)
                return false;
        } else if (size != pattern_size || memcmp(pattern, path, size) != 0) {
            return false;
        }
        pattern += pattern_size;
        path += size;
    }
    return !*pattern && !*path;
}

static bool find_route(srv_http_request *request, const char *path) {
    const srv_http_route *const tables[] = {srv_probe_routes, srv_page_routes,
                                            srv_page_data_routes};
    path_parts parts;
    for (size_t i = 0; i < TOPO_COUNT(tables); i++) {
        for (request->route = tables[i]; request->route->path; request->route++) {
            if (!match(request->route->path, path, &parts))
                continue;
            request->rank = (uint32_t)parts.rank;
            if (!parts.job)
                return true;
            request->job = topo_arena_copy(&request->arena, parts.job, parts.job_size);
            return request->job ? topo_job_name_check(request->job, &request->error)
                                : topo_fail_memory(&request->error);
        }
    }
    return topo_fail(&request->error, TOPO_NOT_FOUND,
                     "no such path; there are /, /healthz, /readyz and /metrics");
}

static bool parse_host(const srv_http_arrival *arrival, rpc_address *host) {
    return arrival->host && rpc_address_parse(arrival->host, strlen(arrival->host), 80, host, NULL);
}

/* Whether the request never crossed a network. The name must say so too: a proxy on this machine
 * may have passed it on, and a foreign site can point a name of its own at 127.0.0.1. */
static bool is_local(const srv_http_arrival *arrival) {
    rpc_address host;
    struct in_addr v4;
    return rpc_endpoint_is_loopback(arrival->peer) && parse_host(arrival, &host) &&
           (strcasecmp(host.host, "localhost") == 0 || strcmp(host.host, "::1") == 0 ||
            (inet_pton(AF_INET, host.host, &v4) == 1 && ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET));
}

/* Without an access file, a client certificate is the only check, and plain text would skip it. */
static bool needs_https(const srv_http_site *site, const srv_http_arrival *arrival) {
    return site->has_tls && !arrival->encrypted && (!is_local(arrival) || site->needs_certificate);
}

static bool redirect_to_https(srv_http_request *request, const srv_http_arrival *arrival) {
    rpc_address host;
    if (!parse_host(arrival, &host))
        return topo_fail(&request->error, TOPO_INVALID_ARGUMENT, "use HTTPS, on this same port");
    char joined[RPC_ADDRESS_SIZE];
    request->redirect = topo_arena_printf(&request->arena, "https://%s/",
                                          rpc_address_format(host.host, host.port, joined));
    return request->redirect || topo_fail_memory(&request->error);
}

static bool identify(srv_http_request *request, const srv_http_arrival *arrival,
                     srv_access *access) {
    if (!srv_access_goes_by_user(access))
        return srv_access_authenticate(access, &arrival->shown, &request->caller, &request->error);
    uid_t user;
    bool known = rpc_peer_owner(-1, arrival->socket, &user, &request->error);
    return srv_access_admit_user(access, known ? &user : NULL, &request->caller, &request->error);
}

/* A scrape without credentials is served as nobody. A token that it does send must be right. */
static bool check_access(srv_http_request *request, const srv_http_arrival *arrival,
                         srv_access *access, bool exposed) {
    topo_error *error = &request->error;
    bool optional = request->route->audience == SRV_HTTP_SCRAPE && !arrival->shown.authorization;
    if (exposed)
        return optional ||
               topo_fail(error, TOPO_PERMISSION_DENIED,
                         "this daemon takes credentials and shows jobs only over HTTPS, on this "
                         "same port");
    if (srv_access_goes_by_user(access) && !arrival->encrypted && !is_local(arrival))
        return optional || topo_fail(error, TOPO_PERMISSION_DENIED,
                                     "without an access file or --insecure, jobs are shown only at "
                                     "localhost and its addresses");
    if (!identify(request, arrival, access))
        return optional;
    return srv_caller_require(&request->caller, SRV_ROLE_READER, request->job, error);
}

bool srv_http_admit(srv_http_request *request, const srv_http_arrival *arrival,
                    srv_access *access) {
    if (!find_route(request, arrival->path))
        return false;
    bool exposed = needs_https(request->site, arrival);
    if (request->route->audience == SRV_HTTP_PROBE)
        return true;
    if (request->route->audience == SRV_HTTP_ASSET)
        return !exposed || redirect_to_https(request, arrival);
    if (check_access(request, arrival, access, exposed))
        return true;

    char peer[RPC_ADDRESS_SIZE];
    srv_audit(&(srv_audit_event){.action = request->route->path,
                                 .job = request->job,
                                 .caller = srv_caller_name(&request->caller),
                                 .peer = rpc_endpoint_format(arrival->peer, peer)},
              &request->error);
    return false;
}
