#include "server/http/relay.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/access/audit.h"

/* The first byte of a TLS handshake. No HTTP method starts with it. */
#define TLS_HANDSHAKE 0x16
#define LANE_SIZE 16384

/* What a transfer returns when it has moved no byte. */
enum {
    BLOCKED = -1,
    ENDED = 0
};

typedef struct {
    uv_poll_t poll;
    int fd;
    SSL *ssl;   /* NULL for plain text */
    int awaits; /* the events for which a transfer was BLOCKED */
} relay_end;

/* Bytes on their way in one direction. */
typedef struct {
    size_t start, end;
    bool ended;
    char bytes[LANE_SIZE];
} lane;

struct srv_relay {
    topo_list in_set;
    srv_relays *set;
    uint64_t id;
    rpc_endpoint peer;
    rpc_tls *tls;
    bool undecided; /* between TLS and plain text */
    char **names;
    size_t name_count;
    int open_handles;
    relay_end client, server;
    lane requests, replies;
};

static ssize_t blocked_on(relay_end *end, int event) {
    end->awaits |= event;
    return BLOCKED;
}

/* Of all the ways for TLS to end, only one is the refusal of a caller. */
static void audit_if_refused(const relay_end *end) {
    long verdict = SSL_get_verify_result(end->ssl);
    int reason = ERR_GET_REASON(ERR_peek_error());
    if (reason != SSL_R_CERTIFICATE_VERIFY_FAILED &&
        reason != SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE)
        return;
    topo_error error;
    topo_error_set(&error, TOPO_UNAUTHENTICATED, "HTTPS: %s",
                   verdict == X509_V_OK ? "the client has no certificate"
                                        : X509_verify_cert_error_string(verdict));
    const srv_relay *relay = end->poll.data;
    char peer[RPC_ADDRESS_SIZE];
    srv_audit(
        &(srv_audit_event){.action = "connect", .peer = rpc_endpoint_format(&relay->peer, peer)},
        &error);
}

static ssize_t transfer_tls(relay_end *end, int event, char *bytes, int size) {
    ERR_clear_error();
    int moved =
        event == UV_READABLE ? SSL_read(end->ssl, bytes, size) : SSL_write(end->ssl, bytes, size);
    if (moved > 0)
        return moved;
    switch (SSL_get_error(end->ssl, moved)) {
    case SSL_ERROR_WANT_READ:
        return blocked_on(end, UV_READABLE);
    case SSL_ERROR_WANT_WRITE:
        return blocked_on(end, UV_WRITABLE);
    default:
        audit_if_refused(end);
        return ENDED;
    }
}

/* Reads for UV_READABLE, and writes for UV_WRITABLE. */
static ssize_t transfer(relay_end *end, int event, char *bytes, size_t size) {
    if (end->ssl)
        return transfer_tls(end, event, bytes, (int)size);
    ssize_t moved = event == UV_READABLE ? recv(end->fd, bytes, size, 0)
                                         : send(end->fd, bytes, size, MSG_NOSIGNAL);
    if (moved >= 0)
        return moved;
    return errno == EAGAIN || errno == EINTR ? blocked_on(end, event) : ENDED;
}

/* The server's end is served by this same thread, so it soon blocks, however fast the client is. */
static void carry(lane *through, relay_end *from, relay_end *to) {
    while (!through->ended) {
        bool empty = through->start == through->end;
        ssize_t moved = empty ? transfer(from, UV_READABLE, through->bytes, LANE_SIZE)
                              : transfer(to, UV_WRITABLE, through->bytes + through->start,
                                         through->end - through->start);
        if (moved == BLOCKED)
            return;
        through->ended = moved == ENDED;
        if (empty) {
            through->start = 0;
            through->end = (size_t)moved;
        } else {
            through->start += (size_t)moved;
        }
    }
}

static void release(srv_relay *relay) {
    if (--relay->open_handles > 0)
        return;
    SSL_free(relay->client.ssl);
    rpc_tls_unref(relay->tls);
    free(relay->names);
    free(relay);
}

static void on_closed(uv_handle_t *handle) {
    release(handle->data);
}

static void close_end(relay_end *end) {
    if (end->poll.data)
        uv_close((uv_handle_t *)&end->poll, on_closed);
    close(end->fd);
}

static void relay_close(srv_relay *relay) {
    topo_list_remove(&relay->in_set);
    relay->set->count--;
    if (relay->client.ssl && SSL_is_init_finished(relay->client.ssl))
        SSL_shutdown(relay->client.ssl);
    close_end(&relay->client);
    close_end(&relay->server);
    release(relay);
}

