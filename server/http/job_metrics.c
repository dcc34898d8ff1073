/* A job's label is not `job`, which Prometheus keeps for itself. Its name needs no escaping. */
#include "server/http/job_metrics.h"

#include <inttypes.h>

#include "base/clock.h"
#include "server/http/job_state.h"
#include "server/jobs/registry.h"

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

/* The label of each outcome but success. */
static const char *const causes[] = {
    [TOPOD__V1__OUTCOME__OUTCOME_PLANNED] = "planned",
    [TOPOD__V1__OUTCOME__OUTCOME_WORKER_FAILED] = "worker_failed",
    [TOPOD__V1__OUTCOME__OUTCOME_HUNG] = "hung",
    [TOPOD__V1__OUTCOME__OUTCOME_HOST_LOST] = "host_lost",
    [TOPOD__V1__OUTCOME__OUTCOME_HOST_LEFT] = "host_left",
    [TOPOD__V1__OUTCOME__OUTCOME_ABANDONED] = "abandoned",
    [TOPOD__V1__OUTCOME__OUTCOME_SUPERSEDED] = "superseded",
};

/* Which half of an OutcomeTotal a counter has. */
typedef enum {
    FAILURES,
    LOST_SECONDS
} cost;

typedef struct {
    const char *name;
    const char *state;
    bool loaded; /* until then its counters are not known, and must not seem to have fallen */
    uint64_t figures[FIGURE_COUNT];
    bool *replica_runs;
    size_t replica_count;
    const Topod__V1__ListRunsResponse *runs; /* NULL if it has never been run */
} job_figures;

struct srv_job_metrics {
    job_figures *visible; /* the jobs that the caller may read */
    size_t visible_count;
    size_t job_count, incomplete_count; /* of all jobs */
};

static bool gather_job(srv_http_request *request, const srv_job *job, const srv_host_counts *hosts,
                       job_figures *out) {
    const srv_revision *newest = job->revisions[job->revision_count - 1];
    *out = (job_figures){
        .name = topo_arena_strdup(&request->arena, job->name),
        .state = srv_job_state(hosts, topo_unix_ms()),
        .loaded = hosts->run != NULL,
        .figures =
            {
                [REVISION] = newest->number,
                [RANKS] = newest->record->job->rank_count,
                [READY] = hosts->ready,
                [RESTARTS] = hosts->run ? hosts->run->restart_count : 0,
                [PRESENT] = hosts->present,
                [MISSING] = hosts->missing,
                [UNKNOWN] = hosts->unknown,
                [DONE] = hosts->done,
                [SPARE] = hosts->spare,
            },
        .replica_runs = TOPO_ARENA_NEW(&request->arena, bool, hosts->replica_count),
        .replica_count = hosts->replica_count,
    };
    if (request->arena.failed)
        return topo_fail_memory(&request->error);
    for (size_t i = 0; i < hosts->replica_count; i++)
        out->replica_runs[i] = hosts->replicas[i]->state == TOPOD__V1__RUN_STATE__RUN_STATE_RUNNING;
    if (!hosts->run || hosts->run->attempt == 0)
        return true;
    out->runs =
        srv_membership_runs(request->site->membership, job->name, &request->arena, &request->error);
    return out->runs != NULL;
}

srv_job_metrics *srv_job_metrics_gather(srv_http_request *request) {
    const srv_http_site *site = request->site;
    size_t count = 0;
    const srv_job **jobs = srv_registry_list(site->jobs->registry, false, &request->arena, &count);
    job_figures *visible = TOPO_ARENA_NEW(&request->arena, job_figures, count);
    srv_job_metrics *found = TOPO_ARENA_NEW(&request->arena, srv_job_metrics, 1);
    if (!jobs || !visible || !found) {
        topo_fail_memory(&request->error);
        return NULL;
    }
    *found = (srv_job_metrics){.visible = visible, .job_count = count};

    for (size_t i = 0; i < count; i++) {
        srv_host_counts hosts = srv_membership_counts(site->membership, jobs[i]->name);
        found->incomplete_count += hosts.present > 0 && !hosts.ready;
        if (srv_caller_may(&request->caller, SRV_ROLE_READER, jobs[i]->name) &&
            !gather_job(request, jobs[i], &hosts, &visible[found->visible_count++]))
            return NULL;
    }
    return found;
}

/* A planned restart costs time, but is no failure. Nor is an attempt that was abandoned: its hosts
 * may come back with it running, and a counter must not fall. */
static bool counts(cost kind, size_t outcome) {
    bool failure = outcome != TOPOD__V1__OUTCOME__OUTCOME_PLANNED &&
                   outcome != TOPOD__V1__OUTCOME__OUTCOME_ABANDONED;
    return outcome < TOPO_COUNT(causes) && causes[outcome] && (failure || kind == LOST_SECONDS);
}

