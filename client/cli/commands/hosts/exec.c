/* topoctl exec: its options. The work is in launcher.c. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/stderr.h"
#include "client/cli/commands/hosts/commands.h"
#include "client/cli/commands/hosts/standalone.h"
#include "client/cli/framework/remote.h"
#include "client/cli/launch/descendants.h"
#include "client/cli/launch/engine.h"
#include "client/cli/launch/environment.h"
#include "client/cli/launch/folders.h"
#include "client/cli/launch/launcher.h"
#include "client/cli/launch/machine.h"
#include "client/cli/launch/relay.h"
#include "client/cli/spec/spec.h"

#define DEFAULT_WAIT_MS 600000
/* Short, since the name is more often mistyped than about to be applied. */
#define DEFAULT_JOB_WAIT_MS 10000
#define DEFAULT_CHECK_TIMEOUT_MS 300000
#define DEFAULT_STOP_TIMEOUT_MS 30000
/* Several of a worker's heartbeats. */
#define MIN_HANG_TIMEOUT_MS 1000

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

static bool check_port(cli_context *cli, const char *name) {
    return cli_number(cli, name, 0) <= UINT16_MAX ||
           cli_fail_usage(cli, "--%s: %s is past the last port, 65535", name, cli_text(cli, name));
}

static bool check_log_dir(cli_context *cli) {
    const char *path = cli_text(cli, "log-dir");
    return !path || cli_make_folders(path) ||
           cli_fail(cli, "--log-dir: cannot write in %s: %s", path, strerror(errno));
}

/* Flags that follow a shell's script reach the engine only if the script passes them on. */
static bool drops_arguments(char *const *program) {
    const char *slash = strrchr(program[0], '/'), *name = slash ? slash + 1 : program[0];
    if ((strcmp(name, "sh") != 0 && strcmp(name, "bash") != 0) || !program[1] || !program[2] ||
        *program[1] != '-' || program[1][1] == '-' || !strchr(program[1], 'c'))
        return false;
    return !program[3] ||
           !(strstr(program[2], "$@") || strstr(program[2], "${@") || strstr(program[2], "$*"));
}

static bool prepare_engine(cli_context *cli, const Topod__V1__Host *host,
                           const cli_workers_options *workers) {
    if (drops_arguments(cli->program))
        cli_say("warning: the engine's flags will not reach it through this shell; write it as "
                "sh -c 'vllm serve MODEL \"$@\"' sh");
    cli_export_engine(host->address);
    return cli_engine_precheck(workers, &cli->error);
}

static bool launch(cli_context *cli, const Topod__V1__JoinRequest *join,
                   const cli_devices *devices) {
    if (!cli_client(cli))
        return false;
    cli_export_job(cli, join->job, client_server(cli->client));
    cli_launch_options options = {
        .join = join,
        .wait_ms = cli_number(cli, "timeout", DEFAULT_WAIT_MS),
        .job_wait_ms = cli_number(cli, "timeout", DEFAULT_JOB_WAIT_MS),
        .master_port = (uint16_t)cli_number(cli, "master-port", 0),
        .peer_port = (uint16_t)cli_number(cli, "peer-port", 0),
        .check = cli_text(cli, "check"),
        .check_limit_ms = cli_number(cli, "check-timeout", DEFAULT_CHECK_TIMEOUT_MS),
        .alone = cli_given(cli, "standalone"),
        .workers =
            {
                .client = cli->client,
                .job = join->job,
                .program = cli->program,
                .engine =
                    cli_given(cli, "engine") ? cli_engine_named(cli_text(cli, "engine")) : NULL,
                .devices = devices,
                .stop_timeout_ms = cli_number(cli, "stop-timeout", DEFAULT_STOP_TIMEOUT_MS),
                .hang_timeout_ms = cli_number(cli, "hang-timeout", 0),
                .log_dir = cli_text(cli, "log-dir"),
                .tag_output = cli_given(cli, "tag-output"),
            },
    };
    if (options.workers.engine && !prepare_engine(cli, join->host, &options.workers))
        return false;
    topo_stderr_on_drops(cli_tell_of_dropped_lines);
    bool ok = cli_launch(cli, &options);
    /* The cause comes last, and exec exits even if nobody reads it. */
    cli_relays_wait();
    if (!ok && *cli->error.message)
        cli_say("%s", cli->error.message);
    *cli->error.message = '\0';
    return ok;
}

static bool check_hang_timeout(cli_context *cli) {
    uint64_t timeout_ms = cli_number(cli, "hang-timeout", 0);
    if (timeout_ms && timeout_ms < MIN_HANG_TIMEOUT_MS)
        return cli_fail_usage(cli, "--hang-timeout: %s is too short to watch; give 1s or more",
                              cli_text(cli, "hang-timeout"));
    return !timeout_ms || !cli_given(cli, "engine") ||
           cli_fail_usage(cli,
                          "--hang-timeout cannot watch the ranks that --engine %s starts "
                          "itself; leave it out, and unset TOPOD_HANG_TIMEOUT",
                          cli_text(cli, "engine"));
}

