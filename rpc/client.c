#include "rpc/client.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "rpc/channel.h"
#include "rpc/resolve.h"
#include "rpc/transport.h"

#define DEFAULT_CONNECT_TIMEOUT_MS 20000

struct rpc_client {
    rpc_engine engine;
    rpc_driver driver;
    rpc_channel channel;
    rpc_client_options options;
    rpc_resolver *resolver;
    rpc_endpoints endpoints;
    size_t tried;
    rpc_transport *transport; /* NULL before the first attempt, and after the last */
    rpc_timer connect_timer;
    char resolver_failure[RPC_ADDRESS_SIZE + 128];
    bool disconnected;
    bool told_ready;
    bool told_lost;
    bool closing;
};

static rpc_client *client_of(rpc_session *session) {
    return TOPO_CONTAINER_OF(session, rpc_client, channel.session);
}

static void give_up(rpc_client *client, const char *what) {
    rpc_session_abort(&client->channel.session, TOPO_UNAVAILABLE, what, NULL);
}

static void drop_transport(rpc_client *client) {
    if (client->transport)
        rpc_transport_close(client->transport);
    client->transport = NULL;
}

static void disconnect(rpc_client *client) {
    rpc_fault *fault = &client->channel.session.fault;
    if (!client->channel.ready && fault->what == rpc_closed_by_peer)
        fault->detail = client->options.tls ? "if it does not use TLS, connect without"
                                            : "if it uses TLS, give its certificate authority";
    client->disconnected = true;
    if (client->resolver)
        rpc_resolver_cancel(client->resolver);
    client->resolver = NULL;
    rpc_engine_clear_timer(&client->engine, &client->connect_timer);
    drop_transport(client);
    rpc_channel_disconnect(&client->channel);
}

static void try_next_endpoint(rpc_client *client, int last_error);

static void on_transport_ended(rpc_transport *transport, int socket_error) {
    rpc_client *client = client_of(transport->session);
    if (socket_error)
        try_next_endpoint(client, socket_error);
    else
        disconnect(client);
}

static void on_transport_closed(rpc_transport *transport) {
    free(transport);
}

/* Returns an error number, or 0 once the client owns `fd`. */
static int open_transport(rpc_client *client, int fd) {
    static const rpc_transport_ops ops = {on_transport_ended, on_transport_closed, false};
    rpc_tls *tls = client->options.tls;
    rpc_transport *transport = malloc(sizeof *transport);
    rpc_cipher *cipher = tls ? rpc_cipher_new(tls, client->options.address.host) : NULL;
    if (transport && (!tls || cipher) &&
        rpc_transport_open(transport, &ops, &client->channel.session, fd, cipher)) {
        client->transport = transport;
        return 0;
    }
    rpc_cipher_free(cipher);
    free(transport);
    return ENOMEM;
}

