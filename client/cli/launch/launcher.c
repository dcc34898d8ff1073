#include "client/cli/launch/launcher.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>

#include "base/clock.h"
#include "client/cli/launch/check.h"
#include "client/cli/launch/core/steps.h"
#include "client/cli/launch/folders.h"
#include "client/cli/launch/machine.h"
#include "client/cli/launch/peers.h"
#include "client/cli/launch/port.h"
#include "client/cli/launch/signals.h"
#include "client/lib/follow.h"

typedef struct {
    const cli_launch_options *options;
    cli_steps steps;
    cli_signals signals;
    cli_peers peers;
    cli_board board;
    client_follower *follower; /* NULL until the host joins */
    bool following;            /* its stream has not failed for good */
    topo_arena reply_arena;
    cli_check *check;   /* or NULL */
    topo_error failure; /* of an effect, for the machine to hear of; TOPO_OK if none */
} launcher;

/* What a task has of the machine that it runs on. */
typedef struct {
    cli_workers *workers; /* or NULL */
    cli_monitor *monitor; /* of the last workers, or NULL; their attempt started at: */
    int64_t start_unix_ms;
    cli_ports ports;
} resources;

static cli_workers *workers_of(const cli_task *task) {
    return task->busy ? ((resources *)task->user)->workers : NULL;
}

/* ---- Effects ---- */

static void report(void *user, const Topod__V1__JoinRequest *reports) {
    launcher *self = user;
    if (self->follower) {
        if (client_follower_report(self->follower, reports, &self->failure))
            self->failure.code = TOPO_OK;
        return;
    }
    Topod__V1__Host host = *self->options->join->host;
    host.peer_port = self->peers.port;
    host.peer_key = self->peers.key;
    Topod__V1__JoinRequest first = *reports;
    first.job = self->options->join->job;
    first.host = &host;
    topo_arena arena = {0};
    client_follow_options follow = {.job_wait_ms = self->options->job_wait_ms,
                                    .find_address = true,
                                    .await_name = cli_is_indexed_pod(),
                                    .proxy_folder = cli_make_private_folder(&arena)};
    self->follower =
        client_follow(self->options->workers.client, &first.base, follow, &self->failure);
    self->following = self->follower != NULL;
    if (follow.proxy_folder)
        cli_remove_folder(follow.proxy_folder);
    topo_arena_fini(&arena);
}

static bool reserve(void *user, cli_task *task, topo_error *error) {
    const launcher *self = user;
    const Topod__V1__JoinResponse *reply = self->steps.reply;
    cli_port_wish wish = {self->options->master_port, .independent = task->world > 0};
    while (wish.position < reply->n_replicas && reply->replicas[wish.position] != task->order)
        wish.position++;
    resources *own = task->user = task->user ? task->user : cli_need(calloc(1, sizeof *own));
    return cli_ports_reserve(&own->ports, &self->options->workers, wish, &task->report, error);
}

static bool start(void *user, cli_task *task, const char *host, topo_error *error) {
    launcher *self = user;
    resources *own = task->user;
    cli_ports_release(&own->ports);
    cli_monitor_free(own->monitor);
    own->start_unix_ms = task->order->run->attempt_start_unix_ms;
    own->workers = cli_workers_start(&self->options->workers, host, task->order, &self->board,
                                     &own->monitor, error);
    return own->workers != NULL;
}

static void stop(void *user, cli_task *task, int signal_number) {
    (void)user;
    cli_workers_stop(workers_of(task), signal_number);
}

static void resume(void *user, cli_task *task) {
    (void)user;
    cli_workers_signal(workers_of(task), SIGCONT);
}

static void renew(void *user, cli_task *task, uint64_t lease_ms) {
    (void)user;
    cli_workers_renew(workers_of(task), lease_ms);
}

static void release(void *user, cli_task *task) {
    (void)user;
    resources *own = task->user;
    if (!own)
        return;
    cli_ports_release(&own->ports);
    cli_monitor_free(own->monitor);
    free(own);
}

static void check(void *user) {
    launcher *self = user;
    self->check =
        cli_check_start(self->options->check, self->options->check_limit_ms, &self->failure);
}

