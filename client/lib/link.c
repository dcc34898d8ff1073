#include "client/lib/link.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"
#include "rpc/resolve.h"

#define FIRST_PAUSE_MS 20u
#define LONGEST_PAUSE_MS 1000u
/* How long one of several endpoints may take, in the first round, before the next is tried. */
#define FIRST_PATIENCE_MS 2000u
#define LONGEST_PATIENCE_MS 8000u
/* A silent daemon is left after twice this, well inside the grace period of a host. */
#define KEEPALIVE_MS 5000

uint64_t client_deadline(uint64_t timeout_ms) {
    uint64_t now = topo_monotonic_ms();
    return timeout_ms > CLIENT_FOREVER - now ? CLIENT_FOREVER : now + timeout_ms;
}

client_retry client_retry_start(uint64_t timeout_ms, bool one_round) {
    return (client_retry){.start_ms = topo_monotonic_ms(),
                          .deadline_ms = client_deadline(timeout_ms),
                          .one_round = one_round};
}

void client_retry_extend(client_retry *retry) {
    retry->mid_round = retry->refused = false;
    *retry->causes = '\0';
}

/* ---- The loop ---- */

static void on_wake(uv_async_t *wake) {
    TOPO_CONTAINER_OF(wake, client_link, wake)->woken = true;
}

/* A timer that is already due fires before the poll, which must then not sleep. */
static void on_timer(uv_timer_t *timer) {
    uv_stop(timer->loop);
}

