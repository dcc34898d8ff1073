#include "client/lib/channel.h"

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

/* A silent proxy is left after twice this. */
#define PROXY_KEEPALIVE_MS 1000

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
    TOPO_CONTAINER_OF(wake, client_channel, wake)->woken = true;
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

static int init_loop(client_channel *channel) {
    occupy_standard_descriptors();
    int status = uv_random(NULL, NULL, &channel->random, sizeof channel->random, 0, NULL);
    if (status != 0 || (status = uv_loop_init(&channel->loop)) != 0)
        return status;
    status = uv_async_init(&channel->loop, &channel->wake, on_wake);
    if (status != 0) {
        uv_loop_close(&channel->loop);
        return status;
    }
    return uv_timer_init(&channel->loop, &channel->timer);
}

client_channel *client_channel_new(const client_settings *settings, rpc_tls *tls,
                                   topo_error *error) {
    client_channel *channel =
        calloc(1, sizeof *channel + settings->target_count * sizeof *channel->order);
    int status = channel ? init_loop(channel) : UV_ENOMEM;
    if (status != 0) {
        topo_error_set(error, TOPO_RESOURCE_EXHAUSTED, "cannot set up a connection: %s",
                       uv_strerror(status));
        free(channel);
        return NULL;
    }
    channel->settings = settings;
    channel->tls = rpc_tls_ref(tls);
    channel->pid = getpid();
    for (size_t i = 0; i < settings->target_count; i++)
        channel->order[i] = i;
    return channel;
}

static void disconnect(client_channel *channel) {
    if (!channel->connection)
        return;
    rpc_client_close(channel->connection);
    channel->connection = NULL;
    uv_run(&channel->loop, UV_RUN_NOWAIT);
}

void client_channel_free(client_channel *channel) {
    /* The epoll set and the socket are shared with the parent: closing them would disturb it. */
    if (channel->pid != getpid())
        return;
    rpc_client_close(channel->to_proxy);
    disconnect(channel);
    uv_close((uv_handle_t *)&channel->timer, NULL);
    uv_close((uv_handle_t *)&channel->wake, NULL);
    uv_run(&channel->loop, UV_RUN_DEFAULT);
    uv_loop_close(&channel->loop);
    rpc_tls_unref(channel->tls);
    free(channel);
}

bool client_channel_resume(client_channel *channel) {
    if (channel->pid != getpid() || channel->cancelled)
        return false;
    uv_run(&channel->loop, UV_RUN_NOWAIT);
    return true;
}

bool client_channel_poll(client_channel *channel, uint64_t deadline_ms) {
    uint64_t now = topo_monotonic_ms();
    if (channel->cancelled || now >= deadline_ms) {
        uv_run(&channel->loop, UV_RUN_NOWAIT);
        return false;
    }
    uv_update_time(&channel->loop);
    if (deadline_ms != CLIENT_FOREVER)
        uv_timer_start(&channel->timer, on_timer, deadline_ms - now, 0);
    uv_run(&channel->loop, UV_RUN_ONCE);
    uv_timer_stop(&channel->timer);
    return true;
}

void client_channel_wake(client_channel *channel) {
    uv_async_send(&channel->wake);
}

void client_channel_cancel(client_channel *channel) {
    channel->cancelled = true;
    client_channel_wake(channel);
}

/* ---- Finding a daemon ---- */

static uint64_t random_below(client_channel *channel, uint64_t bound) {
    channel->random++;
    return topo_hash(0, &channel->random, sizeof channel->random) % bound;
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
    ((client_channel *)user)->settled = true;
}

static void on_lost(void *user, const topo_error *why) {
    client_channel *channel = user;
    channel->settled = true;
    topo_error_set(&channel->failure, why->code, "%s", why->message);
}

static void on_resolved(void *user, const rpc_endpoints *found, const topo_error *error) {
    client_channel *channel = user;
    channel->settled = true;
    if (found)
        channel->endpoints = *found;
    else
        on_lost(channel, error);
}

/* Waits for the outcome of the look-up or handshake that was just begun, and notes a failure. */
static bool settle(client_channel *channel, client_retry *retry, uint64_t deadline_ms,
                   const char *what) {
    channel->settled = false;
    channel->failure.code = TOPO_OK;
    while (!channel->settled && client_channel_poll(channel, deadline_ms))
        continue;
    if (!channel->settled) {
        char address[RPC_ADDRESS_SIZE];
        topo_error_set(&channel->failure, TOPO_UNAVAILABLE, "%s %s took too long", what,
                       rpc_address_format(channel->target->host, channel->target->port, address));
    }
    if (channel->failure.code == TOPO_OK)
        return true;
    /* An attempt that the call's own deadline cut short says less than those before it. */
    if (channel->settled || deadline_ms < retry->deadline_ms || !*retry->causes)
        add_cause(retry, channel->failure.message);
    retry->refused |= channel->failure.code == TOPO_UNAUTHENTICATED;
    return false;
}

/* When to give up on one endpoint or name, so that time is left for the others. With no end to the
 * time, there may be others behind one address. */
static uint64_t patience(const client_channel *channel, const client_retry *retry) {
    if (!channel->has_choice && retry->deadline_ms != CLIENT_FOREVER)
        return retry->deadline_ms;
    uint64_t ms =
        doubled(FIRST_PATIENCE_MS, retry->rounds ? retry->rounds - 1 : 0, LONGEST_PATIENCE_MS);
    ms = TOPO_MIN(ms, (retry->deadline_ms - retry->start_ms) / 3);
    return TOPO_MIN(client_deadline(ms), retry->deadline_ms);
}

