/* The flags of `vllm serve`, as in vllm/engine/arg_utils.py of July 2026.
 *
 *   a host has        balancing            processes   which serve HTTP
 *   whole replicas    internal (default)   one         the first host's
 *                     hybrid               one         all
 *                     external             a replica   all
 *   part of one       internal (default)   one         the first host's
 *                     external             one         that of each replica's first host
 */
#include "client/cli/engines/vllm.h"

#include <string.h>

#include "base/text.h"
#include "client/cli/engines/arguments.h"
#include "client/cli/engines/vllm_job.h"
#include "client/cli/support/alloc.h"

enum {
    TP,
    PP,
    DP,
    PCP,
    DCP,
    EP,
    PLACEMENT,
    EXECUTOR,
    NODES,
    NODE_RANK,
    MASTER_ADDR,
    MASTER_PORT,
    DP_BACKEND,
    DP_ADDRESS,
    DP_PORT,
    DP_LOCAL,
    DP_START,
    DP_RANK,
    HYBRID,
    EXTERNAL,
    MULTI_PORT,
    HEADLESS,
    API_SERVERS,
    PORT,
    GRPC_PORT,
    DEVICE_IDS,
    FLAGS
};

static const cli_flag flags[FLAGS] = {
    [TP] = {"--tensor-parallel-size", "-tp"},
    [PP] = {"--pipeline-parallel-size", "-pp"},
    [DP] = {"--data-parallel-size", "-dp"},
    [PCP] = {"--prefill-context-parallel-size", "-pcp"},
    [DCP] = {"--decode-context-parallel-size", "-dcp"},
    [EP] = {"--enable-expert-parallel", "-ep", true},
    [PLACEMENT] = {"--expert-placement-strategy"},
    [EXECUTOR] = {"--distributed-executor-backend"},
    [NODES] = {"--nnodes", "-n"},
    [NODE_RANK] = {"--node-rank", "-r"},
    [MASTER_ADDR] = {"--master-addr"},
    [MASTER_PORT] = {"--master-port"},
    [DP_BACKEND] = {"--data-parallel-backend", "-dpb"},
    [DP_ADDRESS] = {"--data-parallel-address", "-dpa"},
    [DP_PORT] = {"--data-parallel-rpc-port", "-dpp"},
    [DP_LOCAL] = {"--data-parallel-size-local", "-dpl"},
    [DP_START] = {"--data-parallel-start-rank", "-dpr"},
    [DP_RANK] = {"--data-parallel-rank", "-dpn"},
    [HYBRID] = {"--data-parallel-hybrid-lb", "-dph", true},
    [EXTERNAL] = {"--data-parallel-external-lb", "-dpe", true},
    [MULTI_PORT] = {"--data-parallel-multi-port-external-lb", "-dpm", true},
    [HEADLESS] = {"--headless", NULL, true},
    [API_SERVERS] = {"--api-server-count", "-asc"},
    [PORT] = {"--port"},
    [GRPC_PORT] = {"--grpc-port"},
    [DEVICE_IDS] = {"--device-ids"},
};
static const cli_flag_table table = {flags, FLAGS, .lenient = true, .config = "--config",
                                     .command = "serve"};

typedef enum {
    BALANCE_INTERNAL,
    BALANCE_HYBRID,
    BALANCE_EXTERNAL
} balancing;

/* One process. */
typedef struct {
    cli_arguments args;
    const cli_engine_job *job;
    const cli_engine_host *host; /* NULL while only the job is checked */
    balancing mode;
    uint32_t replica;  /* its first, within the world */
    uint32_t position; /* among the processes of the host */
} server;

static const char *number(server *s, uint32_t value) {
    return cli_arena_printf(s->args.arena, "%u", value);
}

static bool spans_hosts(const server *s) {
    return s->host->rank_count < s->job->replica_size;
}

static balancing balancing_of(const cli_arguments *args) {
    if (cli_flag_is_on(args, EXTERNAL) || cli_flag_given(args, DP_RANK))
        return BALANCE_EXTERNAL;
    bool implied = cli_flag_given(args, DP_START) && !cli_flag_is_on(args, HEADLESS);
    return cli_flag_is_on(args, HYBRID) || implied ? BALANCE_HYBRID : BALANCE_INTERNAL;
}

