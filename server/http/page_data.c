/* The JSON that the page reads. Each reply is about a job's newest revision, and names it. */
#include "base/clock.h"
#include "rpc/write.h"
#include "server/http/job_state.h"
#include "server/http/map_json.h"
#include "server/http/route.h"
#include "server/jobs/registry.h"
#include "server/membership/membership.h"
#include "topology/hostlist.h"
#include "topology/query.h"

#define JSON "application/json"
#define SHARDS_A_PAGE 200
#define MOST_SPARES_NAMED 4096u

typedef struct {
    const Topod__V1__GetStatusResponse *status;
    const Topod__V1__ListRunsResponse *runs;
} job_report;

/* A reply is one object. */
static topo_writer start_reply(void) {
    topo_writer out = {.one_line = true};
    topo_write_object(&out, NULL);
    return out;
}

static bool end_reply(srv_http_request *request, topo_writer *out) {
    topo_write_end(out);
    request->body = out->text;
    return true;
}

static bool reply_with(srv_http_request *request, const ProtobufCMessage *message) {
    topo_writer out = start_reply();
    rpc_write_fields(&out, message);
    return end_reply(request, &out);
}

static bool check_loaded(srv_http_request *request) {
    return request->site->runtime->phase != SRV_STARTING ||
           topo_fail(&request->error, TOPO_UNAVAILABLE, "the store has not been read yet");
}

static void write_entry(topo_writer *out, const srv_job *job, srv_host_counts hosts,
                        int64_t now_unix_ms) {
    const srv_revision *newest = job->revisions[job->revision_count - 1];
    topo_write_object(out, NULL);
    topo_write_text(out, "name", job->name);
    topo_write_number(out, "revision", newest->number);
    topo_write_signed(out, "update_unix_ms", newest->record->job->update_unix_ms);
    topo_write_number(out, "rank_count", newest->record->job->rank_count);
    topo_write_text(out, "state", srv_job_state(&hosts, now_unix_ms));
    topo_write_number(out, "attempt", hosts.run ? hosts.run->attempt : 0);
    topo_write_signed(out, "end_unix_ms", hosts.run ? hosts.run->end_unix_ms : 0);
    topo_write_bool(out, "ready", hosts.ready);
    topo_write_number(out, "present", hosts.present);
    topo_write_number(out, "missing", hosts.missing);
    topo_write_number(out, "unknown", hosts.unknown);
    topo_write_number(out, "done", hosts.done);
    topo_write_number(out, "spare", hosts.spare);
    topo_write_number(out, "replicas", hosts.replica_count);
    topo_write_number(out, "replicas_running",
                      srv_replicas_in(&hosts, TOPOD__V1__RUN_STATE__RUN_STATE_RUNNING));
    topo_write_number(out, "replicas_failed",
                      srv_replicas_in(&hosts, TOPOD__V1__RUN_STATE__RUN_STATE_FAILED));
    topo_write_end(out);
}

/* A line or two for each job, so this is written on the coordinator, with nothing to copy first. */
static bool gather_jobs(srv_http_request *request) {
    const srv_http_site *site = request->site;
    size_t count;
    if (!check_loaded(request))
        return false;
    const srv_job **jobs = srv_registry_list(site->jobs->registry, false, &request->arena, &count);
    if (!jobs)
        return topo_fail_memory(&request->error);

    const srv_caller *caller = &request->caller;
    int64_t now = topo_unix_ms();
    topo_writer out = start_reply();
    topo_write_array(&out, "jobs");
    for (size_t i = 0; i < count; i++)
        if (srv_caller_may(caller, SRV_ROLE_READER, jobs[i]->name))
            write_entry(&out, jobs[i], srv_membership_counts(site->membership, jobs[i]->name), now);
    topo_write_end(&out);
    topo_write_text(&out, "caller",
                    srv_caller_has_signed_in(caller) ? srv_caller_name(caller) : "");
    topo_write_signed(&out, "now_unix_ms", now);
    topo_write_bool(&out, "store_up", site->jobs->storage->reachable);
    return end_reply(request, &out);
}

