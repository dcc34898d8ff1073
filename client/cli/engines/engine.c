#include "client/cli/engines/engine.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/support/alloc.h"
#include "topology/numbers.h"
#include "topology/replicas.h"

const cli_engine *cli_engine_named(const char *name) {
    static const cli_engine *const ENGINES[] = {&cli_vllm_engine, &cli_megatron_engine};
    size_t i = 0;
    while (i + 1 < TOPO_COUNT(ENGINES) && strcmp(name, ENGINES[i]->name) != 0)
        i++;
    return ENGINES[i];
}

bool cli_engine_job_init(cli_engine_job *out, const Topod__V1__Job *job, topo_arena *arena,
                         topo_error *error) {
    static const Topod__V1__Model NO_MODEL = TOPOD__V1__MODEL__INIT;
    const Topod__V1__JobSpec *spec = job->spec;
    *out = (cli_engine_job){.name = spec->name, .model = spec->model ? spec->model : &NO_MODEL};
    topo_report report = {.room = TOPO_REPORT_ERROR_ROOM};
    /* A job that has shrunk has fewer replicas than its spec. */
    topo_replicas_layout(&out->layout, spec,
                         job->parallelism ? job->parallelism->data_parallel_size : 0, &report);
    out->rank_count = out->layout.rank_count;
    out->replicas = out->layout.kinds[TOPO_KIND_DATA];
    out->independent = spec->independent_replicas;
    if (out->independent)
        topo_replicas_layout(&out->layout, spec, 1, &report);
    out->layers = topo_partition_layers(out->model, &out->layout, arena, &report);
    out->replica_size = out->layout.rank_count / cli_engine_size(out, TOPO_KIND_DATA);
    out->dense = out->model->n_tensors && !out->model->experts;
    topo_report_close(&report, "");
    bool ok = topo_report_clean(&report) || topo_report_fail(&report, error);
    topo_report_fini(&report);
    return ok;
}

static char *host_name(const topo_devices *devices, uint32_t host, topo_arena *arena) {
    topo_host about;
    topo_devices_host(devices, host, &about);
    return cli_arena_printf(arena, "%s", about.name);
}

uint32_t cli_engine_rank(const cli_engine_job *job, uint32_t rank) {
    if (!job->independent)
        return rank;
    topo_span within = topo_span_rest(&job->replicas, job->rank_count);
    return topo_span_index(&within, rank);
}

static uint32_t world_of(const cli_engine_job *job, uint32_t rank) {
    return job->independent ? topo_span_index(&job->replicas, rank) : 0;
}

/* Finds the host's place among those of the replica that its ranks are in. */
static void place_in_replica(const cli_engine_job *job, const topo_devices *devices,
                             cli_engine_host *part, topo_arena *arena) {
    topo_span within = topo_span_rest(&job->replicas, job->rank_count);
    uint32_t first = topo_span_offset(&job->replicas, world_of(job, part->ranks[0]));
    part->address = host_name(devices, topo_devices_seat(devices, first).host, arena);
    part->node_count = 0;
    for (uint32_t i = 0, last_host = UINT32_MAX; i < within.size; i++) {
        uint32_t rank = first + topo_span_offset(&within, i);
        uint32_t host = topo_devices_seat(devices, rank).host;
        if (rank == part->ranks[0])
            part->node_rank = part->node_count;
        part->node_count += host != last_host;
        last_host = host;
    }
}

cli_engine_host *cli_engine_parts(const cli_engine_job *job, const topo_devices *devices,
                                  uint32_t host, size_t *count, topo_arena *arena) {
    uint32_t rank_count = topo_devices_ranks_on(devices, host);
    uint64_t *by_world = CLI_ARENA_NEW(arena, uint64_t, rank_count);
    for (uint32_t i = 0; i < rank_count; i++) {
        uint32_t rank = topo_devices_at(devices, (topo_seat){host, i});
        by_world[i] = (uint64_t)world_of(job, rank) << 32 | rank;
    }
    qsort(by_world, rank_count, sizeof *by_world, topo_compare_u64);

    uint32_t *ranks = CLI_ARENA_NEW(arena, uint32_t, rank_count);
    cli_engine_host *parts =
        CLI_ARENA_NEW(arena, cli_engine_host, job->independent ? rank_count : 1);
    cli_engine_host whole = {.name = host_name(devices, host, arena),
                             .node_rank = host,
                             .node_count = devices->node_count,
                             .address = host_name(devices, 0, arena)};
    *count = 0;
    for (uint32_t i = 0; i < rank_count; i++) {
        ranks[i] = (uint32_t)by_world[i];
        if (i == 0 || by_world[i] >> 32 != by_world[i - 1] >> 32) {
            cli_engine_host *part = &parts[*count];
            *part = whole;
            part->ranks = &ranks[i];
            part->position = (uint32_t)(*count)++;
            if (job->independent)
                place_in_replica(job, devices, part, arena);
        }
        parts[*count - 1].rank_count++;
    }
    return parts;
}

bool cli_engine_check_hosts(const cli_engine *engine, const cli_engine_job *job,
                            const topo_devices *devices, topo_error *error) {
    bool ok = true;
    for (uint32_t host = 0; ok && host < devices->node_count; host++) {
        topo_arena arena = {0};
        cli_engine_processes unused;
        size_t count;
        const cli_engine_host *parts = cli_engine_parts(job, devices, host, &count, &arena);
        for (size_t i = 0; ok && i < count; i++)
            ok = engine->plan(job, &parts[i], (char *[]){NULL}, &unused, &arena, error);
        topo_arena_fini(&arena);
    }
    return ok;
}
