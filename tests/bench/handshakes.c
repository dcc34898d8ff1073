/* TLS handshakes in bare OpenSSL, with the settings of rpc/tls.c.
 *
 *   handshakes serve CERT KEY    prints its port on loopback, and sends each client a byte
 *   handshakes ADDRESS CA        takes "full N" or "resumed N" on stdin: so many clients connect,
 *                                check the server, wait for its first bytes and hang up
 */
#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

#include "tests/bench/support.h"

#define AT_ONCE 64

static const unsigned char h2[] = {2, 'h', '2'};

typedef struct {
    uv_poll_t poll;
    SSL *ssl;
    bool greeted;
} connection;

static SSL_CTX *context;

static void need(bool holds, const char *what) {
    if (!holds)
        die(what, "it failed");
}

static int new_socket(void) {
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    need(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0, "a socket");
    return fd;
}

static connection *open_connection(int fd, int events, uv_poll_cb on_event) {
    connection *self = allocate(1, sizeof *self);
    need((self->ssl = SSL_new(context)) && SSL_set_fd(self->ssl, fd) == 1 &&
             uv_poll_init_socket(uv_default_loop(), &self->poll, fd) == 0 &&
             uv_poll_start(&self->poll, events, on_event) == 0,
         "a connection");
    return self;
}

static void on_closed(uv_handle_t *poll) {
    free(poll);
}

static void close_connection(connection *self) {
    uv_close((uv_handle_t *)&self->poll, on_closed);
    close(SSL_get_fd(self->ssl));
    SSL_set_shutdown(self->ssl, SSL_SENT_SHUTDOWN); /* or its session could not be resumed */
    SSL_free(self->ssl);
}

/* ---- The server ---- */

static int choose_h2(SSL *ssl, const unsigned char **chosen, unsigned char *size,
                     const unsigned char *offered, unsigned offered_size, void *user) {
    (void)ssl, (void)offered, (void)offered_size, (void)user;
    *chosen = h2 + 1;
    *size = h2[0];
    return SSL_TLSEXT_ERR_OK;
}

static void on_client(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    connection *self = (connection *)poll;
    if (self->greeted)
        close_connection(self);
    else
        self->greeted = SSL_write(self->ssl, "", 1) == 1;
}

static void on_acceptable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    for (int fd; (fd = accept4(*(int *)poll->data, NULL, NULL, SOCK_NONBLOCK)) >= 0;)
        SSL_set_accept_state(open_connection(fd, UV_READABLE, on_client)->ssl);
}

static int serve(const char *cert, const char *key) {
    SSL_CTX_set_alpn_select_cb(context, choose_h2, NULL);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 1);
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_read_ahead(context, 1);
    need(SSL_CTX_use_certificate_chain_file(context, cert) == 1 &&
             SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) == 1,
         cert);
    int listener = new_socket();
    uv_poll_t poll = {.data = &listener};
    struct sockaddr_in address;
    uv_ip4_addr("127.0.0.1", 0, &address);
    need(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
             listen(listener, SOMAXCONN) == 0 &&
             getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) ==
                 0 &&
             uv_poll_init_socket(uv_default_loop(), &poll, listener) == 0 &&
             uv_poll_start(&poll, UV_READABLE, on_acceptable) == 0,
         "listening");
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

/* ---- The clients ---- */

static rpc_endpoint server;
static SSL_SESSION *ticket;
static bool resuming;
static size_t to_come;

static void connect_next(void);

static void on_server(uv_poll_t *poll, int status, int events) {
    connection *self = (connection *)poll;
    char first;
    int result = SSL_read(self->ssl, &first, 1);
    if (result != 1) {
        need(status == 0 && SSL_get_error(self->ssl, result) == SSL_ERROR_WANT_READ, "a handshake");
        if (events & UV_WRITABLE)
            uv_poll_start(poll, UV_READABLE, on_server);
        return;
    }
    need(SSL_session_reused(self->ssl) == resuming, resuming ? "resuming" : "a full handshake");
    if (!resuming) {
        SSL_SESSION_free(ticket);
        ticket = SSL_get1_session(self->ssl);
    }
    close_connection(self);
    connect_next();
}

static void connect_next(void) {
    if (!to_come)
        return;
    to_come--;
    int fd = new_socket();
    need(connect(fd, &server.any, rpc_endpoint_size(&server)) == 0 || errno == EINPROGRESS,
         "connecting");
    SSL *ssl = open_connection(fd, UV_WRITABLE, on_server)->ssl;
    SSL_set_connect_state(ssl);
    SSL_SESSION *copy = resuming ? SSL_SESSION_dup(ticket) : NULL;
    SSL_set_session(ssl, copy);
    SSL_SESSION_free(copy);
}

static int obey(const char *text, const char *ca) {
    rpc_address address;
    parse_loopback(text, &address, &server);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    need(SSL_CTX_load_verify_file(context, ca) == 1 &&
             SSL_CTX_set_alpn_protos(context, h2, sizeof h2) == 0,
         ca);
    for (char kind[16], count[16]; scanf("%15s %15s", kind, count) == 2;) {
        resuming = strcmp(kind, "resumed") == 0;
        need(ticket || !resuming, "resuming before a full handshake");
        to_come = positive(count);
        for (int i = 0; i < AT_ONCE; i++)
            connect_next();
        uv_run(uv_default_loop(), UV_RUN_DEFAULT);
        puts("{}");
        fflush(stdout);
    }
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 3 && argc != 4)
        die("usage", "handshakes serve CERT KEY, or handshakes ADDRESS CA");
    signal(SIGPIPE, SIG_IGN);
    need((context = SSL_CTX_new(TLS_method())), "OpenSSL");
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    return argc == 4 ? serve(argv[2], argv[3]) : obey(argv[1], argv[2]);
}
