/* /healthz, /readyz and /metrics. */
#include <inttypes.h>

#include "base/clock.h"
#include "server/http/route.h"
#include "server/jobs/registry.h"
#include "server/membership/membership.h"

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

typedef enum {
    REVISION,
    RANKS,
    READY,
    RESTARTS,
    PRESENT,
    MISSING,
    UNKNOWN,
    DONE,
    SPARE,
    FIGURE_COUNT
} figure;

static const struct {
    const char *name, *help;
} job_gauges[FIGURE_COUNT] = {
    [REVISION] = {"topod_job_revision", "A job's newest revision."},
    [RANKS] = {"topod_job_ranks", "The ranks of that revision."},
    [READY] = {"topod_job_ready", "1 if every rank of a job has a host that is present or done."},
    [RESTARTS] = {"topod_job_restarts", "How often a job's latest run has been restarted."},
    [PRESENT] = {"topod_job_hosts_present", "A job's hosts that have ranks and are connected."},
    [MISSING] = {"topod_job_hosts_missing", "A job's hosts that have ranks and are not connected."},
    [UNKNOWN] = {"topod_job_hosts_unknown",
                 "A job's hosts that may yet reconnect after a restart."},
    [DONE] = {"topod_job_hosts_done", "A job's hosts that have finished the latest run and left."},
    [SPARE] = {"topod_job_hosts_spare", "A job's hosts that are connected and have no ranks."},
};

typedef struct {
    const char *name;
    uint64_t figures[FIGURE_COUNT];
} job_figures;

typedef struct {
    job_figures *visible; /* the jobs that the caller may read */
    size_t visible_count;
    size_t job_count, incomplete_count; /* of all jobs */
} scrape;

static bool gather_metrics(srv_http_request *request) {
    const srv_http_site *site = request->site;
    size_t count = 0;
    const srv_job **jobs = srv_registry_list(site->jobs->registry, false, &request->arena, &count);
    job_figures *visible = TOPO_ARENA_NEW(&request->arena, job_figures, count);
    scrape *found = TOPO_ARENA_NEW(&request->arena, scrape, 1);
    if (!jobs || !visible || !found)
        return topo_fail_memory(&request->error);
    *found = (scrape){.visible = visible, .job_count = count};

    for (size_t i = 0; i < count; i++) {
        srv_host_counts hosts = srv_membership_counts(site->membership, jobs[i]->name);
        found->incomplete_count += hosts.present > 0 && !hosts.ready;
        if (!srv_caller_may(&request->caller, SRV_ROLE_READER, jobs[i]->name))
            continue;
        const srv_revision *newest = jobs[i]->revisions[jobs[i]->revision_count - 1];
        visible[found->visible_count++] = (job_figures){
            topo_arena_strdup(&request->arena, jobs[i]->name),
            {
                [REVISION] = newest->number,
                [RANKS] = newest->record->job->rank_count,
                [READY] = hosts.ready,
                [RESTARTS] = hosts.run ? hosts.run->restart_count : 0,
                [PRESENT] = hosts.present,
                [MISSING] = hosts.missing,
                [UNKNOWN] = hosts.unknown,
                [DONE] = hosts.done,
                [SPARE] = hosts.spare,
            },
        };
    }
    request->gathered = found;
    return !request->arena.failed || topo_fail_memory(&request->error);
}

static void write_gauge(topo_buf *out, const char *name, const char *help, uint64_t value) {
    srv_metrics_describe(out, name, "gauge", help);
    topo_buf_printf(out, "%s %" PRIu64 "\n", name, value);
}

/* The label is not `job`, which Prometheus keeps for itself. A job's name needs no escaping. */
static void write_jobs(topo_buf *out, const scrape *found) {
    write_gauge(out, "topod_jobs", "Jobs.", found->job_count);
    write_gauge(out, "topod_jobs_incomplete", "Jobs that have hosts present, and wait for others.",
                found->incomplete_count);
    for (figure each = 0; each < FIGURE_COUNT; each++) {
        srv_metrics_describe(out, job_gauges[each].name, "gauge", job_gauges[each].help);
        for (size_t i = 0; i < found->visible_count; i++)
            topo_buf_printf(out, "%s{job_name=\"%s\"} %" PRIu64 "\n", job_gauges[each].name,
                            found->visible[i].name, found->visible[i].figures[each]);
    }
}

static bool render_metrics(srv_http_request *request) {
    const srv_http_site *site = request->site;
    topo_buf *out = &request->body;
    srv_metrics_describe(out, "topod_build_info", "gauge", "1, with the daemon's version.");
    topo_buf_puts(out, "topod_build_info{version=\"" TOPOD_VERSION "\"} 1\n");
    write_gauge(out, "topod_serving", "1 once the store has been read, until the daemon drains.",
                site->runtime->phase == SRV_SERVING);
    write_gauge(out, "topod_store_up", "1 while the store is within reach.",
                site->jobs->storage->reachable);
    srv_metrics_write(site->runtime->metrics, topo_monotonic_ms(), out);

    const scrape *found = request->gathered;
    if (request->certificate_expiry > 0)
        write_gauge(out, "topod_tls_certificate_expiry_timestamp_seconds",
                    "When the daemon's certificate expires.",
                    (uint64_t)request->certificate_expiry);
    if (found)
        write_jobs(out, found);
    return true;
}

const srv_http_route srv_probe_routes[] = {
    {"/healthz", SRV_HTTP_PROBE, PLAIN_TEXT, NULL, render_health},
    {"/readyz", SRV_HTTP_PROBE, PLAIN_TEXT, NULL, render_readiness},
    {"/metrics", SRV_HTTP_SCRAPE, "text/plain; version=0.0.4; charset=utf-8", gather_metrics,
     render_metrics},
    {0},
};
