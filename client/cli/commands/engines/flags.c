/* flags: an engine's own flags, for those who start it themselves. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/commands/engines/commands.h"
#include "client/cli/engines/vllm.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/print.h"
#include "client/cli/framework/remote.h"

typedef struct {
    cli_engine_process process;
    const uint32_t *ranks; /* its own; NULL where hosts make no difference */
} command_line;

static void print_word(const char *word) {
    static const char PLAIN[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+=.,:/@%";
    if (*word && !word[strspn(word, PLAIN)]) {
        fputs(word, stdout);
        return;
    }
    putchar('\'');
    for (; *word; word++)
        *word == '\'' ? fputs("'\\''", stdout) : putchar(*word);
    putchar('\'');
}

static void print_words(const char *const *words) {
    for (const char *const *word = words; *word; word++) {
        fputs(word == words ? "" : " ", stdout);
        print_word(*word);
    }
    putchar('\n');
}

/* An engine takes a host's first devices, unless it is shown others. */
static const char *devices_variable(cli_context *cli, const topo_devices *devices,
                                    const command_line *line) {
    topo_buf list = {0};
    bool usual = true, numbered = true;
    for (uint32_t i = 0; line->ranks && i < line->process.count; i++) {
        char name[TOPO_MAX_NAME + 1];
        topo_devices_name(devices, line->ranks[i], name);
        const char *index = strchr(name, '/') + 1;
        numbered = numbered && *index && !index[strspn(index, "0123456789")];
        usual = usual && strtoull(index, NULL, 10) == i;
        topo_buf_printf(&list, "%s%s", i ? "," : "CUDA_VISIBLE_DEVICES=", index);
    }
    const char *text = cli_keep(cli, &list);
    return numbered && !usual ? text : NULL;
}

static void print_line(cli_context *cli, const cli_placed_job *placed, const command_line *line) {
    const char *variables[3] = {line->process.variable};
    variables[line->process.variable != NULL] = devices_variable(cli, &placed->devices, line);
    topo_writer writer;
    if (cli_emit_start(cli, &writer)) {
        topo_write_number(&writer, "revision", placed->revision);
        topo_write_row(&writer, "args");
        for (char **word = line->process.args; *word; word++)
            topo_write_text(&writer, NULL, *word);
        topo_write_end(&writer);
        topo_write_object(&writer, "env");
        for (const char **variable = variables; *variable; variable++) {
            const char *equals = strchr(*variable, '=');
            topo_write_text(&writer, cli_sprintf(cli, "%.*s", (int)(equals - *variable), *variable),
                            equals + 1);
        }
        cli_writer_finish(&writer);
    } else if (cli->format == CLI_FORMAT_OWN) {
        print_words(variables);
    } else {
        print_words((const char *const *)line->process.args);
        for (const char **variable = variables; *variable; variable++)
            cli_warn("these flags need %s in the environment; -o env prints that", *variable);
    }
}

/* The commands of a host, and their `count`. NULL on failure. */
static command_line *plan_host(cli_context *cli, const cli_engine *engine,
                               const cli_placed_job *placed, uint32_t host, size_t *count) {
    size_t worlds;
    cli_engine_host *parts =
        cli_engine_parts(&placed->job, &placed->devices, host, &worlds, &cli->arena);
    command_line *lines = CLI_NEW(cli, command_line, topo_devices_ranks_on(&placed->devices, host));
    *count = 0;
    for (cli_engine_host *part = parts; part < parts + worlds; part++) {
        cli_engine_processes planned;
        /* Nobody can find a free port on another host from here. */
        part->master_port = CLI_VLLM_MASTER_PORT;
        part->rpc_port = CLI_VLLM_RPC_PORT;
        if (!engine->plan(&placed->job, part, cli->args + 1, &planned, &cli->arena, &cli->error))
            return NULL;
        for (size_t i = 0; i < planned.count; i++)
            lines[(*count)++] =
                (command_line){planned.items[i], part->ranks + planned.items[i].first};
    }
    return lines;
}

static bool choose_host(cli_context *cli, const cli_placed_job *placed, uint32_t *host) {
    char own[TOPO_MAX_HOST_NAME + 1] = "";
    *host = 0;
    if (cli_given(cli, "host"))
        return cli_find_node(cli, placed, cli_text(cli, "host"), host);
    const topo_span *replicas = &placed->job.replicas;
    if (cli_number(cli, "replica", UINT64_MAX) < replicas->size) {
        topo_span within = topo_span_rest(replicas, placed->job.rank_count);
        uint32_t first = topo_span_offset(replicas, (uint32_t)cli_number(cli, "replica", 0));
        uint32_t last = first + topo_span_offset(&within, within.size - 1);
        *host = topo_devices_seat(&placed->devices, first).host;
        if (*host == topo_devices_seat(&placed->devices, last).host)
            return true;
    }
    return placed->devices.node_count == 1 ||
           (gethostname(own, sizeof own - 1) == 0 && cli_find_node(cli, placed, own, host)) ||
           cli_fail_usage(cli,
                          "job %s has %u hosts, whose flags differ; say which with --host NAME",
                          placed->job.name, placed->devices.node_count);
}

static bool print_for_host(cli_context *cli, const cli_placed_job *placed,
                           const command_line *lines, size_t count) {
    const topo_span *replicas = &placed->job.replicas;
    uint64_t replica = cli_number(cli, "replica", topo_span_index(replicas, lines->ranks[0]));
    if (count > 1 && !cli_given(cli, "replica"))
        cli_warn("the host runs %zu commands, one a replica, and this is the first; --replica N "
                 "gives each",
                 count);
    for (const command_line *line = lines; line < lines + count; line++) {
        if (topo_span_index(replicas, line->ranks[0]) <= replica &&
            replica <= topo_span_index(replicas, line->ranks[line->process.count - 1])) {
            print_line(cli, placed, line);
            return true;
        }
    }
    return cli_fail(cli, "the host has no rank of replica %s", cli_text(cli, "replica"));
}

/* A job without hosts is taken to run on one. */
static void place_on_one_host(cli_context *cli, cli_placed_job *placed) {
    Topod__V1__HostGroup group = TOPOD__V1__HOST_GROUP__INIT,
                         **groups = CLI_NEW(cli, Topod__V1__HostGroup *, 1);
    group.names = "localhost";
    group.devices_per_host = placed->job.rank_count;
    groups[0] = cli_need(topo_arena_copy(&cli->arena, &group, sizeof group));
    topo_report report = {0};
    topo_devices_init(&placed->devices, NULL, groups, 1, group.devices_per_host, &cli->arena,
                      &report);
    cli_need(topo_report_clean(&report) ? groups : NULL);
}

static bool run_flags(cli_context *cli) {
    if (!cli_given(cli, "engine"))
        return cli_fail_usage(cli, "say whose flags, with --engine vllm or --engine megatron");
    const cli_engine *engine = cli_engine_named(cli_text(cli, "engine"));
    cli_placed_job placed;
    if (!cli_get_placed_job(cli, &placed))
        return false;
    if (!engine->one_a_host) {
        cli_engine_processes planned;
        if (!engine->plan(&placed.job, NULL, cli->args + 1, &planned, &cli->arena, &cli->error))
            return false;
        print_line(cli, &placed, &(command_line){planned.items[0]});
        return true;
    }
    if (!placed.devices.host_count && !cli_given(cli, "host"))
        place_on_one_host(cli, &placed);
    uint32_t host;
    size_t count;
    /* No host is given flags for a job that another cannot start. */
    if (!cli_engine_check_hosts(engine, &placed.job, &placed.devices, &cli->error) ||
        !choose_host(cli, &placed, &host))
        return false;
    const command_line *lines = plan_host(cli, engine, &placed, host, &count);
    return lines && print_for_host(cli, &placed, lines, count);
}

static const cli_option options[] = {
    {"engine", CLI_CHOICE, "vllm|megatron", "Whose flags"},
    {"host", CLI_TEXT, "NAME", "For which host (default: the only one, or this machine)"},
    {"replica", CLI_NUMBER, "N", "For which replica, where a host runs a command for each"},
    {0},
};

const cli_command cli_flags_command = {
    .name = "flags",
    .usage = "JOB --engine NAME [-- FLAG...]",
    .min_args = 1,
    .max_args = SIZE_MAX,
    .summary = "Print an engine's own flags for a job and a host",
    .description =
        "They come on one line, quoted for a shell. Your own flags after -- are checked against "
        "the job, and printed first. A job that the engine cannot start, or whose ranks it would "
        "number differently, is refused with the nearest that works. -o env prints the variables "
        "that the flags need beside them.",
    .examples = "topoctl flags chat --engine vllm --host gpu02\n"
                "# An HTTP endpoint on every host\n"
                "topoctl flags chat --engine vllm --host gpu02 -- --data-parallel-hybrid-lb\n"
                "topoctl flags pretrain --engine megatron -o json\n",
    .format = "env",
    .options = {options, cli_revision_options},
    .run = run_flags,
};