/* Looks at the client's first byte, if it has come. Returns false if the relay cannot go on. */
static bool decide(srv_relay *relay) {
    unsigned char first;
    ssize_t seen = recv(relay->client.fd, &first, 1, MSG_PEEK);
    if (seen <= 0)
        return seen < 0 && (errno == EAGAIN || errno == EINTR);
    relay->undecided = false;
    if (first != TLS_HANDSHAKE)
        return true;
    relay->client.ssl = relay->tls ? rpc_tls_new_plain_session(relay->tls) : NULL;
    if (!relay->client.ssl || !SSL_set_fd(relay->client.ssl, relay->client.fd))
        return false;
    SSL_set_accept_state(relay->client.ssl);
    return true;
}

static void on_ready(uv_poll_t *poll, int status, int events);

static void await(relay_end *end) {
    uv_poll_start(&end->poll, end->awaits, on_ready); /* with no events, this stops it */
    end->awaits = 0;
}

/* A socket's error shows again in the transfer that needs the socket, so `status` is not used. */
static void on_ready(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    srv_relay *relay = poll->data;
    if (relay->undecided && !decide(relay)) {
        relay_close(relay);
        return;
    }
    if (relay->undecided)
        return;

    carry(&relay->requests, &relay->client, &relay->server);
    if (relay->requests.ended)
        shutdown(relay->server.fd, SHUT_WR);
    carry(&relay->replies, &relay->server, &relay->client);
    if (relay->replies.ended) {
        relay_close(relay);
        return;
    }
    await(&relay->client);
    await(&relay->server);
}

static bool watch_end(srv_relay *relay, relay_end *end, uv_loop_t *loop) {
    if (uv_poll_init_socket(loop, &end->poll, end->fd) != 0)
        return false;
    end->poll.data = relay;
    relay->open_handles++;
    return true;
}

static srv_relay *first_relay(srv_relays *relays) {
    return TOPO_CONTAINER_OF(relays->all.next, srv_relay, in_set);
}

int srv_relays_open(srv_relays *relays, uv_loop_t *loop, int client, const rpc_endpoint *peer,
                    rpc_tls *tls, uint64_t *id) {
    if (relays->count == SRV_MAX_RELAYS)
        relay_close(first_relay(relays));

    int pair[2];
    srv_relay *relay = calloc(1, sizeof *relay);
    if (!relay || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0) {
        free(relay);
        close(client);
        return -1;
    }
    relay->set = relays;
    relay->id = *id = ++relays->last_id;
    relay->peer = *peer;
    relay->tls = rpc_tls_ref(tls);
    relay->undecided = true;
    relay->open_handles = 1; /* until relay_close */
    relay->client.fd = client;
    relay->server.fd = pair[0];
    topo_list_append(&relays->all, &relay->in_set);
    relays->count++;

    if (!watch_end(relay, &relay->client, loop) || !watch_end(relay, &relay->server, loop)) {
        relay_close(relay);
        close(pair[1]);
        return -1;
    }
    uv_poll_start(&relay->client.poll, UV_READABLE, on_ready);
    return pair[1];
}

srv_relay *srv_relays_use(srv_relays *relays, uint64_t id) {
    TOPO_LIST_FOREACH (each, &relays->all) {
        srv_relay *relay = TOPO_CONTAINER_OF(each, srv_relay, in_set);
        if (relay->id == id) {
            topo_list_remove(each);
            topo_list_append(&relays->all, each);
            return relay;
        }
    }
    return NULL;
}

void srv_relays_close(srv_relays *relays) {
    TOPO_LIST_FOREACH (each, &relays->all)
        relay_close(TOPO_CONTAINER_OF(each, srv_relay, in_set));
}

const rpc_endpoint *srv_relay_peer(const srv_relay *relay) {
    return &relay->peer;
}

int srv_relay_socket(const srv_relay *relay) {
    return relay->client.fd;
}

bool srv_relay_is_encrypted(const srv_relay *relay) {
    return relay->client.ssl != NULL;
}

void srv_relay_show_certificate(srv_relay *relay, srv_credentials *shown) {
    if (relay->client.ssl && !relay->names)
        relay->names = rpc_tls_peer_names(relay->client.ssl, &relay->name_count);
    shown->certificate_names = (const char *const *)relay->names;
    shown->certificate_name_count = relay->names ? relay->name_count : 0;
}
