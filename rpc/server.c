#include "rpc/server.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "rpc/address.h"
#include "rpc/owner.h"
#include "rpc/service.h"
#include "rpc/transport.h"

/* So many handshakes, with no such pause among them, are a storm. */
#define STORM_HANDSHAKES 64
#define STORM_PAUSE_MS 250

struct rpc_server {
    rpc_service service;
    rpc_driver driver;
    rpc_server_options options;
    rpc_timer calm;
    size_t handshakes; /* since the last pause */
    int kernel;        /* for rpc_peer_owner */
    bool draining;
    bool closing;
    void (*drained)(void *user);
    void (*closed)(void *user);
};

typedef struct {
    rpc_peer peer;
    char **names;
    char text[]; /* the address, and then the host */
} peer_details;

/* A connection with its socket. */
typedef struct {
    rpc_connection connection;
    rpc_transport transport;
    rpc_plot *plot;        /* in which this lies */
    peer_details *details; /* made when first asked for */
    bool knows_owner;
    uid_t owner;
} accepted;

static rpc_server *server_of(const accepted *client) {
    return TOPO_CONTAINER_OF(rpc_service_of(&client->connection.session), rpc_server, service);
}

static accepted *accepted_of(rpc_connection *connection) {
    return TOPO_CONTAINER_OF(connection, accepted, connection);
}

static peer_details *new_details(const rpc_transport *transport) {
    rpc_endpoint endpoint = {0};
    socklen_t size = sizeof endpoint;
    rpc_address address = {0};
    char joined[RPC_ADDRESS_SIZE] = "unknown";
    if (getpeername(transport->fd, &endpoint.any, &size) == 0 &&
        endpoint.any.sa_family != AF_UNIX) {
        rpc_endpoint_address(&endpoint, &address);
        rpc_address_format(address.host, address.port, joined);
    }
    size_t joined_size = strlen(joined) + 1;
    size_t host_size = strlen(address.host) + 1;
    peer_details *details = calloc(1, sizeof *details + joined_size + host_size);
    if (!details)
        return NULL;
    rpc_peer *peer = &details->peer;
    peer->address = memcpy(details->text, joined, joined_size);
    peer->host = memcpy(details->text + joined_size, address.host, host_size);
    peer->tls = transport->cipher != NULL;
    if (peer->tls &&
        !(details->names = rpc_cipher_peer_names(transport->cipher, &peer->name_count))) {
        free(details);
        return NULL;
    }
    peer->names = (const char *const *)details->names;
    return details;
}

static const rpc_peer *describe_peer(rpc_connection *connection) {
    accepted *client = accepted_of(connection);
    if (!client->details)
        client->details = new_details(&client->transport);
    return client->details ? &client->details->peer : NULL;
}

static bool find_peer_owner(rpc_connection *connection, uid_t *out, topo_error *error) {
    accepted *client = accepted_of(connection);
    if (!client->knows_owner &&
        !rpc_peer_owner(server_of(client)->kernel, client->transport.fd, &client->owner, error))
        return false;
    client->knows_owner = true;
    *out = client->owner;
    return true;
}

static void report_refusal(accepted *client) {
    const rpc_server_options *options = &server_of(client)->options;
    const rpc_fault *fault = &client->connection.session.fault;
    if (!fault->what || fault->code == TOPO_UNAVAILABLE || !options->connection_refused)
        return;
    const rpc_peer *peer = describe_peer(&client->connection);
    topo_error reason;
    rpc_fault_describe(fault, &reason);
    if (peer)
        options->connection_refused(options->user, peer, &reason);
}

static void report_closed(const rpc_server *server) {
    if (server->options.connection_closed)
        server->options.connection_closed(server->options.user);
}

static void on_ended(rpc_transport *transport, int socket_error) {
    (void)socket_error;
    accepted *client = TOPO_CONTAINER_OF(transport, accepted, transport);
    report_refusal(client);
    rpc_connection_fini(&client->connection);
    rpc_transport_close(transport);
    report_closed(server_of(client));
}

static void on_closed(rpc_transport *transport) {
    accepted *client = TOPO_CONTAINER_OF(transport, accepted, transport);
    if (client->details)
        free(client->details->names);
    free(client->details);
    rpc_plot_free(client->plot);
}

/* A handshake in progress holds about 50 KB more than the connection that it leaves. After many at
 * once, malloc would keep all that, in holes between the connections. */
static void on_calm(rpc_timer *timer) {
    rpc_server *server = TOPO_CONTAINER_OF(timer, rpc_server, calm);
#ifdef __GLIBC__
    if (server->handshakes >= STORM_HANDSHAKES)
        malloc_trim(0);
#endif
    server->handshakes = 0;
}

static void on_handshake(rpc_transport *transport, rpc_handshake_event event) {
    accepted *client = TOPO_CONTAINER_OF(transport, accepted, transport);
    rpc_server *server = server_of(client);
    rpc_engine *engine = &server->service.engine;
    if (event != RPC_HANDSHAKE_DONE) {
        rpc_connection_time_handshake(&client->connection, event == RPC_HANDSHAKE_RESUMED);
        return;
    }
    server->handshakes++;
    rpc_engine_set_timer(engine, &server->calm, rpc_engine_now_ms(engine) + STORM_PAUSE_MS);
}

