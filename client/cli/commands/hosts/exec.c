/* topoctl exec: its options. The work is in launcher.c. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "client/cli/commands/hosts/commands.h"
#include "client/cli/framework/remote.h"
#include "client/cli/launch/environment.h"
#include "client/cli/launch/launcher.h"
#include "client/cli/launch/machine.h"

#define DEFAULT_WAIT_MS 600000
/* Short, since the name is more often mistyped than about to be applied. */
#define DEFAULT_JOB_WAIT_MS 10000
#define DEFAULT_STOP_TIMEOUT_MS 15000

/* As in a shell. */
enum {
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127
};

static bool is_runnable(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && S_ISREG(about.st_mode) && access(path, X_OK) == 0;
}

/* A mistyped command should fail here and now, and not the whole job once all have joined. */
static bool check_program(cli_context *cli, const char *name) {
    const char *path = getenv("PATH");
    bool searched = !strchr(name, '/');
    if (searched ? !path : is_runnable(name))
        return true;
    for (char *rest = searched ? cli_sprintf(cli, "%s", path) : NULL; rest;) {
        const char *folder = strsep(&rest, ":");
        if (is_runnable(cli_sprintf(cli, "%s/%s", *folder ? folder : ".", name)))
            return true;
    }
    bool exists = !searched && access(name, F_OK) == 0;
    const char *dot = strrchr(name, '.');
    cli->exit_code = exists ? EXIT_NOT_EXECUTABLE : EXIT_NOT_FOUND;
    return cli_fail(cli, "cannot run %s: %s%s", name,
                    exists ? "not an executable file" : "command not found",
                    dot && strcmp(dot, ".py") == 0 ? "; put python before it" : "");
}

static bool parse_expectations(cli_context *cli, Topod__V1__Host *host) {
    topo_buf joined = {0};
    size_t count;
    char **lists = cli_list(cli, "expect", &count);
    for (size_t i = 0; i < count; i++)
        topo_buf_printf(&joined, "%s%s", i ? "," : "", lists[i]);
    char **items = cli_split(cli, cli_keep(cli, &joined), ',', &host->n_expect);
    host->expect = CLI_NEW(cli, Topod__V1__Host__Expectation *, host->n_expect);
    for (size_t i = 0; i < host->n_expect; i++) {
        size_t part_count;
        char **parts = cli_split(cli, items[i], '=', &part_count);
        uint64_t size;
        if (part_count != 2 || !*parts[0] || !topo_parse_u64(parts[1], strlen(parts[1]), &size) ||
            size == 0 || size > UINT32_MAX)
            return cli_fail_usage(cli, "--expect: \"%s\" is not AXIS=SIZE, as in tp=8,ranks=64",
                                  items[i]);
        host->expect[i] = CLI_NEW(cli, Topod__V1__Host__Expectation, 1);
        topod__v1__host__expectation__init(host->expect[i]);
        host->expect[i]->name = parts[0];
        host->expect[i]->size = (uint32_t)size;
    }
    return true;
}

static bool describe_host(cli_context *cli, const char *job, Topod__V1__Host *host) {
    cli_describe_machine(cli, job, host);
    if (cli_given(cli, "host"))
        host->name = cli_text(cli, "host");
    if (cli_given(cli, "address"))
        host->address = cli_text(cli, "address");
    size_t size = strlen(host->address);
    if (size > 2 && host->address[0] == '[' && host->address[size - 1] == ']')
        host->address = cli_sprintf(cli, "%.*s", (int)size - 2, host->address + 1);
    if (cli_given(cli, "location"))
        host->location = cli_split(cli, cli_text(cli, "location"), ',', &host->n_location);
    if (cli_given(cli, "fingerprint"))
        host->fingerprint = cli_text(cli, "fingerprint");
    host->devices = (uint32_t)cli_number(cli, "devices", host->devices);
    host->max_restarts = (uint32_t)cli_number(cli, "max-restarts", 0);
    return parse_expectations(cli, host);
}

