#include "rpc/transport.h"

#include <errno.h>
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define WRITES_A_TURN 2
#define HANDSHAKE_NS_A_TURN 2000000
#define LINGER_STEP_MS 20
#define LINGER_ROUNDS 250

static rpc_driver *driver_of(const rpc_transport *transport) {
    return transport->session->engine->driver;
}

static void on_poll(uv_poll_t *poll, int status, int events);

static void poll_for(rpc_transport *transport, int events) {
    if (events != transport->events) {
        transport->events = events;
        uv_poll_start(&transport->poll, events, on_poll);
    }
}

static void fail(rpc_transport *transport, const char *what, const char *detail) {
    rpc_session_abort(transport->session, TOPO_UNAVAILABLE, what, detail);
}

/* Returns how much of `bytes` is dealt with. An error is left for the read to find, which first
 * gets whatever the peer said before it closed. */
static size_t send_some(rpc_transport *transport, const topo_buf *bytes) {
    transport->has_written = true;
    ssize_t sent = send(transport->fd, bytes->data, bytes->size, MSG_NOSIGNAL);
    if (sent >= 0)
        return (size_t)sent;
    transport->cannot_write = errno != EAGAIN && errno != EINTR;
    return transport->cannot_write ? bytes->size : 0;
}

static void recount(rpc_transport *transport) {
    if (transport->unsent.failed)
        fail(transport, "out of memory", NULL);
    if (!transport->unsent.size)
        topo_buf_fini(&transport->unsent);
    rpc_session_charge(transport->session, &transport->charged, transport->unsent.capacity);
}

static void clear(topo_buf *scratch) {
    topo_buf_truncate(scratch, 0);
    scratch->failed = false;
}

/* Sends or keeps all of `scratch`, and empties it. */
static void put(rpc_transport *transport, topo_buf *scratch) {
    if (scratch->failed) {
        fail(transport, "out of memory", NULL);
    } else if (scratch->size) {
        size_t sent = transport->unsent.size ? 0 : send_some(transport, scratch);
        if (sent < scratch->size) {
            topo_buf_append(&transport->unsent, scratch->data + sent, scratch->size - sent);
            recount(transport);
        }
    }
    clear(scratch);
}

static void send_unsent(rpc_transport *transport) {
    size_t sent = send_some(transport, &transport->unsent);
    if (sent)
        rpc_session_heard(transport->session);
    topo_buf_consume(&transport->unsent, sent);
    recount(transport);
}

/* Returns whether the session may have more to send, although the socket is not full. */
static bool write_some(rpc_transport *transport) {
    rpc_driver *driver = driver_of(transport);
    rpc_cipher *cipher = transport->cipher;
    bool more = false;
    if (!transport->unsent.size && !transport->cannot_write &&
        (!cipher || rpc_cipher_is_ready(cipher)))
        more = rpc_session_pull(transport->session, &driver->output);
    if (cipher) {
        rpc_cipher_encrypt(cipher, &driver->output, &driver->encrypted, transport->session);
        clear(&driver->output);
    }
    put(transport, cipher ? &driver->encrypted : &driver->output);
    return more && !transport->unsent.size;
}

static bool write_for_a_turn(rpc_transport *transport) {
    for (int i = 0; i < WRITES_A_TURN; i++)
        if (!write_some(transport))
            return false;
    return true;
}

void rpc_transport_flush(rpc_transport *transport) {
    while (transport->state == RPC_TRANSPORT_OPEN && write_some(transport))
        continue;
}

/* Closing a socket to which the peer then writes resets it, and loses what is not yet delivered. */
static bool is_delivered(const rpc_transport *transport) {
    int undelivered = 0;
    return ioctl(transport->fd, SIOCOUTQ, &undelivered) != 0 || undelivered == 0;
}

static void on_linger_timer(rpc_timer *timer) {
    rpc_session_mark_dirty(TOPO_CONTAINER_OF(timer, rpc_transport, linger)->session);
}

/* Returns whether there is still something to wait for. */
static bool linger(rpc_transport *transport) {
    rpc_engine *engine = transport->session->engine;
    if (transport->session->fault.what || !transport->ops->is_server)
        return false;
    transport->state = RPC_TRANSPORT_LINGERING;
    if (!transport->unsent.size && is_delivered(transport))
        return false;
    if (!transport->linger.slot) {
        if (transport->linger_rounds++ == LINGER_ROUNDS)
            return false;
        rpc_engine_set_timer(engine, &transport->linger,
                             rpc_engine_now_ms(engine) + LINGER_STEP_MS);
    }
    return true;
}

void rpc_transport_serve(rpc_transport *transport) {
    rpc_session *session = transport->session;
    rpc_driver *driver = driver_of(transport);
    rpc_session_run(session);
    bool more = transport->state != RPC_TRANSPORT_CONNECTING && write_for_a_turn(transport);
    if (!more && rpc_session_is_over(session) && !linger(transport)) {
        if (transport->cipher && rpc_cipher_is_ready(transport->cipher) && !session->fault.what) {
            rpc_cipher_say_goodbye(transport->cipher, &driver->encrypted);
            put(transport, &driver->encrypted);
        }
        transport->ops->ended(transport, 0);
        return;
    }
    topo_list_remove(&session->link);
    if (more || rpc_session_has_work(session))
        rpc_session_mark_dirty(session);
    if (transport->state == RPC_TRANSPORT_CONNECTING || !topo_list_empty(&transport->link))
        return;
    /* Were both ends to stop reading, neither would ever go on. */
    int while_full = transport->ops->is_server ? UV_WRITABLE : UV_READABLE | UV_WRITABLE;
    poll_for(transport, transport->unsent.size ? while_full : UV_READABLE);
}

