#include "server/http/connection.h"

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
} link_end;

/* Bytes on their way in one direction. */
typedef struct {
    size_t start, end;
    bool ended;
    char bytes[LANE_SIZE];
} lane;

struct srv_link {
    topo_list in_set;
    srv_links *set;
    uint64_t id;
    rpc_endpoint peer;
    rpc_tls *tls;
    bool undecided; /* between TLS and plain text */
    char **names;
    size_t name_count;
    int open_handles;
    link_end client, server;
    lane requests, replies;
};

static ssize_t blocked_on(link_end *end, int event) {
    end->awaits |= event;
    return BLOCKED;
}

/* Of all the ways for TLS to end, only one is the refusal of a caller. */
static void audit_if_refused(const link_end *end) {
    long verdict = SSL_get_verify_result(end->ssl);
    int reason = ERR_GET_REASON(ERR_peek_error());
    if (reason != SSL_R_CERTIFICATE_VERIFY_FAILED &&
        reason != SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE)
        return;
    topo_error error;
    topo_error_set(&error, TOPO_UNAUTHENTICATED, "HTTPS: %s",
                   verdict == X509_V_OK ? "the client has no certificate"
                                        : X509_verify_cert_error_string(verdict));
    const srv_link *link = end->poll.data;
    char peer[RPC_ADDRESS_SIZE];
    srv_audit(
        &(srv_audit_event){.action = "connect", .peer = rpc_endpoint_format(&link->peer, peer)},
        &error);
}

static ssize_t transfer_tls(link_end *end, int event, char *bytes, int size) {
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
static ssize_t transfer(link_end *end, int event, char *bytes, size_t size) {
    if (end->ssl)
        return transfer_tls(end, event, bytes, (int)size);
    ssize_t moved = event == UV_READABLE ? recv(end->fd, bytes, size, 0)
                                         : send(end->fd, bytes, size, MSG_NOSIGNAL);
    if (moved >= 0)
        return moved;
    return errno == EAGAIN || errno == EINTR ? blocked_on(end, event) : ENDED;
}

/* The server's end is served by this same thread, so it soon blocks, however fast the client is. */
static void carry(lane *through, link_end *from, link_end *to) {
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

static void release(srv_link *link) {
    if (--link->open_handles > 0)
        return;
    SSL_free(link->client.ssl);
    rpc_tls_unref(link->tls);
    free(link->names);
    free(link);
}

static void on_closed(uv_handle_t *handle) {
    release(handle->data);
}

static void close_end(link_end *end) {
    if (end->poll.data)
        uv_close((uv_handle_t *)&end->poll, on_closed);
    close(end->fd);
}

static void link_close(srv_link *link) {
    topo_list_remove(&link->in_set);
    link->set->count--;
    if (link->client.ssl && SSL_is_init_finished(link->client.ssl))
        SSL_shutdown(link->client.ssl);
    close_end(&link->client);
    close_end(&link->server);
    release(link);
}

/* Looks at the client's first byte, if it has come. Returns false if the link cannot go on. */
static bool decide(srv_link *link) {
    unsigned char first;
    ssize_t seen = recv(link->client.fd, &first, 1, MSG_PEEK);
    if (seen <= 0)
        return seen < 0 && (errno == EAGAIN || errno == EINTR);
    link->undecided = false;
    if (first != TLS_HANDSHAKE)
        return true;
    link->client.ssl = link->tls ? rpc_tls_new_plain_session(link->tls) : NULL;
    if (!link->client.ssl || !SSL_set_fd(link->client.ssl, link->client.fd))
        return false;
    SSL_set_accept_state(link->client.ssl);
    return true;
}

static void on_ready(uv_poll_t *poll, int status, int events);

static void await(link_end *end) {
    uv_poll_start(&end->poll, end->awaits, on_ready); /* with no events, this stops it */
    end->awaits = 0;
}

/* A socket's error shows again in the transfer that needs the socket, so `status` is not used. */
static void on_ready(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    srv_link *link = poll->data;
    if (link->undecided && !decide(link)) {
        link_close(link);
        return;
    }
    if (link->undecided)
        return;

    carry(&link->requests, &link->client, &link->server);
    if (link->requests.ended)
        shutdown(link->server.fd, SHUT_WR);
    carry(&link->replies, &link->server, &link->client);
    if (link->replies.ended) {
        link_close(link);
        return;
    }
    await(&link->client);
    await(&link->server);
}

static bool watch_end(srv_link *link, link_end *end, uv_loop_t *loop) {
    if (uv_poll_init_socket(loop, &end->poll, end->fd) != 0)
        return false;
    end->poll.data = link;
    link->open_handles++;
    return true;
}

static srv_link *first_link(srv_links *links) {
    return TOPO_CONTAINER_OF(links->all.next, srv_link, in_set);
}

int srv_links_open(srv_links *links, uv_loop_t *loop, int client, const rpc_endpoint *peer,
                   rpc_tls *tls, uint64_t *id) {
    if (links->count == SRV_MAX_LINKS)
        link_close(first_link(links));

    int pair[2];
    srv_link *link = calloc(1, sizeof *link);
    if (!link || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0) {
        free(link);
        close(client);
        return -1;
    }
    link->set = links;
    link->id = *id = ++links->last_id;
    link->peer = *peer;
    link->tls = rpc_tls_ref(tls);
    link->undecided = true;
    link->open_handles = 1; /* until link_close */
    link->client.fd = client;
    link->server.fd = pair[0];
    topo_list_append(&links->all, &link->in_set);
    links->count++;

    if (!watch_end(link, &link->client, loop) || !watch_end(link, &link->server, loop)) {
        link_close(link);
        close(pair[1]);
        return -1;
    }
    uv_poll_start(&link->client.poll, UV_READABLE, on_ready);
    return pair[1];
}

srv_link *srv_links_use(srv_links *links, uint64_t id) {
    TOPO_LIST_FOREACH (each, &links->all) {
        srv_link *link = TOPO_CONTAINER_OF(each, srv_link, in_set);
        if (link->id == id) {
            topo_list_remove(each);
            topo_list_append(&links->all, each);
            return link;
        }
    }
    return NULL;
}

void srv_links_close(srv_links *links) {
    TOPO_LIST_FOREACH (each, &links->all)
        link_close(TOPO_CONTAINER_OF(each, srv_link, in_set));
}

const rpc_endpoint *srv_link_peer(const srv_link *link) {
    return &link->peer;
}

bool srv_link_is_encrypted(const srv_link *link) {
    return link->client.ssl != NULL;
}

void srv_link_show_certificate(srv_link *link, srv_credentials *shown) {
    if (link->client.ssl && !link->names)
        link->names = rpc_tls_peer_names(link->client.ssl, &link->name_count);
    shown->certificate_names = (const char *const *)link->names;
    shown->certificate_name_count = link->names ? link->name_count : 0;
}
