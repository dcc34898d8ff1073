#include "server/http/exchange.h"

#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/text.h"

/* A coordinator that has been silent for so long is not waited for. */
#define COORDINATOR_PATIENCE_MS (3 * SRV_BEAT_INTERVAL_MS)

typedef struct {
    srv_http_request request;
    srv_exchanges *set;
    struct MHD_Connection *connection; /* NULL once the listener has closed */
    topo_list in_away;
    topo_message message;
    bool gather_failed;
} exchange;

static const struct {
    const char *name, *value;
} common_headers[] = {
    {"Cache-Control", "no-store"},
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
     "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "no-referrer"},
    {"X-Content-Type-Options", "nosniff"},
};

/* Takes the bytes of `body`. `name` and `value` are one more header, unless `name` is NULL. */
static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status,
                               const char *content_type, topo_buf *body, const char *name,
                               const char *value) {
    struct MHD_Response *response =
        body->failed
            ? NULL
            : MHD_create_response_from_buffer_with_free_callback(body->size, body->data, free);
    if (!response) {
        topo_buf_fini(body);
        return MHD_NO;
    }
    *body = (topo_buf){0};

    bool ok = MHD_add_response_header(response, "Content-Type", content_type) &&
              (!name || MHD_add_response_header(response, name, value));
    for (size_t i = 0; ok && i < TOPO_COUNT(common_headers); i++)
        ok = MHD_add_response_header(response, common_headers[i].name, common_headers[i].value);
    enum MHD_Result result = ok ? MHD_queue_response(connection, status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

static unsigned status_of(topo_code code) {
    switch (code) {
    case TOPO_INVALID_ARGUMENT:
    case TOPO_FAILED_PRECONDITION:
        return MHD_HTTP_BAD_REQUEST;
    case TOPO_UNAUTHENTICATED:
        return MHD_HTTP_UNAUTHORIZED;
    case TOPO_PERMISSION_DENIED:
        return MHD_HTTP_FORBIDDEN;
    case TOPO_NOT_FOUND:
    case TOPO_OUT_OF_RANGE:
        return MHD_HTTP_NOT_FOUND;
    case TOPO_UNAVAILABLE:
    case TOPO_RESOURCE_EXHAUSTED:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    default:
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
}

static enum MHD_Result respond_in_words(struct MHD_Connection *connection, unsigned status,
                                        const char *words, const char *name, const char *value) {
    topo_buf body = {0};
    topo_append_printable(&body, words);
    topo_buf_putc(&body, '\n');
    return respond(connection, status, "text/plain; charset=utf-8", &body, name, value);
}

static void exchange_free(exchange *done) {
    srv_http_request *request = &done->request;
    srv_snapshot_unref(request->snapshot);
    srv_access_unref(request->caller.access);
    topo_buf_fini(&request->body);
    topo_arena_fini(&request->arena);
    free(done);
}

static bool render(srv_http_request *request) {
    if (request->route->render && !request->route->render(request))
        return false;
    return !(request->body.failed || request->arena.failed) || topo_fail_memory(&request->error);
}

/* Renders the reply if all is `ok` so far, queues it or the error, and frees the exchange. */
static enum MHD_Result finish(exchange *done, bool ok) {
    srv_http_request *request = &done->request;
    enum MHD_Result result;
    if (ok && request->redirect) {
        result = respond_in_words(done->connection, MHD_HTTP_TEMPORARY_REDIRECT, "use HTTPS",
                                  "Location", request->redirect);
    } else if (ok && render(request)) {
        result = respond(done->connection, MHD_HTTP_OK, request->route->content_type,
                         &request->body, NULL, NULL);
    } else {
        bool asks = request->error.code == TOPO_UNAUTHENTICATED;
        result = respond_in_words(done->connection, status_of(request->error.code),
                                  request->error.message, asks ? "WWW-Authenticate" : NULL,
                                  "Bearer realm=\"topod\"");
    }
    exchange_free(done);
    return result;
}

static struct MHD_Connection *come_back(exchange *away) {
    topo_list_remove(&away->in_away);
    away->set->away_count--;
    return away->connection;
}

/* If no reply could be queued, the daemon hands the request over again, and it starts afresh. */
static void on_return(topo_message *message) {
    exchange *back = TOPO_CONTAINER_OF(message, exchange, message);
    struct MHD_Connection *connection = come_back(back);
    finish(back, !back->gather_failed);
    MHD_resume_connection(connection);
}

static void on_coordinator(topo_message *message) {
    exchange *away = TOPO_CONTAINER_OF(message, exchange, message);
    if (!away->connection) {
        exchange_free(away);
        return;
    }
    away->gather_failed = !away->request.route->gather(&away->request);
    topo_mailbox_post(&away->set->mailbox, message, on_return);
}

static enum MHD_Result ask_coordinator(exchange *asking) {
    srv_exchanges *set = asking->set;
    uint64_t silence_ms =
        srv_metrics_silence_ms(set->site.runtime->metrics, 0, topo_monotonic_ms());
    if (silence_ms > COORDINATOR_PATIENCE_MS || set->away_count == SRV_MAX_EXCHANGES_AWAY)
        return finish(asking, asking->request.route->audience == SRV_HTTP_SCRAPE ||
                                  topo_fail(&asking->request.error, TOPO_UNAVAILABLE,
                                            "the daemon is busy; try again"));
    MHD_suspend_connection(asking->connection);
    topo_list_append(&set->away, &asking->in_away);
    set->away_count++;
    topo_mailbox_post(&set->site.runtime->mailbox, &asking->message, on_coordinator);
    return MHD_YES;
}

static const char *header(struct MHD_Connection *connection, const char *name) {
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static bool admit(exchange *fresh, srv_relay *relay, const char *path) {
    srv_http_arrival arrival = {
        .path = path,
        .host = header(fresh->connection, "Host"),
        .shown.authorization = header(fresh->connection, "Authorization"),
        .peer = srv_relay_peer(relay),
        .socket = srv_relay_socket(relay),
        .encrypted = srv_relay_is_encrypted(relay),
    };
    if (arrival.shown.authorization)
        arrival.shown.authorization_size = strlen(arrival.shown.authorization);
    srv_relay_show_certificate(relay, &arrival.shown);

    srv_http_request *request = &fresh->request;
    const char *token =
        MHD_lookup_connection_value(fresh->connection, MHD_GET_ARGUMENT_KIND, "page_token");
    request->page_token = topo_arena_strdup(&request->arena, token ? token : "");
    if (!request->page_token)
        return topo_fail_memory(&request->error);

    uv_mutex_lock(&fresh->set->lock);
    srv_access *access = srv_access_ref(fresh->set->access);
    request->certificate_expiry = fresh->set->tls ? rpc_tls_expiry(fresh->set->tls) : 0;
    uv_mutex_unlock(&fresh->set->lock);
    bool admitted = srv_http_admit(request, &arrival, access);
    srv_access_ref(request->caller.access);
    srv_access_unref(access);
    return admitted;
}

/* The daemon keeps an address for each connection and does nothing with it, so that is where a
 * connection's relay is noted. */
static struct sockaddr_un address_of_relay(uint64_t id) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, &id, sizeof id);
    return address;
}

static srv_relay *relay_of(srv_exchanges *set, struct MHD_Connection *connection) {
    const struct sockaddr *address =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    uint64_t id;
    memcpy(&id, (const char *)address + offsetof(struct sockaddr_un, sun_path), sizeof id);
    return srv_relays_use(&set->relays, id);
}

enum MHD_Result srv_exchanges_handle(void *user, struct MHD_Connection *connection,
                                     const char *path, const char *method, const char *version,
                                     const char *upload, size_t *upload_size, void **state) {
    (void)version, (void)upload;
    srv_exchanges *set = user;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return respond_in_words(connection, MHD_HTTP_METHOD_NOT_ALLOWED,
                                "this listener is read-only", "Allow", "GET, HEAD");
    /* A reply to the first call, which has the headers alone, would close the connection. */
    if (!*state) {
        *state = set;
        return MHD_YES;
    }
    srv_relay *relay = relay_of(set, connection);
    exchange *fresh = relay && *upload_size == 0 ? calloc(1, sizeof *fresh) : NULL;
    if (!fresh)
        return MHD_NO;
    fresh->set = set;
    fresh->connection = connection;
    fresh->request.site = &set->site;

    bool ok = admit(fresh, relay, path);
    if (ok && !fresh->request.redirect && fresh->request.route->gather)
        return ask_coordinator(fresh);
    return finish(fresh, ok);
}

void srv_exchanges_connect(srv_exchanges *set, struct MHD_Daemon *daemon, int client,
                           const rpc_endpoint *peer) {
    uv_mutex_lock(&set->lock);
    rpc_tls *tls = rpc_tls_ref(set->tls);
    uv_mutex_unlock(&set->lock);
    uint64_t id;
    int served = srv_relays_open(&set->relays, set->loop, client, peer, tls, &id);
    rpc_tls_unref(tls);
    if (served < 0)
        return;
    /* On failure the daemon closes the socket, and the relay follows. */
    struct sockaddr_un address = address_of_relay(id);
    MHD_add_connection(daemon, served, (struct sockaddr *)&address, sizeof address);
}

void srv_exchanges_reload(srv_exchanges *set, srv_access *access, rpc_tls *tls) {
    uv_mutex_lock(&set->lock);
    srv_access_unref(set->access);
    rpc_tls_unref(set->tls);
    set->access = srv_access_ref(access);
    set->tls = rpc_tls_ref(tls);
    uv_mutex_unlock(&set->lock);
}

bool srv_exchanges_init(srv_exchanges *set, const srv_http_site *site, uv_loop_t *loop,
                        topo_error *error) {
    *set = (srv_exchanges){.site = *site, .loop = loop};
    topo_list_init(&set->relays.all);
    topo_list_init(&set->away);
    if (uv_mutex_init(&set->lock) != 0)
        return topo_fail_memory(error);
    if (!topo_mailbox_init(&set->mailbox, loop, error)) {
        uv_mutex_destroy(&set->lock);
        return false;
    }

    return true;
}

void srv_exchanges_close(srv_exchanges *set) {
    topo_mailbox_close(&set->mailbox);
    TOPO_LIST_FOREACH (each, &set->away) {
        exchange *away = TOPO_CONTAINER_OF(each, exchange, in_away);
        MHD_resume_connection(come_back(away));
        away->connection = NULL;
    }
    srv_relays_close(&set->relays);
    srv_exchanges_reload(set, NULL, NULL);
    uv_mutex_destroy(&set->lock);
}