static bool open_connection(rpc_server *server, rpc_plot *plot, int fd) {
    static const rpc_transport_ops ops = {on_ended, on_closed, true, on_handshake};
    rpc_tls *tls = server->options.tls;
    accepted *client = rpc_plot_carve(plot, sizeof *client);
    client->plot = plot;
    client->details = NULL;
    client->knows_owner = false;
    if (!rpc_connection_init(&client->connection, &server->service, plot))
        return false;
    rpc_cipher *cipher = tls ? rpc_cipher_new(tls, NULL) : NULL;
    if ((!tls || cipher) &&
        rpc_transport_open(&client->transport, &ops, &client->connection.session, fd, cipher))
        return true;
    rpc_cipher_free(cipher);
    rpc_connection_fini(&client->connection);
    return false;
}

void rpc_server_adopt(rpc_server *server, int fd) {
    bool welcome = !server->draining && !server->closing;
    rpc_plot *plot = welcome ? rpc_plot_new(&server->service.slab) : NULL;
    if (plot && open_connection(server, plot, fd))
        return;
    rpc_plot_free(plot);
    close(fd);
    report_closed(server);
}

static void serve(rpc_session *session) {
    accepted *client = accepted_of(rpc_connection_of(session));
    if (server_of(client)->closing) {
        rpc_transport_flush(&client->transport);
        on_ended(&client->transport, 0);
    } else {
        rpc_transport_serve(&client->transport);
    }
}

static void mark_dirty(rpc_connection *connection, void *context) {
    (void)context;
    rpc_session_mark_dirty(&connection->session);
}

static void on_turn_ended(rpc_driver *driver) {
    rpc_server *server = TOPO_CONTAINER_OF(driver, rpc_server, driver);
    if (!server->closing && !server->drained)
        return;
    if (!topo_list_empty(&server->service.idle) || !topo_list_empty(&server->service.busy)) {
        if (server->closing)
            rpc_service_each_connection(&server->service, mark_dirty, NULL);
    } else if (server->closing) {
        rpc_driver_close(driver);
    } else {
        void (*drained)(void *user) = server->drained;
        server->drained = NULL;
        drained(server->options.user);
    }
}

static void on_driver_closed(rpc_driver *driver) {
    rpc_server *server = TOPO_CONTAINER_OF(driver, rpc_server, driver);
    rpc_service_fini(&server->service);
    rpc_tls_unref(server->options.tls);
    if (server->kernel >= 0)
        close(server->kernel);
    if (server->closed)
        server->closed(server->options.user);
    free(server);
}

static bool start(rpc_server *server, uv_loop_t *loop, const rpc_server_options *options) {
    rpc_service *service = &server->service;
    if (!rpc_service_init(service, options->methods, options->method_count, options->limits,
                          topo_monotonic_ns))
        return false;
    service->hooks = options->hooks;
    service->user = options->user;
    service->describe_peer = describe_peer;
    service->find_peer_owner = find_peer_owner;
    server->driver = (rpc_driver){&service->engine, serve, on_turn_ended, on_driver_closed};
    if (!rpc_driver_start(&server->driver, loop)) {
        rpc_service_fini(service);
        return false;
    }
    server->options = *options;
    server->kernel = options->asks_owners ? rpc_owner_socket() : -1;
    server->calm.fire = on_calm;
    rpc_tls_ref(options->tls);
    return true;
}

rpc_server *rpc_server_new(uv_loop_t *loop, const rpc_server_options *options, topo_error *error) {
    rpc_server *server = calloc(1, sizeof *server);
    if (server && start(server, loop, options))
        return server;
    free(server);
    topo_error_set(error, TOPO_RESOURCE_EXHAUSTED, "out of memory");
    return NULL;
}

void rpc_server_set_tls(rpc_server *server, rpc_tls *tls) {
    rpc_tls_ref(tls);
    rpc_tls_unref(server->options.tls);
    server->options.tls = tls;
}

rpc_call *rpc_server_find_call(rpc_server *server, rpc_call_id id) {
    return rpc_service_find_call(&server->service, id);
}

void rpc_server_each_call(rpc_server *server, void (*visit)(rpc_call *call, void *context),
                          void *context) {
    rpc_service_each_call(&server->service, visit, context);
}

bool rpc_server_shed_idle(rpc_server *server, uint64_t idle_ms) {
    return rpc_service_shed_idle(&server->service, idle_ms);
}

static void drain_connection(rpc_connection *connection, void *context) {
    (void)context;
    rpc_connection_drain(connection);
}

void rpc_server_drain(rpc_server *server, void (*drained)(void *user)) {
    server->draining = true;
    server->drained = drained;
    rpc_engine_tick(&server->service.engine);
    rpc_service_each_connection(&server->service, drain_connection, NULL);
    rpc_engine_wake(&server->service.engine);
}

void rpc_server_close(rpc_server *server, void (*closed)(void *user)) {
    server->closing = true;
    server->closed = closed;
    rpc_service_each_connection(&server->service, mark_dirty, NULL);
    rpc_engine_wake(&server->service.engine);
}
