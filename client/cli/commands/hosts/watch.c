/* topoctl watch: a line for each state of a job. */
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/cli/commands/hosts/commands.h"
#include "client/cli/commands/hosts/run_text.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/print.h"
#include "client/cli/framework/remote.h"
#include "client/lib/follow.h"

/* A line for each replica whose run is not as it was in `before`, which may be NULL. */
static void print_replicas(const Topod__V1__WatchResponse *state,
                           const Topod__V1__WatchResponse *before, topo_arena *arena) {
    for (size_t i = 0; i < state->n_replicas; i++) {
        const Topod__V1__Run *run = state->replicas[i];
        const Topod__V1__Run *old = before && i < before->n_replicas ? before->replicas[i] : NULL;
        if (old && old->state == run->state && old->attempt == run->attempt &&
            strcmp(old->cause, run->cause) == 0)
            continue;
        const char *words = cli_show_run(arena, run), *where = cli_show_address(arena, run);
        cli_put(stdout, CLI_PLAIN, "  replica %u  ", run->replica);
        cli_put(stdout, cli_run_style(run), "%s", words ? words : "waiting");
        cli_line(stdout, CLI_PLAIN, "%s%s", *where ? "  at " : "", where);
    }
}

static void print_state(const cli_context *cli, const Topod__V1__WatchResponse *state,
                        const Topod__V1__WatchResponse *before, topo_arena *arena) {
    if (cli_emit_event(cli, &state->base))
        return;
    char now[TOPO_TIMESTAMP_SIZE];
    topo_format_timestamp(topo_unix_ms(), now);
    const char *run = state->n_replicas > 0
                          ? cli_show_replicas(arena, state->replicas, state->n_replicas)
                          : cli_show_run(arena, state->run);
    cli_put(stdout, CLI_DIM, "%s  ", now);
    cli_put(stdout, CLI_PLAIN, "%s  revision %" PRIu64 "  %u rank%s  ", state->job, state->revision,
            state->rank_count, state->rank_count == 1 ? "" : "s");
    cli_put(stdout, state->ready ? CLI_GREEN : CLI_YELLOW, state->ready ? "ready" : "not ready");
    const char *where = state->run && state->run->n_ports && !state->n_replicas
                            ? cli_show_address(arena, state->run)
                            : "";
    cli_line(stdout, CLI_PLAIN, "%s%s%s%s", run ? "  " : "", run ? run : "", *where ? "  at " : "",
             where);
    print_replicas(state, before, arena);
    fflush(stdout);
}

/* Waits for the follower's news. False if whoever reads the output has gone, as `head` does. */
static bool await_news(const client_follower *follower) {
    struct pollfd waits[] = {{.fd = client_follower_fd(follower), .events = POLLIN},
                             {.fd = STDOUT_FILENO}};
    poll(waits, TOPO_COUNT(waits), -1);
    return waits[1].revents == 0;
}

static bool print_states(cli_context *cli, client_follower *follower) {
    bool troubled = false, failed = false;
    topo_arena last_arena = {0};
    const Topod__V1__WatchResponse *last = NULL;
    uint64_t left = cli_number(cli, "count", UINT64_MAX);
    while (left > 0 && !failed && !ferror(stdout) && await_news(follower)) {
        topo_arena arena = {0};
        void *state;
        client_event event = client_follower_next(follower, 0, &arena, &state, &cli->error);
        if (event == CLIENT_MESSAGE) {
            print_state(cli, state, last, &arena);
            topo_arena_fini(&last_arena);
            last_arena = arena;
            last = state;
            left--;
        } else {
            topo_arena_fini(&arena);
        }
        failed = event == CLIENT_FAILED;

        topo_error why;
        bool was_troubled = troubled;
        troubled = !failed && client_follower_trouble(follower, &why);
        if (troubled && !was_troubled)
            cli_warn("reconnecting: %s", why.message);
    }
    topo_arena_fini(&last_arena);
    return !failed;
}

static bool run_watch(cli_context *cli) {
    Topod__V1__WatchRequest request = TOPOD__V1__WATCH_REQUEST__INIT;
    request.job = cli->args[0];
    if (cli_given(cli, "resume"))
        request.resume_token = cli_text(cli, "resume");
    client_handle *client = cli_client(cli);
    client_follower *follower =
        client ? client_follow(client, &request.base, (client_follow_options){0}, &cli->error)
               : NULL;
    /* A resumed watch may rightly begin with silence. */
    bool ok = follower &&
              (*request.resume_token ||
               client_follower_await(follower, client_timeout_ms(client), &cli->error)) &&
              print_states(cli, follower);
    client_follower_free(follower);
    return ok;
}

static const cli_option options[] = {
    {"count", CLI_COUNT, "N", "Exit after N states"},
    {"resume", CLI_TEXT, "TOKEN", "Begin at the first state that differs from this resume_token's"},
    {0},
};

const cli_command cli_watch_command = {
    .name = "watch",
    .usage = "JOB",
    .min_args = 1,
    .max_args = 1,
    .summary = "Print a job's state now, and each time that it changes",
    .description = "A state is the job's revision, whether all its hosts are present, and its "
                   "latest run, or that of each independent replica. Changes in quick succession "
                   "may be printed as one. With -o json "
                   "each state is one line.\n"
                   "It reconnects by itself, and fails when the job is deleted.",
    .examples = "topoctl watch chat\n"
                "# Wait until every host is present\n"
                "topoctl watch chat -o json | jq -n 'first(inputs | select(.ready))'\n"
                "# For a router: where the running replicas are\n"
                "topoctl watch chat -o json | jq -c '[.replicas[] | select(.state == "
                "\"RUN_STATE_RUNNING\") | {master_address, ports}]'\n",
    .options = {options},
    .run = run_watch,
};