static bool look_up_next(client_channel *channel, client_retry *retry, topo_error *error) {
    size_t *picked = &channel->order[random_below(channel, channel->targets_left)];
    size_t index = *picked;
    *picked = channel->order[--channel->targets_left];
    channel->order[channel->targets_left] = index;
    channel->target = &channel->settings->targets[index];
    channel->has_choice = channel->settings->target_count > 1;

    rpc_resolver *resolver =
        rpc_resolve(&channel->loop, channel->target, on_resolved, channel, error);
    if (!resolver)
        return false;
    /* A look-up that is given up gains nothing for the next, so a slow one gets its time. */
    uint64_t deadline_ms = retry->rounds > 1 ? retry->deadline_ms : patience(channel, retry);
    if (!settle(channel, retry, deadline_ms, "looking up") && !channel->settled)
        rpc_resolver_cancel(resolver);
    channel->has_choice |= channel->endpoints.count > 1;
    return true;
}

static bool dial_next(client_channel *channel, client_retry *retry, topo_error *error) {
    rpc_endpoint *picked =
        &channel->endpoints.items[random_below(channel, channel->endpoints.count)];
    rpc_endpoint endpoint = *picked;
    *picked = channel->endpoints.items[--channel->endpoints.count];

    const client_settings *settings = channel->settings;
    rpc_tls_renew_client(&channel->tls, &(rpc_tls_options){settings->cert_file, settings->key_file,
                                                           settings->ca_file});
    rpc_client_options options = {.address = *channel->target,
                                  .endpoint = &endpoint,
                                  .tls = channel->tls,
                                  .keepalive_ms = KEEPALIVE_MS,
                                  .ready = on_ready,
                                  .lost = on_lost,
                                  .user = channel};
    if (channel->settings->server_name)
        snprintf(options.address.host, sizeof options.address.host, "%s",
                 channel->settings->server_name);
    channel->connection = rpc_client_new(&channel->loop, &options, error);
    if (!channel->connection)
        return false;
    if (!settle(channel, retry, patience(channel, retry), "connecting to"))
        disconnect(channel);
    return true;
}

static void begin_round(client_channel *channel, client_retry *retry) {
    if (retry->rounds > 0) {
        uint64_t most = doubled(FIRST_PAUSE_MS, retry->rounds - 1, LONGEST_PAUSE_MS);
        uint64_t until = client_deadline(most / 2 + random_below(channel, most / 2));
        while (client_channel_poll(channel, TOPO_MIN(until, retry->deadline_ms)))
            continue;
    }
    retry->rounds++;
    retry->mid_round = true;
    channel->targets_left = channel->settings->target_count;
}

static bool give_up(const client_channel *channel, const client_retry *retry, topo_error *error) {
    if (channel->cancelled)
        return topo_fail(error, TOPO_CANCELLED, "cancelled");
    const char *causes = *retry->causes ? retry->causes : "no time to connect";
    if (retry->refused)
        return topo_fail(error, TOPO_UNAUTHENTICATED, "%s", causes);
    if (retry->one_round)
        return topo_fail(error, TOPO_UNAVAILABLE, "topod is unavailable: %s", causes);
    return topo_fail(error, TOPO_UNAVAILABLE, "topod is still unavailable at %s after %gs: %s",
                     channel->settings->server,
                     (double)(retry->deadline_ms - retry->start_ms) / 1e3, causes);
}

bool client_channel_connect(client_channel *channel, client_retry *retry, topo_error *error) {
    while (!channel->connection || !rpc_client_usable(channel->connection)) {
        disconnect(channel);
        bool round_over = channel->endpoints.count == 0 && channel->targets_left == 0;
        bool last_round = retry->mid_round && (retry->one_round || retry->refused);
        if (channel->cancelled || topo_monotonic_ms() >= retry->deadline_ms ||
            (round_over && last_round))
            return give_up(channel, retry, error);
        if (round_over)
            begin_round(channel, retry);
        else if (!(channel->endpoints.count > 0 ? dial_next : look_up_next)(channel, retry, error))
            return false;
    }
    return true;
}

void client_channel_move_on(client_channel *channel, client_retry *retry, const char *cause) {
    add_cause(retry, cause);
    disconnect(channel);
}

bool client_channel_own_address(const client_channel *channel, rpc_address *out) {
    rpc_endpoint local;
    if (!rpc_client_local_endpoint(channel->connection, &local))
        return false;
    /* A daemon on this machine may have clients on others, to whom loopback is of no use. */
    rpc_endpoints found;
    *out = (rpc_address){0};
    if (!rpc_endpoint_is_loopback(&local) || gethostname(out->host, RPC_HOST_MAX) != 0 ||
        !rpc_address_resolve(out, &found, NULL))
        rpc_endpoint_address(&local, out);
    return true;
}

bool client_channel_try_proxy(client_channel *channel) {
    if (channel->settings->proxy && !(channel->to_proxy && rpc_client_usable(channel->to_proxy))) {
        rpc_client_close(channel->to_proxy);
        rpc_client_options options = {.address = {"localhost"},
                                      .socket_path = channel->settings->proxy,
                                      .connect_timeout_ms = 2 * PROXY_KEEPALIVE_MS,
                                      .keepalive_ms = PROXY_KEEPALIVE_MS};
        channel->to_proxy = rpc_client_new(&channel->loop, &options, NULL);
    }
    return channel->to_proxy;
}

rpc_request *client_channel_start(client_channel *channel, rpc_client *connection,
                                  rpc_request_options options, topo_error *error) {
    rpc_header authorization = {"authorization", channel->settings->authorization};
    options.headers = &authorization;
    options.header_count = authorization.value != NULL;
    uv_update_time(&channel->loop);
    return rpc_request_start(connection, &options, error);
}