static void check_balancing(server *s) {
    cli_arguments *args = &s->args;
    const char *fault = NULL;
    cli_flag_forbid(args, MULTI_PORT, "--data-parallel-external-lb gives each replica a port too");
    cli_flag_forbid(args, DEVICE_IDS, "the job chooses the devices");
    if (s->mode == BALANCE_INTERNAL)
        return;
    if (cli_engine_size(s->job, TOPO_KIND_DATA) == 1)
        fault = s->job->independent ? "each of the job's replicas is a server of its own, with dp=1"
                                    : "the job has dp=1";
    else if (s->mode == BALANCE_EXTERNAL && s->job->dense)
        fault = "vLLM balances externally only for experts, and the model has none "
                "(--independent-replicas would work)";
    else if (s->mode == BALANCE_HYBRID && s->host && spans_hosts(s))
        fault = "a replica spans hosts (--data-parallel-external-lb would work)";
    for (size_t flag = DP_START; fault && flag <= EXTERNAL; flag++)
        cli_flag_forbid(args, flag, fault);
    if (s->mode == BALANCE_EXTERNAL)
        cli_flag_require_switch(args, HYBRID, false);
}

static void add_sizes(server *s) {
    const cli_engine_job *job = s->job;
    uint32_t dp = cli_engine_size(job, TOPO_KIND_DATA),
             pcp = cli_engine_size(job, TOPO_KIND_CONTEXT);
    uint32_t dcp = job->layout.parallelism.decode_context_parallel_size;
    cli_flag_require_number(&s->args, TP, cli_engine_size(job, TOPO_KIND_TENSOR), false);
    cli_flag_require_number(&s->args, PP, cli_engine_size(job, TOPO_KIND_PIPELINE), false);
    cli_flag_require_number(&s->args, DP, dp, dp == 1);
    cli_flag_require_number(&s->args, PCP, pcp, pcp == 1);
    cli_flag_require_number(&s->args, DCP, dcp, dcp == 1);
    /* Over a single rank, the switch changes no group. */
    if (job->replica_size / job->layers.holders * dp > 1)
        cli_flag_require_switch(&s->args, EP, cli_vllm_expert_parallel(job));
    bool in_turn =
        job->model->expert_placement == TOPOD__V1__EXPERT_PLACEMENT__EXPERT_PLACEMENT_ROUND_ROBIN;
    if (cli_vllm_expert_parallel(job) && job->model->experts)
        cli_flag_require(&s->args, PLACEMENT, in_turn ? "round_robin" : "linear", !in_turn);
}

static void add_address(server *s, size_t address_flag, size_t port_flag, uint16_t port) {
    if (s->host->address_fixed)
        cli_flag_require(&s->args, address_flag, s->host->address, false);
    else
        cli_flag_offer(&s->args, address_flag, s->host->address);
    cli_flag_offer(&s->args, port_flag, number(s, port));
}

static void add_nodes(server *s) {
    bool spans = spans_hosts(s);
    /* Ray would choose the hosts itself. */
    if (s->host->node_count > 1) {
        cli_flag_require(&s->args, DP_BACKEND, "mp", true);
        const char *executor = cli_flag_given(&s->args, EXECUTOR);
        if (executor && strcmp(executor, "uni") != 0)
            cli_flag_require(&s->args, EXECUTOR, "mp", true);
    }
    cli_flag_require_number(&s->args, NODES, spans ? s->host->node_count : 1, !spans);
    cli_flag_require_number(&s->args, NODE_RANK, spans ? s->host->node_rank : 0, !spans);
    if (spans)
        add_address(s, MASTER_ADDR, MASTER_PORT, s->host->master_port);
}

/* Where a replica spans hosts, vLLM works out the rest from the node's rank. */
static void add_replicas(server *s) {
    bool spans = spans_hosts(s), external = s->mode == BALANCE_EXTERNAL;
    bool internal = s->mode == BALANCE_INTERNAL, alone = internal && s->host->node_count == 1;
    uint32_t local = spans || external ? 1 : s->host->rank_count / s->job->replica_size;
    if (cli_engine_size(s->job, TOPO_KIND_DATA) > 1 && !alone)
        add_address(s, DP_ADDRESS, DP_PORT, s->host->rpc_port);
    cli_flag_require_number(&s->args, DP_LOCAL, local, spans || external || alone);
    cli_flag_require_number(&s->args, DP_START, s->replica,
                            spans || external || (internal && !s->replica));
    if (external && spans)
        cli_flag_require_switch(&s->args, EXTERNAL, true);
    if (external)
        cli_flag_require_number(&s->args, DP_RANK, s->replica, spans);
    if (s->mode == BALANCE_HYBRID)
        cli_flag_require_switch(&s->args, HYBRID, true);
}

