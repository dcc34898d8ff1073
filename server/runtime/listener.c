#include "server/runtime/listener.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"

#define BACKLOG 65535 /* the kernel lowers it to net.runtime.somaxconn */
#define RESERVED_DESCRIPTORS 512
#define DESCRIPTORS_A_LOOP 6 /* libuv's four, its mailbox, and one to ask for callers' users */

#define BATCH 32 /* sockets in one message */
#define BATCHES_AT_ONCE 8
#define PAUSE_MS 10
#define SHED_IDLE_MS 1000
#define WARN_EVERY_MS 10000

/* Waking this thread and then a loop, for one connection, is a tenth of that connection's cost. So
 * once arrivals are CROWD ahead of the calm rate, they gather in the backlog between accepts. */
#define CALM_ARRIVALS_A_MS 2
#define CROWD ((uint64_t)32)
#define GATHER_MS 1

/* SO_REUSEPORT stays off: with it, a second daemon would share the port unnoticed. */
static int listen_on(const rpc_endpoint *endpoint) {
    int on = 1, off = 0;
    int fd = socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    /* Accepted sockets inherit these two. Keepalive frees the connections of machines that died. */
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    if (endpoint->any.sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    if (bind(fd, &endpoint->any, rpc_endpoint_size(endpoint)) == 0 && listen(fd, BACKLOG) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

bool srv_socket_listen(srv_socket *out, const char *flag, const char *address, topo_error *error) {
    rpc_address parsed;
    rpc_endpoints found;
    if (!rpc_address_parse(address, strlen(address), -1, &parsed, error) ||
        !rpc_address_resolve(&parsed, &found, error)) {
        topo_error_prefix(error, "%s", flag);
        return false;
    }
    /* A name's first address that this machine has. */
    size_t tried = 0;
    do
        out->fd = listen_on(&found.items[tried]);
    while (out->fd < 0 && (errno == EADDRNOTAVAIL || errno == EAFNOSUPPORT) &&
           ++tried < found.count);
    if (out->fd < 0)
        return topo_fail(
            error, TOPO_FAILED_PRECONDITION,
            "cannot listen on %s: %s; %schoose another address with %s", address, strerror(errno),
            errno == EADDRINUSE ? "stop the topod or other program there, or " : "", flag);
    rpc_endpoint bound = found.items[tried];
    socklen_t size = sizeof bound;
    getsockname(out->fd, &bound.any, &size);
    out->loopback = rpc_endpoint_is_loopback(&bound);
    rpc_endpoint_format(&bound, out->address);
    return true;
}

size_t srv_raise_descriptor_limit(size_t loop_count) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    size_t reserved = RESERVED_DESCRIPTORS + loop_count * DESCRIPTORS_A_LOOP;
    return limit.rlim_cur - TOPO_MIN(limit.rlim_cur / 2, reserved);
}

/* Sockets on their way to a loop. */
typedef struct {
    topo_message message;
    srv_loop *loop;
    size_t count;
    int fds[BATCH];
} delivery;

static void on_delivery(topo_message *message) {
    delivery *self = TOPO_CONTAINER_OF(message, delivery, message);
    for (size_t i = 0; i < self->count; i++) {
        srv_meter_count(self->loop->meter, SRV_COUNT_CONNECTIONS_OPENED);
        rpc_server_adopt(self->loop->rpc, self->fds[i]);
    }
    free(self);
}

static size_t room_left(const srv_listener *listener) {
    size_t open = 0;
    for (size_t i = 0; i < listener->loop_count; i++)
        open += atomic_load(&listener->loops[i].connections);
    return listener->max_connections - TOPO_MIN(open, listener->max_connections);
}

static srv_loop *least_busy(const srv_listener *listener) {
    srv_loop *best = listener->loops;
    for (size_t i = 1; i < listener->loop_count; i++)
        if (atomic_load(&listener->loops[i].connections) < atomic_load(&best->connections))
            best = &listener->loops[i];
    return best;
}

static void shed_idle(srv_broadcast *broadcast, srv_loop *loop) {
    const srv_listener *listener = TOPO_CONTAINER_OF(broadcast, srv_listener, shedding);
    if (!loop->rpc || loop->health_only != listener->loops->health_only)
        return;
    for (size_t shed = 0; shed < BATCH && rpc_server_shed_idle(loop->rpc, SHED_IDLE_MS); shed++)
        continue;
}

static void on_shed(srv_broadcast *broadcast) {
    TOPO_CONTAINER_OF(broadcast, srv_listener, shedding)->is_shedding = false;
}

static void on_pause_over(uv_timer_t *pause) {
    srv_listener_start(TOPO_CONTAINER_OF(pause, srv_listener, pause));
}

static void pause_for(srv_listener *listener, uint64_t ms) {
    uv_poll_stop(&listener->poll);
    uv_timer_start(&listener->pause, on_pause_over, ms, 0);
}

/* Somebody waits in the backlog, and there is no room. */
static void make_room(srv_listener *listener, const char *cause) {
    pause_for(listener, PAUSE_MS);
    srv_meter_count(listener->runtime->meter, SRV_COUNT_CONNECTIONS_REFUSED);
    if (!listener->is_shedding) {
        listener->is_shedding = true;
        srv_broadcast_start(&listener->shedding, listener->runtime, shed_idle, on_shed);
    }
    uint64_t now = uv_now(&listener->runtime->uv);
    if (!listener->warned_ms || now - listener->warned_ms >= WARN_EVERY_MS) {
        listener->warned_ms = now;
        topo_log(TOPO_LOG_WARNING,
                 "new connections wait while idle ones are closed: %s (at most %zu; "
                 "raise --max-connections and the limit on open files)",
                 cause, listener->max_connections);
    }
}

/* Accepts up to `most` sockets for one loop. Returns 0 if there may be more, or else an errno. */
static int deal_batch(srv_listener *listener, size_t most) {
    delivery *batch = malloc(sizeof *batch);
    if (!batch)
        return ENOMEM;
    *batch = (delivery){.loop = least_busy(listener)};
    int cause = 0;
    while (batch->count < most && !cause) {
        int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0)
            batch->fds[batch->count++] = fd;
        else
            cause = errno;
    }
    listener->arrivals += batch->count;
    atomic_fetch_add(&batch->loop->connections, batch->count);
    if (batch->count)
        topo_mailbox_post(&batch->loop->mailbox, &batch->message, on_delivery);
    else
        free(batch);
    return cause;
}

static void forget_calm_arrivals(srv_listener *listener) {
    uint64_t now_ms = uv_now(&listener->runtime->uv);
    uint64_t calm = (now_ms - listener->arrivals_ms) * CALM_ARRIVALS_A_MS;
    uint64_t remembered = TOPO_MIN(listener->arrivals, 2 * CROWD);
    listener->arrivals = remembered - TOPO_MIN(remembered, calm);
    listener->arrivals_ms = now_ms;
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events; /* accept reports any trouble */
    srv_listener *listener = TOPO_CONTAINER_OF(poll, srv_listener, poll);
    forget_calm_arrivals(listener);
    size_t room = room_left(listener);
    if (!room)
        make_room(listener, "the limit on connections is reached");
    int cause = 0;
    for (size_t batches = 0; room && !cause && batches < BATCHES_AT_ONCE; batches++) {
        /* While a loop has few connections they go one by one, so that a few busy ones spread. */
        size_t most = TOPO_MIN(atomic_load(&least_busy(listener)->connections) / 8 + 1, BATCH);
        cause = deal_batch(listener, TOPO_MIN(most, room));
        room = room_left(listener);
    }
    if (cause == EMFILE || cause == ENFILE || cause == ENOMEM || cause == ENOBUFS)
        make_room(listener, strerror(cause));
    else if (cause == EAGAIN && listener->arrivals >= CROWD)
        pause_for(listener, GATHER_MS);
}

bool srv_listener_init(srv_listener *listener, srv_runtime *runtime, int fd, srv_loop *loops,
                       size_t loop_count, size_t max_connections, topo_error *error) {
    *listener = (srv_listener){
        .loops = loops, .loop_count = loop_count, .max_connections = max_connections, .fd = fd};
    int status = uv_poll_init(&runtime->uv, &listener->poll, fd);
    if (status != 0) {
        close(fd);
        return topo_fail(error, TOPO_INTERNAL, "cannot watch a socket: %s", uv_strerror(status));
    }
    uv_timer_init(&runtime->uv, &listener->pause);
    listener->runtime = runtime;
    return true;
}

void srv_listener_start(srv_listener *listener) {
    if (listener->runtime && listener->fd >= 0)
        uv_poll_start(&listener->poll, UV_READABLE, on_readable);
}

void srv_listener_close(srv_listener *listener) {
    if (!listener->runtime || listener->fd < 0)
        return;
    uv_close((uv_handle_t *)&listener->poll, NULL);
    uv_close((uv_handle_t *)&listener->pause, NULL);
    close(listener->fd);
    listener->fd = -1;
}
