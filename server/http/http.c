#include "server/http/http.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "server/http/exchange.h"

#define IDLE_TIMEOUT_S 30
#define ACCEPT_PAUSE_MS 100

struct srv_http {
    srv_exchanges exchanges;
    int listen_fd;
    struct MHD_Daemon *daemon;
    uv_thread_t thread;
    uv_loop_t uv;
    uv_poll_t accepting, serving;
    uv_timer_t accept_pause, daemon_timer;
    uv_prepare_t before_sleep;
    topo_message stop, release;
};

static void on_acceptable(uv_poll_t *poll, int status, int events);

static void resume_accepting(uv_timer_t *timer) {
    srv_http *http = timer->loop->data;
    uv_poll_start(&http->accepting, UV_READABLE, on_acceptable);
}

/* Takes one connection a turn, so that those before it are served in between. */
static void on_acceptable(uv_poll_t *poll, int status, int events) {
    (void)events;
    srv_http *http = poll->loop->data;
    rpc_endpoint peer;
    socklen_t size = sizeof peer;
    int client = accept4(http->listen_fd, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (client >= 0) {
        setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        srv_exchanges_connect(&http->exchanges, http->daemon, client, &peer);
    } else if (status < 0 || (errno != EAGAIN && errno != ECONNABORTED)) {
        /* Out of descriptors, the socket would stay readable and the loop would spin. */
        uv_poll_stop(poll);
        uv_timer_start(&http->accept_pause, resume_accepting, ACCEPT_PAUSE_MS, 0);
    }
}

/* These two only wake the loop, which runs the daemon before it sleeps again. */
static void on_daemon_ready(uv_poll_t *poll, int status, int events) {
    (void)poll, (void)status, (void)events;
}

static void on_daemon_timer(uv_timer_t *timer) {
    (void)timer;
}

static void run_daemon(uv_prepare_t *prepare) {
    srv_http *http = prepare->loop->data;
    MHD_run(http->daemon);
    MHD_UNSIGNED_LONG_LONG wait_ms;
    if (MHD_get_timeout(http->daemon, &wait_ms) == MHD_YES)
        uv_timer_start(&http->daemon_timer, on_daemon_timer, wait_ms, 0);
    else
        uv_timer_stop(&http->daemon_timer);
}

static void close_handle(uv_handle_t *handle, void *unused) {
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

/* Leaves the loop with nothing to wait for. */
static void shut_down(srv_http *http) {
    srv_exchanges_close(&http->exchanges);
    uv_walk(&http->uv, close_handle, NULL);
    if (http->daemon)
        MHD_stop_daemon(http->daemon);
}

static void on_stop(topo_message *message) {
    shut_down(TOPO_CONTAINER_OF(message, srv_http, stop));
}

static void run_loop(void *argument) {
    srv_http *http = argument;
    uv_run(&http->uv, UV_RUN_DEFAULT);
    uv_loop_close(&http->uv);
}

static bool fail_to_start(topo_error *error, const char *cause) {
    return topo_fail(error, TOPO_UNAVAILABLE, "cannot start the HTTP listener: %s", cause);
}

static bool start_serving(srv_http *http, topo_error *error) {
    http->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
        srv_exchanges_handle, &http->exchanges, MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)IDLE_TIMEOUT_S, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)(SRV_MAX_RELAYS + SRV_MAX_EXCHANGES_AWAY + 8), MHD_OPTION_END);
    if (!http->daemon)
        return fail_to_start(error, strerror(errno));

    int events_fd = MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    int status = uv_poll_init(&http->uv, &http->serving, events_fd);
    if (status == 0)
        status = uv_poll_init_socket(&http->uv, &http->accepting, http->listen_fd);
    if (status != 0)
        return fail_to_start(error, uv_strerror(status));
    uv_timer_init(&http->uv, &http->accept_pause);
    uv_timer_init(&http->uv, &http->daemon_timer);
    uv_prepare_init(&http->uv, &http->before_sleep);
    uv_prepare_start(&http->before_sleep, run_daemon);
    uv_poll_start(&http->serving, UV_READABLE, on_daemon_ready);
    uv_poll_start(&http->accepting, UV_READABLE, on_acceptable);

    status = uv_thread_create(&http->thread, run_loop, http);
    return status == 0 || fail_to_start(error, uv_strerror(status));
}

static bool start_loop(srv_http *http, const srv_http_site *site, srv_access *access, rpc_tls *tls,
                       topo_error *error) {
    int status = uv_loop_init(&http->uv);
    if (status != 0)
        return fail_to_start(error, uv_strerror(status));
    http->uv.data = http;
    if (srv_exchanges_init(&http->exchanges, site, &http->uv, error)) {
        srv_exchanges_reload(&http->exchanges, access, tls);
        if (start_serving(http, error))
            return true;
        shut_down(http);
    }
    run_loop(http);
    return false;
}

srv_http *srv_http_start(const srv_http_site *site, srv_access *access, rpc_tls *tls, int listen_fd,
                         topo_error *error) {
    srv_http *http = calloc(1, sizeof *http);
    if (http)
        http->listen_fd = listen_fd;
    if (http ? start_loop(http, site, access, tls, error) : topo_fail_memory(error))
        return http;
    close(listen_fd);
    free(http);
    return NULL;
}

void srv_http_reload(srv_http *http, srv_access *access, rpc_tls *tls) {
    if (http)
        srv_exchanges_reload(&http->exchanges, access, tls);
}

static void on_release(topo_message *message) {
    free(TOPO_CONTAINER_OF(message, srv_http, release));
}

void srv_http_stop(srv_http *http) {
    if (!http)
        return;
    topo_mailbox_post(&http->exchanges.mailbox, &http->stop, on_stop);
    uv_thread_join(&http->thread);
    close(http->listen_fd);
    /* Exchanges may still lie in the coordinator's mailbox. This message comes after them. */
    topo_mailbox_post(&http->exchanges.site.runtime->mailbox, &http->release, on_release);
}
