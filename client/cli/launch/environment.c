#include "client/cli/launch/environment.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "rpc/address.h"

#define AXIS_PREFIX "TOPOD_AXIS_"

static void export(const char *name, const char *value, bool replace) {
    if (value && setenv(name, value, replace) != 0)
        cli_need(NULL);
}

/* Workers may change folder. Links are kept, because secrets are rotated by swapping one. */
static void export_path(cli_context *cli, const char *name, const char *option) {
    const char *path = cli_text(cli, option);
    char *folder = path && *path && *path != '/' ? getcwd(NULL, 0) : NULL;
    export(name, folder ? cli_sprintf(cli, "%s/%s", folder, path) : path, true);
    free(folder);
}

/* An outer launch may have left the axes of another job. */
static void forget_axes(cli_context *cli) {
    for (size_t i = 0; environ[i];) {
        const char *entry = environ[i], *equals = strchr(entry, '=');
        if (equals && strncmp(entry, AXIS_PREFIX, strlen(AXIS_PREFIX)) == 0)
            unsetenv(cli_sprintf(cli, "%.*s", (int)(equals - entry), entry));
        else
            i++;
    }
}

void cli_export_job(cli_context *cli, const char *job, const char *server) {
    export("TOPOD_JOB", job, true);
    export("TOPOD_SERVER", server, true);
    export("TOPOD_SERVER_NAME", cli_text(cli, "server-name"), true);
    export_path(cli, "TOPOD_CA", "ca");
    export_path(cli, "TOPOD_CERT", "cert");
    export_path(cli, "TOPOD_KEY", "key");
    export_path(cli, "TOPOD_TOKEN_FILE", "token-file");
    if (cli_typed(cli, "token-file"))
        unsetenv("TOPOD_TOKEN");
    unsetenv("TOPOD_STANDALONE");
    forget_axes(cli);

    /* As torchrun's `python -u`: a worker that is killed has printed all that it meant to. */
    export("PYTHONUNBUFFERED", "1", false);
    export("ROLE_NAME", "default", true);
    if (!cli_given(cli, "engine"))
        export("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1", false);
    unsetenv("TOPOD_RANK");
    unsetenv("TORCHELASTIC_ERROR_FILE");
    /* With this set, rank 0 would leave hosting the store to a torchrun agent, and there is none.
     */
    unsetenv("TORCHELASTIC_USE_AGENT_STORE");
}

void cli_export_engine(const char *address) {
    rpc_address parsed = {0};
    rpc_endpoint endpoint;
    snprintf(parsed.host, sizeof parsed.host, "%s", address);
    /* vLLM would give the other hosts the address of its default route. */
    if (rpc_address_is_numeric(&parsed, &endpoint))
        export("VLLM_HOST_IP", address, false);
}

static void put_text(topo_buf *out, const char *name, const char *value) {
    topo_buf_printf(out, "%s=%s%c", name, value, '\0');
}

static void put_number(topo_buf *out, const char *name, uint64_t value) {
    topo_buf_printf(out, "%s=%" PRIu64 "%c", name, value, '\0');
}

static void put_attempt(topo_buf *out, const Topod__V1__ReplicaOrder *order) {
    put_number(out, "TORCHELASTIC_RESTART_COUNT", order->run->restart_count);
    put_number(out, "TORCHELASTIC_MAX_RESTARTS", order->run->max_restarts);
    put_text(out, "TORCHELASTIC_RUN_ID", order->run->id);
    put_number(out, "TOPOD_REVISION", order->revision);
}

void cli_append_engine_variables(topo_buf *out, const Topod__V1__ReplicaOrder *order,
                                 uint32_t replica) {
    put_attempt(out, order);
    put_number(out, AXIS_PREFIX "DP", replica);
}

/* In a replica of its own, a rank is the number of its group across the replicas. */
uint32_t cli_world_rank(const Topod__V1__GetRankResponse *worker,
                        const Topod__V1__Group *replicas) {
    return replicas ? replicas->id : worker->rank;
}

void cli_append_worker_variables(topo_buf *out, const Topod__V1__ReplicaOrder *order,
                                 size_t local_rank, const Topod__V1__GetRankResponse *worker,
                                 const Topod__V1__Group *replicas) {
    const Topod__V1__Run *run = order->run;
    uint32_t rank = cli_world_rank(worker, replicas);
    put_number(out, "RANK", rank);
    put_number(out, "LOCAL_RANK", local_rank);
    put_number(out, "WORLD_SIZE", order->rank_count);
    put_number(out, "LOCAL_WORLD_SIZE", order->n_ranks);
    put_number(out, "GROUP_RANK", order->node_rank);
    put_number(out, "GROUP_WORLD_SIZE", order->node_count);
    put_number(out, "ROLE_RANK", rank);
    put_number(out, "ROLE_WORLD_SIZE", order->rank_count);
    put_text(out, "MASTER_ADDR", run->master_address);
    put_number(out, "MASTER_PORT", run->master_port);
    put_attempt(out, order);
    if (order->n_ranks > 1 && !getenv("OMP_NUM_THREADS"))
        put_number(out, "OMP_NUM_THREADS", 1);
    /* Else each JAX process takes every GPU or, under Slurm, that of exec's own task. */
    if (order->n_ranks > 1 && !getenv("JAX_LOCAL_DEVICE_IDS"))
        put_number(out, "JAX_LOCAL_DEVICE_IDS", local_rank);

    char master[RPC_ADDRESS_SIZE];
    put_text(out, "JAX_COORDINATOR_ADDRESS",
             rpc_address_format(run->master_address, (uint16_t)run->master_port, master));

    if (replicas) {
        put_number(out, "TOPOD_RANK", worker->rank);
        put_number(out, AXIS_PREFIX "DP", replicas->index);
    }
    put_text(out, "TOPOD_DEVICE", worker->device);
    for (size_t i = 0; i < worker->n_groups; i++) {
        if (replicas && strcmp(worker->groups[i]->name, "dp") == 0)
            continue;
        topo_buf_puts(out, AXIS_PREFIX);
        for (const char *at = worker->groups[i]->name; *at; at++)
            topo_buf_putc(out, (char)toupper((unsigned char)*at));
        put_number(out, "", worker->groups[i]->index);
    }
}
