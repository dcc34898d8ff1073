/* The daemon's life, on the coordinator.
 *
 *   STARTING --store read--> SERVING --SIGTERM--> DRAINING: health says NOT_SERVING
 *                                                  after --drain-delay: no new connections, GOAWAY
 *                                                  after the last call, or --drain-timeout: exit
 */

#include <signal.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/priority.h"
#include "server/app/daemon.h"
#include "server/app/notify.h"
#include "server/jobs/registry.h"

/* Clients wait in the backlog while the store is read. Past this, a shared store may be away for
 * long, and they are better told so. */
#define STORE_PATIENCE_MS 2000

static void start_accepting(srv_daemon *daemon) {
    if (daemon->accepting)
        return;
    daemon->accepting = true;
    srv_listener_start(&daemon->listener);
    srv_listener_start(&daemon->health_listener);
    if (daemon->options->health_listen)
        topo_log(TOPO_LOG_INFO, "health probes on %s", daemon->health_socket.address);
    topo_log(TOPO_LOG_INFO, "listening on %s", daemon->socket.address);
}

static void on_store_slow(uv_timer_t *step) {
    start_accepting(TOPO_CONTAINER_OF(step, srv_daemon, step));
}

/* ---- The store ---- */

static bool on_feed(void *arg, const store_batch *batch, topo_error *error) {
    srv_daemon *daemon = arg;
    srv_runtime *runtime = &daemon->runtime;

    if (srv_registry_feed(daemon->jobs.registry, batch, error) &&
        srv_membership_feed(daemon->api.membership, batch, error))
        return true;
    /* Nobody else writes this store, so it will not mend; and topod never starts without its jobs.
     */
    if (runtime->phase == SRV_STARTING && !daemon->storage.shared && !daemon->failed) {
        daemon->failed = true;
        topo_error_set(daemon->error, error->code, "cannot read the store: %s", error->message);
        uv_stop(&runtime->uv);
    }
    return false;
}

static void on_store_health(void *arg, const store_health *health) {
    srv_daemon *daemon = arg;
    srv_runtime *runtime = &daemon->runtime;

    daemon->storage.reachable = health->reachable;
    srv_membership_store_health(daemon->api.membership, health);
    if (health->ready && runtime->phase == SRV_STARTING) {
        runtime->phase = SRV_SERVING;
        start_accepting(daemon);
        topo_log(TOPO_LOG_INFO, "ready");
        srv_notify_ready();
    }
    srv_health_announce(&daemon->api.health);
}

/* ---- Stopping ---- */

static void on_drain_timeout(uv_timer_t *step) {
    topo_log(TOPO_LOG_WARNING, "closing the connections that are still open after --drain-timeout");
    uv_stop(step->loop);
}

static void on_drained(srv_calls *calls) {
    uv_stop(&calls->runtime->uv);
}

static void on_drain_delay_over(uv_timer_t *step) {
    srv_daemon *daemon = TOPO_CONTAINER_OF(step, srv_daemon, step);
    srv_listener_close(&daemon->listener);
    srv_membership_drain(daemon->api.membership);
    srv_calls_drain(&daemon->calls, on_drained);
    uv_timer_start(step, on_drain_timeout, daemon->options->drain_timeout_ms, 0);
}

static void on_signal(uv_signal_t *handle, int number) {
    srv_daemon *daemon = handle->data;
    srv_runtime *runtime = &daemon->runtime;
    if (number == SIGHUP) {
        srv_reloader_ask(&daemon->reloader);
    } else if (runtime->phase == SRV_DRAINING) {
        topo_log(TOPO_LOG_WARNING, "a second signal: stopping now");
        uv_stop(&runtime->uv);
    } else {
        runtime->phase = SRV_DRAINING;
        topo_log(TOPO_LOG_INFO, "draining on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
        srv_notify_stopping();
        srv_health_announce(&daemon->api.health);
        uv_timer_start(&daemon->step, on_drain_delay_over, daemon->options->drain_delay_ms, 0);
    }
}

/* ---- Running ---- */

static void on_beat(uv_timer_t *beat) {
    srv_runtime *runtime = &TOPO_CONTAINER_OF(beat, srv_daemon, beat)->runtime;
    uint64_t now = topo_monotonic_ms();
    size_t stuck;
    srv_meter_beat(runtime->meter, now);
    if (!srv_metrics_find_stuck(runtime->metrics, now, &stuck))
        srv_notify_alive();
}

static void serve(srv_daemon *daemon) {
    static const int numbers[TOPO_COUNT(daemon->signals)] = {SIGTERM, SIGINT, SIGHUP};
    srv_runtime *runtime = &daemon->runtime;
    for (size_t i = 0; i < TOPO_COUNT(numbers); i++) {
        uv_signal_init(&runtime->uv, &daemon->signals[i]);
        daemon->signals[i].data = daemon;
        uv_signal_start(&daemon->signals[i], on_signal, numbers[i]);
    }
    uv_timer_init(&runtime->uv, &daemon->beat);
    uv_timer_start(&daemon->beat, on_beat, 0, SRV_BEAT_INTERVAL_MS);
    uv_timer_init(&runtime->uv, &daemon->step);
    if (daemon->storage.shared)
        uv_timer_start(&daemon->step, on_store_slow, STORE_PATIENCE_MS, 0);
    daemon->reloader =
        (srv_reloader){daemon->options, &daemon->security, &daemon->calls, daemon->http};
    srv_reloader_start(&daemon->reloader);

    /* A large spec takes it milliseconds. Any earlier, and the loops would inherit this. */
    topo_priority_give_way();
    uv_run(&runtime->uv, UV_RUN_DEFAULT);

    for (size_t i = 0; i < TOPO_COUNT(numbers); i++) {
        uv_close((uv_handle_t *)&daemon->signals[i], NULL);
        signal(numbers[i],
               SIG_IGN); /* what is left is short, and a late signal should not undo it */
    }
    srv_reloader_stop(&daemon->reloader);
    uv_close((uv_handle_t *)&daemon->beat, NULL);
    uv_close((uv_handle_t *)&daemon->step, NULL);
}

bool srv_daemon_run(const srv_options *options, topo_error *error) {
    srv_daemon daemon = {.options = options, .error = error};
    if (!srv_daemon_set_up(&daemon, &(store_listener){on_feed, on_store_health, &daemon}, error))
        return false;
    serve(&daemon);
    srv_daemon_tear_down(&daemon);
    return !daemon.failed;
}