static bool check_usage(cli_context *cli) {
    if (!check_port(cli, "master-port") || !check_port(cli, "peer-port"))
        return false;
    if (!check_hang_timeout(cli))
        return false;
    if (cli_given(cli, "standalone"))
        return true;
    if (cli_spec_given(cli) || cli_given(cli, "file"))
        return cli_fail_usage(cli, "flags that describe a job need --standalone; for several "
                                   "hosts, give them to `topoctl apply JOB`");
    return cli->arg_count ||
           cli_fail_usage(cli, "an argument is missing: name the JOB, or give --standalone");
}

static bool run_exec(cli_context *cli) {
    Topod__V1__Host host = TOPOD__V1__HOST__INIT;
    Topod__V1__JoinRequest join = TOPOD__V1__JOIN_REQUEST__INIT;
    join.job = cli->arg_count ? cli->args[0] : "standalone";
    join.host = &host;
    cli_devices devices;
    if (!check_usage(cli) || !cli_describe_host(cli, join.job, &host, &devices) ||
        !check_program(cli, cli->program[0]) || !check_log_dir(cli) ||
        !cli_adopt_orphans(&cli->error))
        return false;
    if (!cli_given(cli, "standalone"))
        return launch(cli, &join, &devices);
    cli_keeper daemon;
    if (!cli_set_up_standalone(cli, &join, &daemon))
        return false;
    bool ok = launch(cli, &join, &devices);
    cli_keeper_fini(&daemon);
    return ok;
}

static const cli_option options[] = {
    {"standalone", CLI_FLAG, NULL, "Run the job of the SPEC flags here, with a daemon of its own",
     .variable = "TOPOD_STANDALONE"},
    {"host", CLI_TEXT, "NAME", "Join under this name, instead of the node's, pod's or machine's",
     .variable = "TOPOD_HOST"},
    {"address", CLI_TEXT, "A", "Where other hosts reach this one (default: as the daemon does)",
     .variable = "TOPOD_ADDRESS"},
    {"devices", CLI_TEXT, "N",
     "How many devices it has (default auto: its GPUs, or the job's figure)",
     .aliases = "nproc-per-node", .variable = "TOPOD_DEVICES"},
    {"location", CLI_TEXT, "A,B", "Its place in the network, outermost first",
     .variable = "TOPOD_LOCATION"},
    {"expect", CLI_LIST, "AXIS=N,...", "Be refused unless the job has these sizes, or ranks=N"},
    {"fingerprint", CLI_TEXT, "TEXT", "Be refused unless the other hosts give the same",
     .variable = "TOPOD_FINGERPRINT"},
    {"max-restarts", CLI_NUMBER, "N", "After a failure, start again up to N times (default 0)",
     .variable = "TOPOD_MAX_RESTARTS"},
    {"engine", CLI_CHOICE, "vllm", "Run CMD once a host, with this engine's flags added",
     .variable = "TOPOD_ENGINE"},
    {"master-port", CLI_COUNT, "PORT",
     "MASTER_PORT, if this host has rank 0 (default: a free one)"},
    {"peer-port", CLI_COUNT, "PORT",
     "The UDP port at which other hosts ask after the run (default: a free one)",
     .variable = "TOPOD_PEER_PORT"},
    {"stop-timeout", CLI_DURATION, "TIME", "Kill workers this long after a signal (default 30s)",
     .variable = "TOPOD_STOP_TIMEOUT"},
    {"hang-timeout", CLI_DURATION, "TIME",
     "Fail the attempt when ranks have waited this long for another, and name it",
     .variable = "TOPOD_HANG_TIMEOUT"},
    {"check", CLI_TEXT, "CMD", "A shell command that must succeed here before each attempt",
     .variable = "TOPOD_CHECK"},
    {"check-timeout", CLI_DURATION, "TIME", "Fail the check after this long (default 5m)",
     .variable = "TOPOD_CHECK_TIMEOUT"},
    {"log-dir", CLI_PATH, "DIR", "Also keep each worker's output in DIR/RUN/attempt-N/rank-R.log",
     .variable = "TOPOD_LOG_DIR"},
    {"tag-output", CLI_FLAG, NULL, "Begin each line of a worker's output with \"[rank R] \"",
     .variable = "TOPOD_TAG_OUTPUT"},
    {0},
};

const cli_command cli_exec_command = {
    .name = "exec",
    .usage = "JOB -- CMD...\n--standalone [SPEC...] -- CMD...",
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
        "that failed first. Signals are passed on, and no worker or child of one outlives it.",
    .examples = "# On one machine, with no set-up\n"
                "topoctl exec --standalone --tp 2 --dp 2 -- python train.py\n"
                "# On each host\n"
                "topoctl exec chat -- python train.py\n"
                "# One vLLM over all hosts\n"
                "topoctl exec chat --engine vllm -- vllm serve ./model\n"
                "# Refuse hosts with other code or flags, and survive three failures\n"
                "topoctl exec chat --fingerprint \"$(git rev-parse HEAD)\" --expect tp=8 "
                "--max-restarts 3 -- python train.py\n",
    .options = {options, cli_spec_file_options, cli_spec_options},
    .run = run_exec,
};
