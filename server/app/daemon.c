/* The daemon's life, on the coordinator.
 *
 *   STARTING --store read--> SERVING --SIGTERM--> DRAINING: health says NOT_SERVING
 *                                                  after --drain-delay: no new connections, GOAWAY
 *                                                  after the last call, or --drain-timeout: exit
 */
#include "server/runtime/runtime.h"

#include <signal.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/priority.h"
#include "server/api/health.h"
#include "server/app/daemon.h"
#include "server/app/notify.h"
#include "server/app/security.h"
#include "server/jobs/registry.h"
#include "server/membership/membership.h"

/* Clients wait in the backlog while the store is read. Past this, a shared store may be away for
 * long, and they are better told so. */
#define STORE_PATIENCE_MS 2000

static void start_accepting(srv_daemon *daemon) {
    if (daemon->accepting)
        return;
    daemon->accepting = true;
    srv_listener_start(&daemon->listener);
    srv_listener_start(&daemon->health_listener);
    if (daemon->core.options->health_listen)
        topo_log(TOPO_LOG_INFO, "health probes on %s", daemon->health_socket.address);
    topo_log(TOPO_LOG_INFO, "listening on %s", daemon->socket.address);
}

static void on_store_slow(uv_timer_t *step) {
    start_accepting(TOPO_CONTAINER_OF(step, srv_daemon, step));
}

/* ---- Telling health's watchers ---- */

static void tell_watchers(srv_broadcast *broadcast, srv_loop *loop) {
    (void)broadcast;
    srv_health_tell_watchers(loop);
}

static void announce_health(srv_daemon *daemon);

static void on_announced(srv_broadcast *broadcast) {
    srv_daemon *daemon = TOPO_CONTAINER_OF(broadcast, srv_daemon, announcement);
    bool again = daemon->announcements > 1;
    daemon->announcements = 0;
    if (again)
        announce_health(daemon);
}

static void announce_health(srv_daemon *daemon) {
    if (daemon->announcements++ == 0)
        srv_broadcast_start(&daemon->announcement, &daemon->core, tell_watchers, on_announced);
}

/* ---- The store ---- */

static bool on_feed(void *arg, const store_batch *batch, topo_error *error) {
    srv_daemon *daemon = arg;
    srv_core *core = &daemon->core;
    if (!core->membership)
        return topo_fail(error, TOPO_UNAVAILABLE, "topod did not start");
    if (srv_registry_feed(core->registry, batch, error) &&
        srv_membership_feed(core->membership, batch, error))
        return true;
    /* Nobody else writes this store, so it will not mend; and topod never starts without its jobs.
     */
    if (core->phase == SRV_STARTING && !core->store_shared && !daemon->failed) {
        daemon->failed = true;
        topo_error_set(daemon->error, error->code, "cannot read the store: %s", error->message);
        uv_stop(&core->uv);
    }
    return false;
}

static void on_store_health(void *arg, const store_health *health) {
    srv_daemon *daemon = arg;
    srv_core *core = &daemon->core;
    if (!core->membership)
        return;
    core->store_reachable = health->reachable;
    srv_membership_store_health(core->membership, health);
    if (health->ready && core->phase == SRV_STARTING) {
        core->phase = SRV_SERVING;
        start_accepting(daemon);
        topo_log(TOPO_LOG_INFO, "ready");
        srv_notify_ready();
    }
    announce_health(daemon);
}

/* ---- Stopping ---- */

static void on_drain_timeout(uv_timer_t *step) {
    topo_log(TOPO_LOG_WARNING, "closing the connections that are still open after --drain-timeout");
    uv_stop(step->loop);
}

static void on_loop_drained(topo_message *message) {
    srv_core *core = TOPO_CONTAINER_OF(message, srv_loop, drain)->core;
    if (--TOPO_CONTAINER_OF(core, srv_daemon, core)->draining_loops == 0)
        uv_stop(&core->uv);
}

