/* verify: a live engine's ParallelismInfo, against the job's. */
#include <inttypes.h>

#include "client/cli/commands/engines/commands.h"
#include "client/cli/engines/server_info.h"
#include "client/cli/engines/vllm_job.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/remote.h"
#include "client/cli/framework/table.h"

#define DEFAULT_TIMEOUT_MS 10000

typedef struct {
    const char *name;
    uint64_t engine;
    uint64_t least, most; /* what the job allows */
    bool unknown;         /* the engine does not report it */
} field;

enum {
    TP,
    PP,
    DP,
    DP_RANK,
    DCP,
    WORLD_SIZE,
    DP_LOCAL,
    FIELDS
};

/* As in a spec, a size of 0 means 1. */
static field size_field(const char *name, uint64_t engine, uint64_t job) {
    return (field){name, TOPO_MAX(engine, 1), job, job};
}

static bool differs(const field *f) {
    return !f->unknown && (f->engine < f->least || f->engine > f->most);
}

/* The replicas of the host that --host names or, without it, that has the engine's own replica. */
static bool narrow_to_host(cli_context *cli, const cli_placed_job *placed, field *rank,
                           field *local) {
    const topo_devices *devices = &placed->devices;
    uint32_t size = placed->job.replica_size, host = 0;
    if (cli_given(cli, "host") && !cli_find_node(cli, placed, cli_text(cli, "host"), &host))
        return false;
    if (placed->job.independent)
        return true;
    if (!devices->host_count || (differs(rank) && !cli_given(cli, "host"))) {
        if (placed->stated_local_replicas)
            local->least = local->most = placed->stated_local_replicas;
        return true;
    }
    if (!cli_given(cli, "host"))
        host = topo_devices_seat(devices, (uint32_t)rank->engine * size).host;
    uint32_t first = topo_devices_at(devices, (topo_seat){host, 0}) / size;
    uint32_t last =
        topo_devices_at(devices, (topo_seat){host, topo_devices_ranks_on(devices, host) - 1}) /
        size;
    if (cli_given(cli, "host")) {
        rank->least = first;
        rank->most = last;
    }
    /* With external balancing, which needs experts, each server has one replica. */
    local->least = local->most = local->engine == 1 && !placed->job.dense ? 1 : last - first + 1;
    return true;
}

static bool compare(cli_context *cli, const cli_placed_job *placed,
                    const Topod__V1__ParallelismInfo *live, field *fields) {
    const Topod__V1__ParallelismInfo *ours = &placed->job.layout.parallelism;
    uint32_t dp = ours->data_parallel_size, world = placed->job.replica_size;
    fields[TP] =
        size_field("tensor_parallel_size", live->tensor_parallel_size, ours->tensor_parallel_size);
    fields[PP] = size_field("pipeline_parallel_size", live->pipeline_parallel_size,
                            ours->pipeline_parallel_size);
    fields[DP] = size_field("data_parallel_size", live->data_parallel_size, dp);
    fields[DP_RANK] = (field){"data_parallel_rank", live->data_parallel_rank, 0, dp - 1};
    fields[DCP] = size_field("decode_context_parallel_size", live->decode_context_parallel_size,
                             ours->decode_context_parallel_size);
    /* Some versions fill in neither of these. */
    fields[WORLD_SIZE] = (field){"world_size", live->world_size, world, world, !live->world_size};
    fields[DP_LOCAL] = (field){"data_parallel_size_local", live->data_parallel_size_local, 1, dp,
                               !live->data_parallel_size_local};
    return narrow_to_host(cli, placed, &fields[DP_RANK], &fields[DP_LOCAL]);
}

static const char *show_allowed(cli_context *cli, const field *f) {
    return f->least == f->most ? cli_sprintf(cli, "%" PRIu64, f->least)
                               : cli_sprintf(cli, "%" PRIu64 "-%" PRIu64, f->least, f->most);
}

static void write_fields(cli_context *cli, topo_writer *writer, const field *fields) {
    topo_write_array(writer, "differences");
    for (const field *f = fields; f < fields + FIELDS; f++) {
        if (!differs(f))
            continue;
        topo_write_object(writer, NULL);
        topo_write_text(writer, "field", f->name);
        topo_write_text(writer, "job", show_allowed(cli, f));
        topo_write_text(writer, "engine", cli_sprintf(cli, "%" PRIu64, f->engine));
        topo_write_end(writer);
    }
    topo_write_end(writer);
}

static void print_fields(cli_context *cli, const field *fields) {
    cli_table table = cli_table_start("FIELD\t>JOB\t>ENGINE");
    for (const field *f = fields; f < fields + FIELDS; f++) {
        cli_cell(&table, "%s", f->name);
        cli_cell(&table, "%s", show_allowed(cli, f));
        if (f->unknown)
            cli_styled_cell(&table, CLI_DIM, "not reported");
        else
            cli_cell(&table, "%" PRIu64, f->engine);
    }
    cli_table_print(&table);
}

static bool run_verify(cli_context *cli) {
    const char *at = cli_text(cli, "at");
    if (!at)
        return cli_fail_usage(cli, "say where the engine serves gRPC, with --at HOST:PORT");
    cli_placed_job placed;
    field fields[FIELDS];
    const Vllm__ServerInfo *info = NULL;
    if (!cli_get_placed_job(cli, &placed) ||
        !cli_vllm_check_job(&placed.job, &cli->arena, &cli->error) ||
        !(info = cli_get_server_info(at, cli_number(cli, "timeout", DEFAULT_TIMEOUT_MS),
                                     &cli->arena, &cli->error)) ||
        !compare(cli, &placed, info->parallelism, fields))
        return false;
    topo_buf lines = {0};
    for (const field *f = fields; f < fields + FIELDS; f++)
        if (differs(f))
            topo_buf_printf(&lines, "\n%s: the engine has %" PRIu64 ", and the job %s", f->name,
                            f->engine, show_allowed(cli, f));
    const char *differences = cli_keep(cli, &lines);
    topo_writer writer;
    if (cli_emit_start(cli, &writer)) {
        topo_write_bool(&writer, "matches", !*differences);
        topo_write_number(&writer, "revision", placed.revision);
        write_fields(cli, &writer, fields);
        rpc_write_message(&writer, "server_info", &info->base);
        cli_writer_finish(&writer);
    } else if (!*differences) {
        print_fields(cli, fields);
        cli_line(stdout, CLI_GREEN, "the engine at %s matches revision %" PRIu64 " of job %s", at,
                 placed.revision, placed.job.name);
    }
    return !*differences ||
           cli_fail(cli, "the engine at %s differs from revision %" PRIu64 " of job %s%s", at,
                    placed.revision, placed.job.name, differences);
}

static const cli_option options[] = {
    {"engine", CLI_CHOICE, "vllm", "Which engine it is (default vllm)"},
    {"at", CLI_TEXT, "HOST:PORT", "Where it serves gRPC; tls://HOST:PORT for TLS"},
    {"host", CLI_TEXT, "NAME", "It must also have the replicas of this host of the job"},
    {0},
};

const cli_command cli_verify_command = {
    .name = "verify",
    .usage = "JOB --at HOST:PORT",
    .min_args = 1,
    .max_args = 1,
    .summary = "Compare a live engine's parallel sizes with a job's",
    .description =
        "It calls the engine's GetServerInfo once, and waits for at most --timeout (here "
        "10s by default). Exit 1 names each field that differs, with both values.",
    .examples = "topoctl verify chat --engine vllm --at gpu01:50051\n",
    .options = {options, cli_revision_options},
    .run = run_verify,
};
