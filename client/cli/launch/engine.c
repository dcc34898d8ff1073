#include "client/cli/launch/engine.h"

#include "client/cli/engines/vllm.h"
#include "topod/v1/admin_service.pb-c.h"
#include "topod/v1/topology_service.pb-c.h"

#define PRECHECK_MS 2000

static const Topod__V1__Job *get_job(const cli_workers_options *options, uint64_t revision,
                                     uint64_t timeout_ms, topo_arena *arena, topo_error *error) {
    Topod__V1__GetJobRequest request = TOPOD__V1__GET_JOB_REQUEST__INIT;
    request.job = (char *)options->job;
    request.revision = revision;
    const Topod__V1__GetJobResponse *reply =
        client_call_within(options->client, &request.base, timeout_ms, arena, error);
    bool ok = reply && ((reply->job && reply->job->spec) ||
                        topo_fail(error, TOPO_INTERNAL, "the daemon's reply holds no job"));
    return ok ? reply->job : NULL;
}

static bool check_job(const cli_workers_options *options, const Topod__V1__Job *described,
                      topo_arena *arena, topo_error *error) {
    const Topod__V1__JobSpec *spec = described->spec;
    cli_engine_job job;
    if (!cli_engine_job_init(&job, described, arena, error) ||
        !options->engine->check(&job, options->program, arena, error))
        return false;
    /* Hosts that were only dealt their ranks may be those of an earlier launch. */
    if (!spec->n_hosts && !spec->devices)
        return true;
    Topod__V1__GetDevicesRequest request = TOPOD__V1__GET_DEVICES_REQUEST__INIT;
    request.job = (char *)options->job;
    request.revision = described->revision;
    topo_error unread;
    const Topod__V1__GetDevicesResponse *reply =
        client_call_within(options->client, &request.base, PRECHECK_MS, arena, &unread);
    topo_devices listed;
    topo_report report = {0};
    topo_devices_init(&listed, reply ? reply->devices : NULL, NULL, 0, job.rank_count, arena,
                      &report);
    return !topo_report_clean(&report) ||
           cli_engine_check_hosts(options->engine, &job, &listed, error);
}

bool cli_engine_precheck(const cli_workers_options *options, topo_error *error) {
    topo_arena arena = {0};
    topo_error unread;
    const Topod__V1__Job *job = get_job(options, 0, PRECHECK_MS, &arena, &unread);
    bool ok = !job || check_job(options, job, &arena, error);
    client_close_idle(options->client);
    topo_arena_fini(&arena);
    return ok;
}

static uint16_t port_of(const Topod__V1__Run *run, size_t place, uint16_t otherwise) {
    return place < run->n_ports ? (uint16_t)run->ports[place] : otherwise;
}

bool cli_engine_plan(const cli_workers_options *options, const char *host,
                     const Topod__V1__ReplicaOrder *order, cli_engine_job *job,
                     cli_engine_processes *out, topo_arena *arena, topo_error *error) {
    const Topod__V1__Job *described = get_job(options, order->revision, CLI_QUERY_MS, arena, error);
    client_close_idle(options->client);
    if (!described || !cli_engine_job_init(job, described, arena, error))
        return false;
    cli_engine_host part = {
        .name = host,
        .ranks = order->ranks,
        .rank_count = (uint32_t)order->n_ranks,
        .node_rank = order->node_rank,
        .node_count = order->node_count,
        .address = order->run->master_address,
        .address_fixed = true,
        .master_port = (uint16_t)order->run->master_port,
        .rpc_port = port_of(order->run, CLI_ENGINE_RPC_PORT, CLI_VLLM_RPC_PORT),
    };
    /* Only a replica's first host serves, and the run's ports are the ones that it chose. */
    if (job->independent) {
        uint16_t given = cli_vllm_given_port(options->program, arena);
        part.http_port = port_of(order->run, CLI_ENGINE_HTTP_PORT, 0);
        part.position = given && part.http_port > given ? (uint32_t)(part.http_port - given) : 0;
    }
    return options->engine->plan(job, &part, options->program, out, arena, error);
}