/* 0 if it is not given, or is no port. */
static uint16_t given_port(const cli_arguments *args, size_t flag) {
    const char *text = cli_flag_given(args, flag);
    uint64_t port;
    return text && topo_parse_u64(text, strlen(text), &port) && port <= UINT16_MAX ? (uint16_t)port
                                                                                   : 0;
}

/* The servers of one host take consecutive ports. */
static void shift_port(server *s, size_t flag, uint16_t usual) {
    uint32_t first = cli_flag_given(&s->args, flag) ? given_port(&s->args, flag) : usual;
    if (first && first + s->position > UINT16_MAX)
        cli_flag_forbid(&s->args, flag, "the host's replicas take that port and those after it");
    else if (first)
        cli_flag_replace(&s->args, flag, number(s, first + s->position));
}

static void add_endpoint(server *s, bool shared) {
    uint32_t first_rank = cli_engine_rank(s->job, s->host->ranks[0]) % s->job->replica_size;
    bool headless = s->mode == BALANCE_INTERNAL ? s->host->node_rank > 0 : first_rank > 0;
    cli_flag_require_switch(&s->args, HEADLESS, headless);
    if (headless) {
        /* vLLM refuses the two together, and the command is the same on every host. */
        if (cli_flag_given(&s->args, API_SERVERS))
            cli_flag_replace(&s->args, API_SERVERS, "0");
        return;
    }
    if (s->host->http_port)
        cli_flag_replace(&s->args, PORT, number(s, s->host->http_port));
    else if (shared || s->position)
        shift_port(s, PORT, CLI_VLLM_HTTP_PORT);
    shift_port(s, GRPC_PORT, 0);
}

static bool check(const cli_engine_job *job, char *const *words, topo_arena *arena,
                  topo_error *error) {
    const char *stages;
    if (!cli_vllm_check_job(job, arena, error) || !cli_vllm_stages(job, &stages, arena, error))
        return false;
    server s = {.job = job};
    cli_arguments_init(&s.args, &table, words, arena, error);
    s.mode = balancing_of(&s.args);
    check_balancing(&s);
    add_sizes(&s);
    return !s.args.failed;
}

static bool plan(const cli_engine_job *job, const cli_engine_host *host, char *const *words,
                 cli_engine_processes *out, topo_arena *arena, topo_error *error) {
    const char *stages;
    if (!cli_vllm_check_job(job, arena, error) || !cli_vllm_check_host(job, host, error) ||
        !cli_vllm_stages(job, &stages, arena, error))
        return false;
    *out = (cli_engine_processes){CLI_ARENA_NEW(arena, cli_engine_process, host->rank_count)};
    for (uint32_t first = 0, count; first < host->rank_count; first += count) {
        server s = {.job = job, .host = host, .position = host->position + (uint32_t)out->count};
        cli_arguments_init(&s.args, &table, words, arena, error);
        s.mode = balancing_of(&s.args);
        s.replica = cli_engine_rank(job, host->ranks[first]) / job->replica_size;
        count = s.mode == BALANCE_EXTERNAL ? TOPO_MIN(host->rank_count, job->replica_size)
                                           : host->rank_count;
        check_balancing(&s);
        add_sizes(&s);
        add_nodes(&s);
        add_replicas(&s);
        add_endpoint(&s, count < host->rank_count);
        char **args = cli_arguments_finish(&s.args);
        if (!args)
            return false;
        out->items[out->count++] = (cli_engine_process){args, stages, first, count};
    }
    return true;
}

uint16_t cli_vllm_given_port(char *const *words, topo_arena *arena) {
    cli_arguments args;
    topo_error unused;
    cli_arguments_init(&args, &table, words, arena, &unused);
    return given_port(&args, PORT);
}

const cli_engine cli_vllm_engine = {"vllm", .one_a_host = true, .plan = plan, .check = check};
