#include "client/cli/launch/environment.h"

#include <ctype.h>
#include <inttypes.h>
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
    export("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1", false);
    unsetenv("TORCHELASTIC_ERROR_FILE");
    /* With this set, rank 0 would leave hosting the store to a torchrun agent, and there is none.
     */
    unsetenv("TORCHELASTIC_USE_AGENT_STORE");
}

static void put_text(topo_buf *out, const char *name, const char *value) {
    topo_buf_printf(out, "%s=%s%c", name, value, '\0');
}

static void put_number(topo_buf *out, const char *name, uint64_t value) {
    topo_buf_printf(out, "%s=%" PRIu64 "%c", name, value, '\0');
}

/* An independent replica is a world of its own, in which a rank is the number of its dp group. */
static uint32_t rank_in_world(const Topod__V1__ReplicaOrder *order,
                              const Topod__V1__GetRankResponse *worker) {
    for (size_t i = 0; order->rank_count < worker->rank_count && i < worker->n_groups; i++)
        if (strcmp(worker->groups[i]->name, "dp") == 0)
            return worker->groups[i]->id;
    return worker->rank;
}

void cli_append_worker_variables(topo_buf *out, const Topod__V1__ReplicaOrder *order,
                                 size_t local_rank, const Topod__V1__GetRankResponse *worker) {
    const Topod__V1__Run *run = order->run;
    put_number(out, "RANK", rank_in_world(order, worker));
    put_number(out, "LOCAL_RANK", local_rank);
    put_number(out, "WORLD_SIZE", order->rank_count);
    put_number(out, "LOCAL_WORLD_SIZE", order->n_ranks);
    put_number(out, "GROUP_RANK", order->node_rank);
    put_number(out, "GROUP_WORLD_SIZE", order->node_count);
    put_number(out, "ROLE_RANK", rank_in_world(order, worker));
    put_number(out, "ROLE_WORLD_SIZE", order->rank_count);
    put_text(out, "MASTER_ADDR", run->master_address);
    put_number(out, "MASTER_PORT", run->master_port);
    put_number(out, "TORCHELASTIC_RESTART_COUNT", run->restart_count);
    put_number(out, "TORCHELASTIC_MAX_RESTARTS", run->max_restarts);
    put_text(out, "TORCHELASTIC_RUN_ID", run->id);
    if (order->n_ranks > 1 && !getenv("OMP_NUM_THREADS"))
        put_number(out, "OMP_NUM_THREADS", 1);
    /* Else each JAX process takes every GPU or, under Slurm, that of exec's own task. */
    if (order->n_ranks > 1 && !getenv("JAX_LOCAL_DEVICE_IDS"))
        put_number(out, "JAX_LOCAL_DEVICE_IDS", local_rank);

    char master[RPC_ADDRESS_SIZE];
    put_text(out, "JAX_COORDINATOR_ADDRESS",
             rpc_address_format(run->master_address, (uint16_t)run->master_port, master));

    put_number(out, "TOPOD_REVISION", order->revision);
    put_text(out, "TOPOD_DEVICE", worker->device);
    for (size_t i = 0; i < worker->n_groups; i++) {
        topo_buf_puts(out, AXIS_PREFIX);
        for (const char *at = worker->groups[i]->name; *at; at++)
            topo_buf_putc(out, (char)toupper((unsigned char)*at));
        put_number(out, "", worker->groups[i]->index);
    }
}