/* libuv aborts rather than close a descriptor below 3, so it must never be given one. */
static void occupy_standard_descriptors(void) {
    int fd;
    do
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

static int init_loop(client_link *link) {
    occupy_standard_descriptors();
    int status = uv_random(NULL, NULL, &link->random, sizeof link->random, 0, NULL);
    if (status != 0 || (status = uv_loop_init(&link->loop)) != 0)
        return status;
    status = uv_async_init(&link->loop, &link->wake, on_wake);
    if (status != 0) {
        uv_loop_close(&link->loop);
        return status;
    }
    return uv_timer_init(&link->loop, &link->timer);
}

client_link *client_link_new(const client_settings *settings, rpc_tls *tls, topo_error *error) {
    client_link *link = calloc(1, sizeof *link + settings->target_count * sizeof *link->order);
    int status = link ? init_loop(link) : UV_ENOMEM;
    if (status != 0) {
        topo_error_set(error, TOPO_RESOURCE_EXHAUSTED, "cannot set up a connection: %s",
                       uv_strerror(status));
        free(link);
        return NULL;
    }
    link->settings = settings;
    link->tls = tls;
    link->pid = getpid();
    for (size_t i = 0; i < settings->target_count; i++)
        link->order[i] = i;
    return link;
}

static void disconnect(client_link *link) {
    if (!link->connection)
        return;
    rpc_client_close(link->connection);
    link->connection = NULL;
    uv_run(&link->loop, UV_RUN_NOWAIT);
}

void client_link_free(client_link *link) {
    /* The epoll set and the socket are shared with the parent: closing them would disturb it. */
    if (link->pid != getpid())
        return;
    disconnect(link);
    uv_close((uv_handle_t *)&link->timer, NULL);
    uv_close((uv_handle_t *)&link->wake, NULL);
    uv_run(&link->loop, UV_RUN_DEFAULT);
    uv_loop_close(&link->loop);
    free(link);
}

bool client_link_resume(client_link *link) {
    if (link->pid != getpid() || link->cancelled)
        return false;
    uv_run(&link->loop, UV_RUN_NOWAIT);
    return true;
}

bool client_link_turn(client_link *link, uint64_t deadline_ms) {
    uint64_t now = topo_monotonic_ms();
    if (link->cancelled || now >= deadline_ms) {
        uv_run(&link->loop, UV_RUN_NOWAIT);
        return false;
    }
    uv_update_time(&link->loop);
    if (deadline_ms != CLIENT_FOREVER)
        uv_timer_start(&link->timer, on_timer, deadline_ms - now, 0);
    uv_run(&link->loop, UV_RUN_ONCE);
    uv_timer_stop(&link->timer);
    return true;
}

void client_link_wake(client_link *link) {
    uv_async_send(&link->wake);
}

void client_link_cancel(client_link *link) {
    link->cancelled = true;
    client_link_wake(link);
}

/* ---- Finding a daemon ---- */

static uint64_t random_below(client_link *link, uint64_t bound) {
    link->random++;
    return topo_hash(0, &link->random, sizeof link->random) % bound;
}

static uint64_t doubled(uint64_t first, unsigned times, uint64_t most) {
    return TOPO_MIN(first << TOPO_MIN(times, 16u), most);
}

static void add_cause(client_retry *retry, const char *cause) {
    size_t used = strlen(retry->causes);
    if (used > 0 &&
        (strstr(retry->causes, cause) || used + strlen(cause) + 3 > sizeof retry->causes))
        return;
    snprintf(retry->causes + used, sizeof retry->causes - used, "%s%s", used ? "; " : "", cause);
}

static void on_ready(void *user) {
    ((client_link *)user)->settled = true;
}

static void on_lost(void *user, const topo_error *why) {
    client_link *link = user;
    link->settled = true;
    topo_error_set(&link->failure, why->code, "%s", why->message);
}

static void on_resolved(void *user, const rpc_endpoints *found, const topo_error *error) {
    client_link *link = user;
    link->settled = true;
    if (found)
        link->endpoints = *found;
    else
        on_lost(link, error);
}

/* Waits for the outcome of the look-up or handshake that was just begun, and notes a failure. */
static bool settle(client_link *link, client_retry *retry, uint64_t deadline_ms, const char *what) {
    link->settled = false;
    link->failure.code = TOPO_OK;
    while (!link->settled && client_link_turn(link, deadline_ms))
        continue;
    if (!link->settled) {
        char address[RPC_ADDRESS_SIZE];
        topo_error_set(&link->failure, TOPO_UNAVAILABLE, "%s %s took too long", what,
                       rpc_address_format(link->target->host, link->target->port, address));
    }
    if (link->failure.code == TOPO_OK)
        return true;
    /* An attempt that the call's own deadline cut short says less than those before it. */
    if (link->settled || deadline_ms < retry->deadline_ms || !*retry->causes)
        add_cause(retry, link->failure.message);
    retry->refused |= link->failure.code == TOPO_UNAUTHENTICATED;
    return false;
}

/* When to give up on one endpoint or name, so that time is left for the others. */
static uint64_t patience(const client_link *link, const client_retry *retry) {
    if (!link->has_choice)
        return retry->deadline_ms;
    uint64_t ms =
        doubled(FIRST_PATIENCE_MS, retry->rounds ? retry->rounds - 1 : 0, LONGEST_PATIENCE_MS);
    ms = TOPO_MIN(ms, (retry->deadline_ms - retry->start_ms) / 3);
    return TOPO_MIN(client_deadline(ms), retry->deadline_ms);
}

static bool look_up_next(client_link *link, client_retry *retry, topo_error *error) {
    size_t *picked = &link->order[random_below(link, link->targets_left)];
    size_t index = *picked;
    *picked = link->order[--link->targets_left];
    link->order[link->targets_left] = index;
    link->target = &link->settings->targets[index];
    link->has_choice = link->settings->target_count > 1;

    rpc_resolver *resolver = rpc_resolve(&link->loop, link->target, on_resolved, link, error);
    if (!resolver)
        return false;
    /* A look-up that is given up gains nothing for the next, so a slow one gets its time. */
    uint64_t deadline_ms = retry->rounds > 1 ? retry->deadline_ms : patience(link, retry);
    if (!settle(link, retry, deadline_ms, "looking up") && !link->settled)
        rpc_resolver_cancel(resolver);
    link->has_choice |= link->endpoints.count > 1;
    return true;
}

static bool dial_next(client_link *link, client_retry *retry, topo_error *error) {
    rpc_endpoint *picked = &link->endpoints.items[random_below(link, link->endpoints.count)];
    rpc_endpoint endpoint = *picked;
    *picked = link->endpoints.items[--link->endpoints.count];

    rpc_client_options options = {.address = *link->target,
                                  .endpoint = &endpoint,
                                  .tls = link->tls,
                                  .keepalive_ms = KEEPALIVE_MS,
                                  .ready = on_ready,
                                  .lost = on_lost,
                                  .user = link};
    if (link->settings->server_name)
        snprintf(options.address.host, sizeof options.address.host, "%s",
                 link->settings->server_name);
    link->connection = rpc_client_new(&link->loop, &options, error);
    if (!link->connection)
        return false;
    if (!settle(link, retry, patience(link, retry), "connecting to"))
        disconnect(link);
    return true;
}

static void begin_round(client_link *link, client_retry *retry) {
    if (retry->rounds > 0) {
        uint64_t most = doubled(FIRST_PAUSE_MS, retry->rounds - 1, LONGEST_PAUSE_MS);
        uint64_t until = client_deadline(most / 2 + random_below(link, most / 2));
        while (client_link_turn(link, TOPO_MIN(until, retry->deadline_ms)))
            continue;
    }
    retry->rounds++;
    retry->mid_round = true;
    link->targets_left = link->settings->target_count;
}

static bool give_up(const client_link *link, const client_retry *retry, topo_error *error) {
    if (link->cancelled)
        return topo_fail(error, TOPO_CANCELLED, "cancelled");
    const char *causes = *retry->causes ? retry->causes : "no time to connect";
    if (retry->refused)
        return topo_fail(error, TOPO_UNAUTHENTICATED, "%s", causes);
    if (retry->one_round)
        return topo_fail(error, TOPO_UNAVAILABLE, "topod is unavailable: %s", causes);
    return topo_fail(error, TOPO_UNAVAILABLE, "topod is still unavailable at %s after %gs: %s",
                     link->settings->server, (double)(retry->deadline_ms - retry->start_ms) / 1e3,
                     causes);
}

bool client_link_connect(client_link *link, client_retry *retry, topo_error *error) {
    while (!link->connection || !rpc_client_usable(link->connection)) {
        disconnect(link);
        bool round_over = link->endpoints.count == 0 && link->targets_left == 0;
        bool last_round = retry->mid_round && (retry->one_round || retry->refused);
        if (link->cancelled || topo_monotonic_ms() >= retry->deadline_ms ||
            (round_over && last_round))
            return give_up(link, retry, error);
        if (round_over)
            begin_round(link, retry);
        else if (!(link->endpoints.count > 0 ? dial_next : look_up_next)(link, retry, error))
            return false;
    }
    return true;
}

void client_link_move_on(client_link *link, client_retry *retry, const char *cause) {
    add_cause(retry, cause);
    disconnect(link);
}

bool client_link_own_address(const client_link *link, rpc_address *out) {
    rpc_endpoint local;
    if (!rpc_client_local_endpoint(link->connection, &local))
        return false;
    /* A daemon on this machine may have clients on others, to whom loopback is of no use. */
    rpc_endpoints found;
    *out = (rpc_address){0};
    if (!rpc_endpoint_is_loopback(&local) || gethostname(out->host, RPC_HOST_MAX) != 0 ||
        !rpc_address_resolve(out, &found, NULL))
        rpc_endpoint_address(&local, out);
    return true;
}

rpc_request *client_link_start(client_link *link, rpc_request_options options, topo_error *error) {
    rpc_header authorization = {"authorization", link->settings->authorization};
    options.headers = &authorization;
    options.header_count = authorization.value != NULL;
    uv_update_time(&link->loop);
    return rpc_request_start(link->connection, &options, error);
}