static bool gather_snapshot(srv_http_request *request) {
    srv_registry *registry = request->site->jobs->registry;
    if (!check_loaded(request) ||
        !srv_registry_revision(registry, request->job, 0, &request->error))
        return false;
    request->snapshot = srv_snapshot_ref(srv_registry_newest(registry, request->job));
    return request->snapshot ||
           topo_fail(&request->error, TOPO_UNAVAILABLE, "job %s is being loaded", request->job);
}

static bool gather_report(srv_http_request *request) {
    srv_membership *membership = request->site->membership;
    job_report *report = request->gathered = TOPO_ARENA_NEW(&request->arena, job_report, 1);
    if (!report)
        return topo_fail_memory(&request->error);
    if (!gather_snapshot(request))
        return false;
    report->status =
        srv_membership_status(membership, request->job, &request->arena, &request->error);
    if (report->status)
        report->runs =
            srv_membership_runs(membership, request->job, &request->arena, &request->error);
    return report->status && report->runs;
}

/* Spells out a host list, so that the page need not parse one. */
static void write_names(topo_writer *out, const char *key, const Topod__V1__HostSet *set,
                        topo_arena *arena) {
    topo_hostlist list;
    uint32_t count = set && topo_hostlist_parse(&list, set->names, arena, NULL) ? list.count : 0;
    topo_write_array(out, key);
    for (uint32_t i = 0; i < TOPO_MIN(count, MOST_SPARES_NAMED); i++) {
        char name[TOPO_MAX_HOST_NAME + 1];
        topo_hostlist_name(&list, i, name);
        topo_write_text(out, NULL, name);
    }
    topo_write_end(out);
}

static bool render_job(srv_http_request *request) {
    const job_report *report = request->gathered;
    topo_writer out = start_reply();
    rpc_write_message(&out, "job", &request->snapshot->revision->record->job->base);
    rpc_write_message(&out, "status", &report->status->base);
    rpc_write_message(&out, "runs", &report->runs->base);
    write_names(&out, "spares", report->status->spare, &request->arena);
    return end_reply(request, &out);
}

static bool render_map(srv_http_request *request) {
    topo_writer out = start_reply();
    topo_write_number(&out, "revision", request->snapshot->number);
    srv_write_map(&out, request->snapshot->job);
    return end_reply(request, &out);
}

static topo_query query_of(srv_http_request *request) {
    return (topo_query){request->snapshot->job, request->snapshot->number, &request->arena,
                        &request->error};
}

static Topod__V1__Worker worker_of(const srv_http_request *request) {
    Topod__V1__Worker worker = TOPOD__V1__WORKER__INIT;
    worker.id_case = TOPOD__V1__WORKER__ID_RANK;
    worker.rank = request->rank;
    return worker;
}

static bool render_rank(srv_http_request *request) {
    topo_query query = query_of(request);
    Topod__V1__Worker worker = worker_of(request);
    Topod__V1__GetRankRequest ask = TOPOD__V1__GET_RANK_REQUEST__INIT;
    ask.worker = &worker;
    Topod__V1__GetRankResponse reply;
    return topo_query_rank(&query, &ask, &reply) && reply_with(request, &reply.base);
}

static bool render_shards(srv_http_request *request) {
    topo_query query = query_of(request);
    Topod__V1__Worker worker = worker_of(request);
    Topod__V1__GetShardsRequest ask = TOPOD__V1__GET_SHARDS_REQUEST__INIT;
    ask.job = (char *)request->job;
    ask.worker = &worker;
    ask.page_size = SHARDS_A_PAGE;
    ask.page_token = (char *)request->page_token;
    Topod__V1__GetShardsResponse reply;
    return topo_query_shards(&query, &ask, &reply) && reply_with(request, &reply.base);
}

const srv_http_route srv_page_data_routes[] = {
    {"/api/jobs", SRV_HTTP_DATA, JSON, gather_jobs, NULL},
    {"/api/jobs/:job", SRV_HTTP_DATA, JSON, gather_report, render_job},
    {"/api/jobs/:job/map", SRV_HTTP_DATA, JSON, gather_snapshot, render_map},
    {"/api/jobs/:job/ranks/:rank", SRV_HTTP_DATA, JSON, gather_snapshot, render_rank},
    {"/api/jobs/:job/ranks/:rank/shards", SRV_HTTP_DATA, JSON, gather_snapshot, render_shards},
    {0},
};