/* The loop of --health-listen goes on saying NOT_SERVING to the end. */
static void on_drain_delay_over(uv_timer_t *step) {
    srv_daemon *daemon = TOPO_CONTAINER_OF(step, srv_daemon, step);
    srv_core *core = &daemon->core;
    srv_listener_close(&daemon->listener);
    srv_membership_drain(core->membership);
    daemon->drained_membership = true;
    daemon->draining_loops = daemon->worker_count;
    for (size_t i = 0; i < daemon->worker_count; i++)
        srv_loop_drain(&core->loops[i], on_loop_drained);
    uv_timer_start(step, on_drain_timeout, core->options->drain_timeout_ms, 0);
}

static void on_signal(uv_signal_t *handle, int number) {
    srv_daemon *daemon = handle->data;
    srv_core *core = &daemon->core;
    if (number == SIGHUP) {
        srv_notify_reloading();
        srv_security_reload(core);
        srv_http_reload(daemon->http);
        if (core->phase == SRV_SERVING)
            srv_notify_ready();
    } else if (core->phase == SRV_DRAINING) {
        topo_log(TOPO_LOG_WARNING, "a second signal: stopping now");
        uv_stop(&core->uv);
    } else {
        core->phase = SRV_DRAINING;
        topo_log(TOPO_LOG_INFO, "draining on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
        srv_notify_stopping();
        announce_health(daemon);
        uv_timer_start(&daemon->step, on_drain_delay_over, core->options->drain_delay_ms, 0);
    }
}

/* ---- Running ---- */

static void on_beat(uv_timer_t *beat) {
    srv_core *core = &TOPO_CONTAINER_OF(beat, srv_daemon, beat)->core;
    uint64_t now = topo_monotonic_ms();
    size_t stuck;
    srv_meter_beat(core->meter, now);
    if (!srv_metrics_find_stuck(core->metrics, now, &stuck))
        srv_notify_alive();
}

static void serve(srv_daemon *daemon) {
    static const int numbers[TOPO_COUNT(daemon->signals)] = {SIGTERM, SIGINT, SIGHUP};
    srv_core *core = &daemon->core;
    for (size_t i = 0; i < TOPO_COUNT(numbers); i++) {
        uv_signal_init(&core->uv, &daemon->signals[i]);
        daemon->signals[i].data = daemon;
        uv_signal_start(&daemon->signals[i], on_signal, numbers[i]);
    }
    uv_timer_init(&core->uv, &daemon->beat);
    uv_timer_start(&daemon->beat, on_beat, 0, SRV_BEAT_INTERVAL_MS);
    uv_timer_init(&core->uv, &daemon->step);
    if (core->store_shared)
        uv_timer_start(&daemon->step, on_store_slow, STORE_PATIENCE_MS, 0);

    /* A large spec takes it milliseconds. Any earlier, and the loops would inherit this. */
    topo_priority_give_way();
    uv_run(&core->uv, UV_RUN_DEFAULT);

    for (size_t i = 0; i < TOPO_COUNT(numbers); i++) {
        uv_close((uv_handle_t *)&daemon->signals[i], NULL);
        signal(numbers[i],
               SIG_IGN); /* what is left is short, and a late signal should not undo it */
    }
    uv_close((uv_handle_t *)&daemon->beat, NULL);
    uv_close((uv_handle_t *)&daemon->step, NULL);
}

bool srv_core_run(const srv_options *options, topo_error *error) {
    srv_daemon daemon = {.core = {.options = options}, .error = error};
    int status = uv_loop_init(&daemon.core.uv);
    if (status != 0)
        return topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "cannot make an event loop: %s",
                         uv_strerror(status));
    if (srv_daemon_set_up(&daemon, &(store_listener){on_feed, on_store_health, &daemon}, error))
        serve(&daemon);
    else
        daemon.failed = true;
    daemon.core.phase = SRV_DRAINING;
    if (daemon.core.membership && !daemon.drained_membership)
        srv_membership_drain(daemon.core.membership);
    srv_daemon_tear_down(&daemon);
    uv_loop_close(&daemon.core.uv);
    return !daemon.failed;
}