/* Returns an error number, or 0. */
static int start_connecting(rpc_client *client, const struct sockaddr *to, socklen_t size) {
    int fd = socket(to->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    bool begun = connect(fd, to, size) == 0 || errno == EINPROGRESS;
    int result = begun ? open_transport(client, fd) : errno;
    if (result != 0)
        close(fd);
    return result;
}

static void start_connect_timer(rpc_client *client) {
    uint32_t timeout_ms = client->options.connect_timeout_ms;
    rpc_engine_set_timer(&client->engine, &client->connect_timer,
                         rpc_engine_tick(&client->engine) +
                             (timeout_ms ? timeout_ms : DEFAULT_CONNECT_TIMEOUT_MS));
}

static void try_next_endpoint(rpc_client *client, int last_error) {
    drop_transport(client);
    while (client->tried < client->endpoints.count) {
        const rpc_endpoint *endpoint = &client->endpoints.items[client->tried++];
        last_error = start_connecting(client, &endpoint->any, rpc_endpoint_size(endpoint));
        if (last_error == 0) {
            start_connect_timer(client);
            return;
        }
    }
    give_up(client, strerror(last_error));
}

static void try_socket(rpc_client *client, const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int cause = ENAMETOOLONG;
    if (memccpy(address.sun_path, path, '\0', sizeof address.sun_path))
        cause = start_connecting(client, (struct sockaddr *)&address, sizeof address);
    if (cause == 0)
        start_connect_timer(client);
    else
        give_up(client, strerror(cause));
}

static void on_connect_timer(rpc_timer *timer) {
    rpc_client *client = TOPO_CONTAINER_OF(timer, rpc_client, connect_timer);
    if (client->resolver)
        give_up(client, "looking its name up took too long");
    else if (client->transport && client->transport->state == RPC_TRANSPORT_CONNECTING)
        try_next_endpoint(client, ETIMEDOUT);
    else if (!client->channel.ready)
        give_up(client, "it accepted the connection, but does not answer");
}

static void on_resolved(void *user, const rpc_endpoints *found, const topo_error *error) {
    rpc_client *client = user;
    client->resolver = NULL;
    if (found) {
        client->endpoints = *found;
        try_next_endpoint(client, 0);
    } else {
        snprintf(client->resolver_failure, sizeof client->resolver_failure, "%.*s",
                 (int)sizeof client->resolver_failure - 1, error->message);
        give_up(client, client->resolver_failure);
    }
}

static void serve(rpc_session *session) {
    rpc_client *client = client_of(session);
    if (client->closing && client->transport && !session->fault.what) {
        nghttp2_session_terminate_session(session->h2, NGHTTP2_NO_ERROR);
        rpc_transport_flush(client->transport);
    }
    if (!client->disconnected && (client->closing || (session->fault.what && !client->transport)))
        disconnect(client);
    if (client->transport) {
        rpc_transport_serve(client->transport);
        return;
    }
    rpc_session_run(session);
    if (rpc_session_has_work(session))
        rpc_session_mark_dirty(session);
}

static void on_turn_ended(rpc_driver *driver) {
    rpc_client *client = TOPO_CONTAINER_OF(driver, rpc_client, driver);
    const rpc_client_options *options = &client->options;
    rpc_channel *channel = &client->channel;
    if (!client->closing && !client->told_ready && channel->ready) {
        client->told_ready = true;
        rpc_engine_clear_timer(&client->engine, &client->connect_timer);
        if (options->ready)
            options->ready(options->user);
    }
    if (!client->closing && !client->told_lost && channel->why.code != TOPO_OK) {
        client->told_lost = true;
        if (options->lost)
            options->lost(options->user, &channel->why);
    }
    if (!client->closing)
        return;
    if (client->disconnected && topo_list_empty(&channel->session.streams))
        rpc_driver_close(driver);
    else /* a hook may have closed it while it was being served */
        rpc_session_mark_dirty(&channel->session);
}

static void on_driver_closed(rpc_driver *driver) {
    rpc_client *client = TOPO_CONTAINER_OF(driver, rpc_client, driver);
    rpc_session_fini(&client->channel.session);
    rpc_engine_fini(&client->engine);
    rpc_tls_unref(client->options.tls);
    free(client);
}

static bool start(rpc_client *client, uv_loop_t *loop, const rpc_client_options *options) {
    rpc_engine_init(&client->engine, topo_monotonic_ns);
    client->driver = (rpc_driver){&client->engine, serve, on_turn_ended, on_driver_closed};
    if (rpc_channel_init(&client->channel, &client->engine, options)) {
        if (rpc_driver_start(&client->driver, loop))
            return true;
        rpc_session_fini(&client->channel.session);
    }
    rpc_engine_fini(&client->engine);
    return false;
}

rpc_client *rpc_client_new(uv_loop_t *loop, const rpc_client_options *options, topo_error *error) {
    rpc_client *client = calloc(1, sizeof *client);
    if (!client || !start(client, loop, options)) {
        free(client);
        topo_error_set(error, TOPO_RESOURCE_EXHAUSTED, "out of memory");
        return NULL;
    }
    client->options = *options;
    rpc_tls_ref(options->tls);
    client->connect_timer.fire = on_connect_timer;
    if (options->socket_path) {
        try_socket(client, options->socket_path);
    } else if (options->endpoint) {
        client->endpoints.items[client->endpoints.count++] = *options->endpoint;
        try_next_endpoint(client, 0);
    } else if ((client->resolver =
                    rpc_resolve(loop, &options->address, on_resolved, client, NULL))) {
        start_connect_timer(client);
    } else {
        give_up(client, "out of memory");
    }
    return client;
}

bool rpc_client_usable(const rpc_client *client) {
    return client->channel.why.code == TOPO_OK && !client->channel.session.fault.what;
}

bool rpc_client_local_endpoint(const rpc_client *client, rpc_endpoint *out) {
    socklen_t size = sizeof *out;
    return client->transport && client->transport->state == RPC_TRANSPORT_OPEN &&
           getsockname(client->transport->fd, &out->any, &size) == 0;
}

rpc_request *rpc_request_start(rpc_client *client, const rpc_request_options *options,
                               topo_error *error) {
    return rpc_channel_start(&client->channel, options, error);
}

void rpc_client_close(rpc_client *client) {
    if (!client)
        return;
    client->closing = true;
    rpc_channel_cancel_all(&client->channel);
    rpc_session_mark_dirty(&client->channel.session);
}
