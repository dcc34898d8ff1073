/* /healthz, /readyz and /metrics. */
#include <inttypes.h>

#include "base/clock.h"
#include "server/http/job_metrics.h"
#include "server/http/route.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

/* It never depends on the store: a restart would throw away what the daemon can still answer. */
static bool render_health(srv_http_request *request) {
    const srv_metrics *metrics = request->site->runtime->metrics;
    uint64_t now_ms = topo_monotonic_ms();
    size_t loop;
    if (srv_metrics_find_stuck(metrics, now_ms, &loop))
        return topo_fail(&request->error, TOPO_UNAVAILABLE,
                         "stuck: loop %zu%s has not turned for %" PRIu64 " s", loop,
                         loop == 0 ? ", the coordinator," : "",
                         srv_metrics_silence_ms(metrics, loop, now_ms) / 1000);
    topo_buf_puts(&request->body, "ok\n");
    return true;
}

/* All replicas lose etcd at the same moment. Were they then not ready, an orchestrator would take
 * every one of them from the workers, whose queries they can still answer. */
static bool render_readiness(srv_http_request *request) {
    const srv_http_site *site = request->site;
    srv_phase phase = site->runtime->phase;
    if (phase != SRV_SERVING)
        return topo_fail(&request->error, TOPO_UNAVAILABLE, "%s",
                         phase == SRV_DRAINING ? "draining"
                                               : "starting: the store has not been read yet");
    if (site->jobs->storage->reachable)
        topo_buf_puts(&request->body, "ok\n");
    else if (site->jobs->storage->shared)
        topo_buf_puts(&request->body, "degraded: the store is out of reach; queries are answered "
                                      "from memory, and changes are refused\n");
    else
        return topo_fail(&request->error, TOPO_UNAVAILABLE, "the store has failed; see the log");
    return true;
}

static bool gather_metrics(srv_http_request *request) {
    request->gathered = srv_job_metrics_gather(request);
    return request->gathered != NULL;
}

static bool render_metrics(srv_http_request *request) {
    const srv_http_site *site = request->site;
    topo_buf *out = &request->body;
    srv_metrics_describe(out, "topod_build_info", "gauge", "1, with the daemon's version.");
    topo_buf_puts(out, "topod_build_info{version=\"" TOPOD_VERSION "\"} 1\n");
    srv_metrics_gauge(out, "topod_serving",
                      "1 once the store has been read, until the daemon drains.",
                      site->runtime->phase == SRV_SERVING);
    srv_metrics_gauge(out, "topod_store_up", "1 while the store is within reach.",
                      site->jobs->storage->reachable);
    srv_metrics_write(site->runtime->metrics, topo_monotonic_ms(), out);

    if (request->certificate_expiry > 0)
        srv_metrics_gauge(out, "topod_tls_certificate_expiry_timestamp_seconds",
                          "When the daemon's certificate expires.",
                          (uint64_t)request->certificate_expiry);
    if (request->gathered)
        srv_job_metrics_write(request->gathered, out);
    return true;
}

const srv_http_route srv_probe_routes[] = {
    {"/healthz", SRV_HTTP_PROBE, PLAIN_TEXT, NULL, render_health},
    {"/readyz", SRV_HTTP_PROBE, PLAIN_TEXT, NULL, render_readiness},
    {"/metrics", SRV_HTTP_SCRAPE, "text/plain; version=0.0.4; charset=utf-8", gather_metrics,
     render_metrics},
    {0},
};