static bool run_exec(cli_context *cli) {
    Topod__V1__Host host = TOPOD__V1__HOST__INIT;
    Topod__V1__JoinRequest join = TOPOD__V1__JOIN_REQUEST__INIT;
    join.job = cli->args[0];
    join.host = &host;
    uint64_t port = cli_number(cli, "master-port", 0);
    if (port > UINT16_MAX)
        return cli_fail_usage(cli, "--master-port: %s is past the last port, 65535",
                              cli_text(cli, "master-port"));
    if (!describe_host(cli, join.job, &host) || !check_program(cli, cli->program[0]) ||
        !cli_client(cli))
        return false;
    cli_export_job(cli, join.job, client_server(cli->client));
    return cli_launch(
        cli, &(cli_launch_options){
                 .join = &join,
                 .wait_ms = cli_number(cli, "timeout", DEFAULT_WAIT_MS),
                 .job_wait_ms = cli_number(cli, "timeout", DEFAULT_JOB_WAIT_MS),
                 .stop_timeout_ms = cli_number(cli, "stop-timeout", DEFAULT_STOP_TIMEOUT_MS),
                 .master_port = (uint16_t)port,
             });
}

static const cli_option options[] = {
    {"host", CLI_TEXT, "NAME", "Join under this name, instead of the node's, pod's or machine's",
     .variable = "TOPOD_HOST"},
    {"address", CLI_TEXT, "A", "Where other hosts reach this one (default: as the daemon does)",
     .variable = "TOPOD_ADDRESS"},
    {"devices", CLI_COUNT, "N", "How many devices it has (default: its GPUs, or the job's figure)",
     .aliases = "nproc-per-node", .variable = "TOPOD_DEVICES"},
    {"location", CLI_TEXT, "A,B", "Its place in the network, outermost first",
     .variable = "TOPOD_LOCATION"},
    {"expect", CLI_LIST, "AXIS=N,...", "Be refused unless the job has these sizes, or ranks=N"},
    {"fingerprint", CLI_TEXT, "TEXT", "Be refused unless the other hosts give the same",
     .variable = "TOPOD_FINGERPRINT"},
    {"max-restarts", CLI_NUMBER, "N", "After a failure, start again up to N times (default 0)",
     .variable = "TOPOD_MAX_RESTARTS"},
    {"master-port", CLI_COUNT, "PORT",
     "MASTER_PORT, if this host has rank 0 (default: a free one)"},
    {"stop-timeout", CLI_DURATION, "TIME", "Kill workers this long after a signal (default 15s)"},
    {0},
};

const cli_command cli_exec_command = {
    .name = "exec",
    .usage = "JOB -- CMD...",
    .min_args = 1,
    .max_args = 1,
    .runs_program = true,
    .summary = "Join a job as a host, and run CMD once for each of its ranks",
    .description =
        "Run it on every host. It waits until all are present, for at most --timeout (here 10m by "
        "default), and then starts its workers with the variables that torchrun sets, and "
        "TOPOD_SERVER, TOPOD_JOB, TOPOD_REVISION, TOPOD_DEVICE and one such as TOPOD_AXIS_TP for "
        "each axis. A host that gets no ranks stands by as a spare.\n"
        "When a worker fails, a host is lost or the job changes, all hosts stop their workers, and "
        "within --max-restarts they start again together. It exits with the code of the worker "
        "that "
        "failed first. Signals are passed on, and no worker or child of one outlives it.",
    .examples = "# On each host\n"
                "topoctl exec chat -- python train.py\n"
                "# Refuse hosts with other code or flags, and survive three failures\n"
                "topoctl exec chat --fingerprint \"$(git rev-parse HEAD)\" --expect tp=8 "
                "--max-restarts 3 -- python train.py\n",
    .options = {options},
    .run = run_exec,
};