static void ask(void *user, const Topod__V1__Peer *peer, const cli_note *question) {
    cli_peers_ask(&((launcher *)user)->peers, peer, question);
}

static void say(void *user, const char *line) {
    cli_board_say(&((launcher *)user)->board, "%s", line);
}

/* ---- Events ---- */

/* Before the workers are stopped for the verdict. */
static void show_stacks(const cli_task *task) {
    const resources *own = task->user;
    const Topod__V1__Run *run = task->order ? task->order->run : NULL;
    if (!own || !own->monitor || !run || !run->hang ||
        run->state == TOPOD__V1__RUN_STATE__RUN_STATE_RUNNING ||
        run->attempt_start_unix_ms != own->start_unix_ms)
        return;
    for (size_t i = 0; i < run->hang->n_ranks; i++)
        cli_monitor_show_stack(own->monitor, run->hang->ranks[i]);
}

static void on_daemon(launcher *self) {
    topo_arena arena = {0};
    topo_error error;
    void *reply;
    client_event event = client_follower_next(self->follower, 0, &arena, &reply, &error);
    if (event == CLIENT_MESSAGE) {
        cli_steps_hear(&self->steps, reply);
        TOPO_LIST_FOREACH (link, &self->steps.tasks)
            show_stacks(CLI_TASK_AT(link));
        topo_arena_fini(&self->reply_arena);
        self->reply_arena = arena;
    } else {
        topo_arena_fini(&arena);
    }
    self->following = event != CLIENT_FAILED;
    if (self->following)
        cli_steps_trouble(&self->steps,
                          client_follower_trouble(self->follower, &error) ? error.message : NULL,
                          topo_monotonic_ms());
    else
        cli_steps_leave(&self->steps, CLI_EXIT_FAILURE, "%s", error.message);
}

static void on_workers(launcher *self, cli_task *task) {
    cli_workers *workers = workers_of(task);
    cli_workers_event event = cli_workers_next(workers);
    const cli_failure *failure = cli_workers_failure(workers);
    cli_monitor *monitor = ((resources *)task->user)->monitor;
    if (monitor && event == CLI_WORKERS_FAILED)
        cli_monitor_freeze(monitor);
    if (monitor && (event == CLI_WORKERS_PROGRESS || event == CLI_WORKERS_FAILED))
        cli_steps_progress(&self->steps, task, cli_monitor_progress(monitor));
    if (event == CLI_WORKERS_SUCCEEDED)
        cli_steps_ended(&self->steps, task, NULL);
    if (event == CLI_WORKERS_FAILED || event == CLI_WORKERS_LOST)
        cli_steps_ended(&self->steps, task, failure);
    if (event == CLI_WORKERS_LOST)
        cli_steps_leave(&self->steps, CLI_EXIT_FAILURE, "%s", failure->cause);
    if (event == CLI_WORKERS_GONE || event == CLI_WORKERS_LOST) {
        cli_steps_gone(&self->steps, task, cli_workers_exit_code(workers));
        cli_workers_free(workers);
    }
}

static void on_check(launcher *self) {
    cli_check_state state = cli_check_next(self->check);
    if (state == CLI_CHECK_RUNNING)
        return;
    const char *cause = state == CLI_CHECK_FAILED ? cli_check_cause(self->check) : NULL;
    if (cause && self->options->alone && !cli_steps_are_busy(&self->steps))
        cli_steps_leave(&self->steps, CLI_EXIT_FAILURE, "%s", cause);
    else
        cli_steps_checked(&self->steps, cause, topo_monotonic_ms());
    cli_check_free(self->check);
    self->check = NULL;
}

static void on_signal(launcher *self) {
    cli_signal got = cli_signals_next(&self->signals);
    TOPO_LIST_FOREACH (link, &self->steps.tasks) {
        cli_workers *workers = workers_of(CLI_TASK_AT(link));
        if (workers && got.kind == CLI_SIGNAL_KILL)
            cli_workers_stop(workers, SIGKILL);
        if (workers && (got.kind == CLI_SIGNAL_PASS_ON || got.kind == CLI_SIGNAL_SUSPEND))
            cli_workers_signal(workers, got.kind == CLI_SIGNAL_SUSPEND ? SIGSTOP : got.number);
    }
    if (got.kind == CLI_SIGNAL_STOP) {
        cli_steps_shut_down(&self->steps, got.number, topo_unix_ms());
    } else if (got.kind == CLI_SIGNAL_RESUME) {
        cli_steps_resume(&self->steps, topo_monotonic_ms());
    } else if (got.kind == CLI_SIGNAL_SUSPEND) {
        cli_steps_suspend(&self->steps, topo_monotonic_ms());
        raise(SIGSTOP);
    }
}

