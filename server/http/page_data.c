/* The JSON that the page reads. Each reply is about a job's newest revision, and names it. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "server/http/job_state.h"
#include "server/http/map_json.h"
#include "server/http/message_json.h"
#include "server/http/route.h"
#include "server/jobs/registry.h"
#include "server/membership/membership.h"
#include "topology/hostlist.h"
#include "topology/query.h"

#define JSON "application/json"
#define SHARDS_A_PAGE 200
#define MOST_SPARES_NAMED 4096u

static const char *comma(size_t index) {
    return index > 0 ? "," : "";
}

static bool check_loaded(srv_http_request *request) {
    return request->site->runtime->phase != SRV_STARTING ||
           topo_fail(&request->error, TOPO_UNAVAILABLE, "the store has not been read yet");
}

static void append_entry(topo_buf *out, const srv_job *job, srv_host_counts hosts) {
    const Topod__V1__Job *newest = job->revisions[job->revision_count - 1]->record->job;
    topo_buf_puts(out, "{\"name\":");
    topo_append_json_string(out, job->name);
    topo_buf_printf(out,
                    ",\"revision\":%" PRIu64 ",\"update_unix_ms\":%" PRId64 ",\"rank_count\":%u",
                    job->revisions[job->revision_count - 1]->number, newest->update_unix_ms,
                    newest->rank_count);
    topo_buf_printf(
        out, ",\"ready\":%s,\"present\":%u,\"missing\":%u,\"unknown\":%u,\"done\":%u,\"spare\":%u",
        hosts.ready ? "true" : "false", hosts.present, hosts.missing, hosts.unknown, hosts.done,
        hosts.spare);
    topo_buf_printf(out, ",\"state\":\"%s\"", srv_job_state(&hosts, topo_unix_ms()));
    if (hosts.run)
        topo_buf_printf(out, ",\"attempt\":%" PRIu64 ",\"end_unix_ms\":%" PRId64,
                        hosts.run->attempt, hosts.run->end_unix_ms);
    topo_buf_printf(out, ",\"replicas\":%zu,\"replicas_running\":%zu,\"replicas_failed\":%zu}",
                    hosts.replica_count,
                    srv_replicas_in(&hosts, TOPOD__V1__RUN_STATE__RUN_STATE_RUNNING),
                    srv_replicas_in(&hosts, TOPOD__V1__RUN_STATE__RUN_STATE_FAILED));
}

/* A line or two for each job, so this is written on the coordinator, with nothing to copy first. */
static bool gather_jobs(srv_http_request *request) {
    const srv_http_site *site = request->site;
    size_t count, shown = 0;
    if (!check_loaded(request))
        return false;
    const srv_job **jobs = srv_registry_list(site->jobs->registry, false, &request->arena, &count);
    if (!jobs)
        return topo_fail_memory(&request->error);

    topo_buf *out = &request->body;
    topo_buf_puts(out, "{\"jobs\":[");
    for (size_t i = 0; i < count; i++) {
        if (!srv_caller_may(&request->caller, SRV_ROLE_READER, jobs[i]->name))
            continue;
        topo_buf_puts(out, comma(shown++));
        append_entry(out, jobs[i], srv_membership_counts(site->membership, jobs[i]->name));
    }
    return true;
}

static bool render_jobs(srv_http_request *request) {
    topo_buf *out = &request->body;
    topo_buf_puts(out, "],\"caller\":");
    topo_append_json_string(
        out, srv_caller_has_signed_in(&request->caller) ? srv_caller_name(&request->caller) : "");
    topo_buf_printf(out, ",\"now_unix_ms\":%" PRId64 ",\"store_up\":%s}\n", topo_unix_ms(),
                    request->site->jobs->storage->reachable ? "true" : "false");
    return true;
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

static bool gather_status(srv_http_request *request) {
    if (gather_snapshot(request))
        request->gathered = srv_membership_status(request->site->membership, request->job,
                                                  &request->arena, &request->error);
    return request->gathered != NULL;
}

/* Spells out a host list, so that the page need not parse one. */
static void append_names(topo_buf *out, const Topod__V1__HostSet *set, topo_arena *arena) {
    topo_hostlist list;
    if (!set || !topo_hostlist_parse(&list, set->names, arena, NULL))
        return;
    for (uint32_t i = 0; i < TOPO_MIN(list.count, MOST_SPARES_NAMED); i++) {
        char name[TOPO_MAX_HOST_NAME + 1];
        topo_hostlist_name(&list, i, name);
        topo_buf_puts(out, comma(i));
        topo_append_json_string(out, name);
    }
}

static bool render_job(srv_http_request *request) {
    const Topod__V1__GetStatusResponse *status = request->gathered;
    topo_buf *out = &request->body;
    topo_buf_puts(out, "{\"job\":");
    srv_append_message_json(out, &request->snapshot->revision->record->job->base);
    topo_buf_puts(out, ",\"status\":");
    srv_append_message_json(out, &status->base);
    topo_buf_puts(out, ",\"spares\":[");
    append_names(out, status->spare, &request->arena);
    topo_buf_puts(out, "]}\n");
    return true;
}

static bool render_map(srv_http_request *request) {
    srv_append_map_json(&request->body, request->snapshot->job, request->snapshot->number);
    return true;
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
    if (!topo_query_rank(&query, &ask, &reply))
        return false;
    srv_append_message_json(&request->body, &reply.base);
    return true;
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
    if (!topo_query_shards(&query, &ask, &reply))
        return false;
    srv_append_message_json(&request->body, &reply.base);
    return true;
}

const srv_http_route srv_page_data_routes[] = {
    {"/api/jobs", SRV_HTTP_DATA, JSON, gather_jobs, render_jobs},
    {"/api/jobs/:job", SRV_HTTP_DATA, JSON, gather_status, render_job},
    {"/api/jobs/:job/map", SRV_HTTP_DATA, JSON, gather_snapshot, render_map},
    {"/api/jobs/:job/ranks/:rank", SRV_HTTP_DATA, JSON, gather_snapshot, render_rank},
    {"/api/jobs/:job/ranks/:rank/shards", SRV_HTTP_DATA, JSON, gather_snapshot, render_shards},
    {0},
};