/* Ends a series' labels, and its line. */
static void write_cost(topo_buf *out, cost kind, const Topod__V1__OutcomeTotal *total) {
    topo_buf_printf(out, ",cause=\"%s\"} ", causes[total->outcome]);
    if (kind == FAILURES)
        topo_buf_printf(out, "%" PRIu64 "\n", total->count);
    else
        topo_buf_printf(out, "%" PRIu64 ".%03" PRIu64 "\n", total->lost_ms / 1000,
                        total->lost_ms % 1000);
}

/* Every cause has its series from the start, since increase() misses a series' first value. */
static void write_job_costs(const srv_job_metrics *metrics, topo_buf *out, cost kind,
                            const char *name, const char *help) {
    srv_metrics_describe(out, name, "counter", help);
    for (size_t i = 0; i < metrics->visible_count; i++) {
        const job_figures *job = &metrics->visible[i];
        for (size_t outcome = 0; job->loaded && outcome < TOPO_COUNT(causes); outcome++) {
            if (!counts(kind, outcome))
                continue;
            Topod__V1__OutcomeTotal sum = {.outcome = (Topod__V1__Outcome)outcome};
            for (size_t k = 0; job->runs && k < job->runs->n_totals; k++) {
                const Topod__V1__OutcomeTotal *total = job->runs->totals[k];
                sum.count += total->outcome == sum.outcome ? total->count : 0;
                sum.lost_ms += total->outcome == sum.outcome ? total->lost_ms : 0;
            }
            topo_buf_printf(out, "%s{job_name=\"%s\"", name, job->name);
            write_cost(out, kind, &sum);
        }
    }
}

/* Replicas may be many, so these have only the causes that have occurred. */
static void write_replica_costs(const srv_job_metrics *metrics, topo_buf *out, cost kind,
                                const char *name, const char *help) {
    srv_metrics_describe(out, name, "counter", help);
    for (size_t i = 0; i < metrics->visible_count; i++) {
        const job_figures *job = &metrics->visible[i];
        for (size_t k = 0; job->replica_count > 0 && job->runs && k < job->runs->n_totals; k++) {
            const Topod__V1__OutcomeTotal *total = job->runs->totals[k];
            if (!counts(kind, total->outcome))
                continue;
            topo_buf_printf(out, "%s{job_name=\"%s\",replica=\"%u\"", name, job->name,
                            total->replica);
            write_cost(out, kind, total);
        }
    }
}

static void write_states(const srv_job_metrics *metrics, topo_buf *out) {
    srv_metrics_describe(out, "topod_job_state", "gauge", "1, with the state that a job is in.");
    for (size_t i = 0; i < metrics->visible_count; i++)
        topo_buf_printf(out, "topod_job_state{job_name=\"%s\",state=\"%s\"} 1\n",
                        metrics->visible[i].name, metrics->visible[i].state);
    srv_metrics_describe(out, "topod_replica_running", "gauge",
                         "1 while an independent replica of a job is running.");
    for (size_t i = 0; i < metrics->visible_count; i++) {
        const job_figures *job = &metrics->visible[i];
        for (size_t k = 0; k < job->replica_count; k++)
            topo_buf_printf(out, "topod_replica_running{job_name=\"%s\",replica=\"%zu\"} %d\n",
                            job->name, k, job->replica_runs[k]);
    }
}

void srv_job_metrics_write(const srv_job_metrics *metrics, topo_buf *out) {
    srv_metrics_gauge(out, "topod_jobs", "Jobs.", metrics->job_count);
    srv_metrics_gauge(out, "topod_jobs_incomplete",
                      "Jobs that have hosts present, and wait for others.",
                      metrics->incomplete_count);
    for (figure each = 0; each < FIGURE_COUNT; each++) {
        srv_metrics_describe(out, job_gauges[each].name, "gauge", job_gauges[each].help);
        for (size_t i = 0; i < metrics->visible_count; i++)
            topo_buf_printf(out, "%s{job_name=\"%s\"} %" PRIu64 "\n", job_gauges[each].name,
                            metrics->visible[i].name, metrics->visible[i].figures[each]);
    }
    write_states(metrics, out);
    write_job_costs(metrics, out, FAILURES, "topod_job_failures_total",
                    "A job's attempts that failed.");
    write_job_costs(metrics, out, LOST_SECONDS, "topod_job_lost_seconds_total",
                    "Time that a job's runs lost until they had started again.");
    write_replica_costs(metrics, out, FAILURES, "topod_replica_failures_total",
                        "An independent replica's attempts that failed.");
    write_replica_costs(metrics, out, LOST_SECONDS, "topod_replica_lost_seconds_total",
                        "Time that an independent replica lost until it had started again.");
}