static void decrypt(rpc_transport *transport, size_t size) {
    rpc_driver *driver = driver_of(transport);
    rpc_cipher *cipher = transport->cipher;
    bool was_ready = rpc_cipher_is_ready(cipher);
    rpc_cipher_decrypt(cipher, driver->input, size, &driver->encrypted, transport->session);
    if (!was_ready && rpc_cipher_is_ready(cipher) && transport->ops->is_server)
        transport->ops->handshake(transport, RPC_HANDSHAKE_DONE);
}

static void receive(rpc_transport *transport) {
    rpc_driver *driver = driver_of(transport);
    ssize_t size = recv(transport->fd, driver->input, RPC_READ_SIZE, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size <= 0)
        fail(transport, rpc_closed_by_peer, size < 0 ? strerror(errno) : NULL);
    else if (transport->cipher)
        decrypt(transport, (size_t)size);
    else
        rpc_session_feed(transport->session, driver->input, (size_t)size);
}

static void do_handshake(rpc_transport *transport) {
    rpc_driver *driver = driver_of(transport);
    uint64_t start_ns = driver->engine->now_ns;
    receive(transport);
    rpc_transport_serve(transport);
    rpc_engine_tick(driver->engine);
    driver->handshake_ns += driver->engine->now_ns - start_ns;
}

/* A server's first flight costs a signature and a key exchange, so in a storm they take turns. */
static void offer_handshake(rpc_transport *transport) {
    rpc_driver *driver = driver_of(transport);
    if (driver->handshake_ns < HANDSHAKE_NS_A_TURN && topo_list_empty(&driver->handshakes)) {
        do_handshake(transport);
        return;
    }
    poll_for(transport, 0);
    topo_list_append(&driver->handshakes, &transport->link);
    rpc_engine_wake(driver->engine);
    transport->ops->handshake(transport, RPC_HANDSHAKE_QUEUED);
}

void rpc_transport_resume_handshakes(rpc_driver *driver) {
    while (driver->handshake_ns < HANDSHAKE_NS_A_TURN && !topo_list_empty(&driver->handshakes)) {
        topo_list *next = topo_list_pop(&driver->handshakes);
        rpc_transport *transport = TOPO_CONTAINER_OF(next, rpc_transport, link);
        transport->ops->handshake(transport, RPC_HANDSHAKE_RESUMED);
        do_handshake(transport);
    }
    driver->handshake_ns = 0;
}

static void finish_connecting(rpc_transport *transport) {
    int socket_error = 0;
    socklen_t size = sizeof socket_error;
    getsockopt(transport->fd, SOL_SOCKET, SO_ERROR, &socket_error, &size);
    if (socket_error) {
        transport->ops->ended(transport, socket_error);
        return;
    }
    transport->state = RPC_TRANSPORT_OPEN;
    if (transport->cipher)
        decrypt(transport, 0);
    rpc_transport_serve(transport);
}

static void on_poll(uv_poll_t *poll, int status, int events) {
    rpc_transport *transport = TOPO_CONTAINER_OF(poll, rpc_transport, poll);
    rpc_engine_tick(transport->session->engine);
    if (status < 0)
        transport->events = 0; /* libuv has stopped polling, and does not say what the error is */
    if (transport->state == RPC_TRANSPORT_CONNECTING) {
        finish_connecting(transport);
    } else if (transport->cipher && transport->ops->is_server && !transport->has_written) {
        offer_handshake(transport);
    } else {
        if (transport->unsent.size && events & UV_WRITABLE)
            send_unsent(transport);
        if (status < 0 || events & UV_READABLE)
            receive(transport);
        rpc_transport_serve(transport);
    }
}

bool rpc_transport_open(rpc_transport *transport, const rpc_transport_ops *ops,
                        rpc_session *session, int fd, rpc_cipher *cipher) {
    rpc_driver *driver = session->engine->driver;
    *transport = (rpc_transport){
        .ops = ops,
        .session = session,
        .cipher = cipher,
        .linger.fire = on_linger_timer,
        .fd = fd,
        .state = ops->is_server ? RPC_TRANSPORT_OPEN : RPC_TRANSPORT_CONNECTING,
    };
    if (uv_poll_init_socket(driver->check.loop, &transport->poll, fd) != 0)
        return false;
    transport->poll.data = driver;
    driver->open_handles++;
    topo_list_init(&transport->link);
    poll_for(transport, ops->is_server ? UV_READABLE : UV_WRITABLE);
    return true;
}

static void on_closed(uv_handle_t *handle) {
    rpc_driver *driver = handle->data;
    rpc_transport *transport = TOPO_CONTAINER_OF(handle, rpc_transport, poll);
    rpc_cipher_free(transport->cipher);
    transport->ops->closed(transport);
    rpc_driver_handle_closed(driver);
}

void rpc_transport_close(rpc_transport *transport) {
    transport->state = RPC_TRANSPORT_CLOSED;
    topo_list_remove(&transport->link);
    rpc_engine_clear_timer(transport->session->engine, &transport->linger);
    topo_buf_fini(&transport->unsent);
    recount(transport);
    uv_close((uv_handle_t *)&transport->poll, on_closed);
    close(transport->fd);
    transport->fd = -1;
}
