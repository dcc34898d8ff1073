#include "server/app/reload.h"

#include "base/clock.h"
#include "base/log.h"
#include "server/app/notify.h"

#define LOOK_EVERY_MS 1000
#define RETRY_MS 60000
/* Listing a large group can be slow, and should take no more than this part of the time. */
#define REST_FACTOR 20

static void look(srv_reloader *self);

/* ---- In the pool ---- */

static bool keep_old(const char *what, const topo_error *error) {
    topo_log(TOPO_LOG_ERROR, "cannot reload, so keeping the old %s: %s", what, error->message);
    return false;
}

static void read_again(srv_reloader *self) {
    topo_error error;
    self->whole = srv_security_load_tls(&self->fresh, self->options, &error) ||
                  keep_old("certificates", &error);
    self->whole &= srv_security_load_access(&self->fresh, self->options, &error) ||
                   keep_old("access rules", &error);
}

static void look_in_pool(uv_work_t *work) {
    srv_reloader *self = TOPO_CONTAINER_OF(work, srv_reloader, work);
    uint64_t now_ms = topo_monotonic_ms(), stamp = srv_security_stamp(self->options);
    bool due = stamp != self->fresh.stamp || (self->retry_ms && now_ms >= self->retry_ms);
    self->took_ms = topo_monotonic_ms() - now_ms;
    self->has_read = self->forced || (due && stamp == self->last_seen);
    self->last_seen = self->fresh.stamp = stamp;
    if (self->has_read) {
        read_again(self);
        self->has_read = self->forced || srv_security_stamp(self->options) == stamp;
    }
}

/* ---- On the coordinator ---- */

static void on_timer(uv_timer_t *timer) {
    look(TOPO_CONTAINER_OF(timer, srv_reloader, timer));
}

static void end_look(srv_reloader *self) {
    const srv_options *options = self->options;
    srv_security_fini(&self->fresh);
    self->busy = false;
    if (self->stopped)
        return;
    if (self->asked)
        look(self);
    else if (options->tls_cert || options->access_file || options->allow_group)
        uv_timer_start(&self->timer, on_timer,
                       TOPO_MIN(TOPO_MAX(LOOK_EVERY_MS, REST_FACTOR * self->took_ms), RETRY_MS), 0);
}

static void install(srv_broadcast *broadcast, srv_loop *loop) {
    const srv_reloader *self = TOPO_CONTAINER_OF(broadcast, srv_reloader, broadcast);
    srv_calls_reload(self->calls, loop, self->fresh.tls, self->fresh.access);
}

static void on_installed(srv_broadcast *broadcast) {
    srv_reloader *self = TOPO_CONTAINER_OF(broadcast, srv_reloader, broadcast);
    srv_meter_count(broadcast->runtime->meter,
                    self->whole ? SRV_COUNT_RELOADS : SRV_COUNT_RELOADS_FAILED);
    if (self->whole)
        topo_log(TOPO_LOG_INFO, "reloaded the certificates and the access rules");
    else
        topo_log(TOPO_LOG_WARNING, "the reload was not complete");
    if (self->forced && broadcast->runtime->phase == SRV_SERVING)
        srv_notify_ready();
    end_look(self);
}

static void on_looked(uv_work_t *work, int status) {
    (void)status;
    srv_reloader *self = TOPO_CONTAINER_OF(work, srv_reloader, work);
    if (!self->has_read || self->stopped) {
        end_look(self);
        return;
    }
    self->retry_ms = self->whole ? 0 : topo_monotonic_ms() + RETRY_MS;
    srv_security_fini(self->security);
    *self->security = srv_security_share(&self->fresh);
    srv_http_reload(self->http, self->fresh.access, self->fresh.tls);
    srv_broadcast_start(&self->broadcast, self->calls->runtime, install, on_installed);
}

static void look(srv_reloader *self) {
    uv_timer_stop(&self->timer);
    self->busy = true;
    self->forced = self->asked;
    self->asked = false;
    self->fresh = srv_security_share(self->security);
    uv_queue_work(self->timer.loop, &self->work, look_in_pool, on_looked);
}

void srv_reloader_start(srv_reloader *self) {
    uv_timer_init(&self->calls->runtime->uv, &self->timer);
    end_look(self);
}

void srv_reloader_ask(srv_reloader *self) {
    srv_notify_reloading();
    self->asked = true;
    if (!self->busy)
        look(self);
}

void srv_reloader_stop(srv_reloader *self) {
    self->stopped = true;
    uv_close((uv_handle_t *)&self->timer, NULL);
}