/* ---- The loop ---- */

enum {
    SIGNALS,
    PEERS,
    CHECK,
    DAEMON,
    FIRST_TASK
};

static void wait_for_events(launcher *self, uint64_t until_ms) {
    struct pollfd fixed[FIRST_TASK] = {
        [SIGNALS] = {self->signals.fd, POLLIN},
        [PEERS] = {self->peers.fd, POLLIN},
        [CHECK] = {self->check ? cli_check_fd(self->check) : -1, POLLIN},
        [DAEMON] = {self->following ? client_follower_fd(self->follower) : -1, POLLIN},
    };
    topo_buf list = {0};
    topo_buf_append(&list, fixed, sizeof fixed);
    TOPO_LIST_FOREACH (link, &self->steps.tasks) {
        const cli_workers *workers = workers_of(CLI_TASK_AT(link));
        topo_buf_append(&list, &(struct pollfd){workers ? cli_workers_fd(workers) : -1, POLLIN},
                        sizeof(struct pollfd));
    }
    struct pollfd *waits = cli_need(list.failed ? NULL : list.data), *wait = waits + FIRST_TASK;
    uint64_t left_ms = until_ms - TOPO_MIN(topo_monotonic_ms(), until_ms);
    poll(waits, list.size / sizeof *waits, (int)TOPO_MIN(left_ms, (uint64_t)INT_MAX));
    if (waits[SIGNALS].revents)
        on_signal(self);
    TOPO_LIST_FOREACH (link, &self->steps.tasks) {
        if (wait++->revents)
            on_workers(self, CLI_TASK_AT(link));
    }
    if (waits[PEERS].revents)
        cli_peers_receive(&self->peers, &self->steps, topo_monotonic_ms());
    if (waits[CHECK].revents)
        on_check(self);
    if (waits[DAEMON].revents)
        on_daemon(self);
    topo_buf_fini(&list);
}

static void run_loop(launcher *self) {
    cli_steps *steps = &self->steps;
    for (;;) {
        uint64_t due_ms = cli_steps_run(steps, topo_monotonic_ms());
        if (self->failure.code != TOPO_OK)
            cli_steps_leave(steps, CLI_EXIT_FAILURE, "%s", self->failure.message);
        if (steps->waiting && !steps->leaving)
            cli_board_set(&self->board, "%s: %s", steps->waiting, steps->wait_for);
        else
            cli_board_set(&self->board, "%s", "");
        if (cli_steps_are_over(steps))
            return;
        uint64_t redraw_ms = cli_board_draw(&self->board, topo_monotonic_ms());
        wait_for_events(self, TOPO_MIN(due_ms, redraw_ms));
    }
}

bool cli_launch(cli_context *cli, const cli_launch_options *options) {
    const cli_steps_effects effects = {report, reserve, start,   stop,
                                       resume, renew,   release, options->check ? check : NULL,
                                       ask,    say};
    launcher self = {.options = options};
    if (!cli_signals_init(&self.signals, &cli->error))
        return false;
    bool ok = cli_peers_init(&self.peers, options->peer_port, &cli->error);
    if (ok) {
        cli_steps_config config = {&effects,           &self,
                                   options->join->job, options->join->host->name,
                                   options->wait_ms,   client_timeout_ms(cli->client)};
        cli_steps_init(&self.steps, &config, topo_monotonic_ms());
        run_loop(&self);
        cli->exit_code = self.steps.exit_code;
        cli->error = self.steps.reason;
        cli_check_free(self.check);
        client_follower_free(self.follower);
        cli_steps_fini(&self.steps);
        cli_peers_fini(&self.peers);
        topo_arena_fini(&self.reply_arena);
    }
    cli_signals_fini(&self.signals);
    return ok && cli->exit_code == 0;
}
