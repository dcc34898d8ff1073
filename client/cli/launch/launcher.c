#include "client/cli/launch/launcher.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "client/cli/launch/steps.h"

static void on_daemon(cli_launcher *self) {
    static Topod__V1__Run no_run = TOPOD__V1__RUN__INIT;
    topo_arena arena = {0};
    topo_error error;
    void *reply;
    client_event event = client_follower_next(self->follower, 0, &arena, &reply, &error);
    if (event == CLIENT_MESSAGE) {
        Topod__V1__JoinResponse *state = reply;
        state->run = state->run ? state->run : &no_run;
        topo_arena_fini(&self->state_arena);
        self->state_arena = arena;
        self->state = state;
    } else {
        topo_arena_fini(&arena);
    }
    if (event == CLIENT_FAILED) {
        cli_leave(self, CLI_EXIT_FAILURE, "%s", error.message);
        return;
    }
    bool was_troubled = self->troubled;
    self->troubled = client_follower_trouble(self->follower, &self->trouble);
    if (self->workers && self->troubled && !was_troubled)
        cli_board_say(&self->board, "lost the daemon; the workers carry on: %s",
                      self->trouble.message);
    else if (self->workers && was_troubled && !self->troubled)
        cli_board_say(&self->board, "the daemon is back");
}

static void on_workers(cli_launcher *self) {
    cli_workers_event event = cli_workers_next(self->workers);
    const cli_failure *failure = cli_workers_failure(self->workers);
    if (event == CLI_WORKERS_SUCCEEDED) {
        self->succeeded = true;
        cli_report_end(self, NULL);
    } else if ((event == CLI_WORKERS_FAILED || event == CLI_WORKERS_LOST) && !self->stopping) {
        if (!failure->secondary)
            cli_board_say(&self->board, "%s", failure->cause);
        self->failure_code = failure->exit_code;
        cli_report_end(self, failure);
        cli_stop_workers(self, SIGTERM);
    }
    if (event == CLI_WORKERS_LOST)
        cli_leave(self, CLI_EXIT_FAILURE, "%s", failure->cause);
    if (event == CLI_WORKERS_GONE || event == CLI_WORKERS_LOST) {
        /* The answer to a signal that was passed on is the worker's to give. */
        if (self->leave_signal && cli_workers_exit_code(self->workers))
            self->cli->exit_code = cli_workers_exit_code(self->workers);
        cli_workers_free(self->workers);
        self->workers = NULL;
    }
}

static void on_check(cli_launcher *self) {
    cli_check_state state = cli_check_next(self->check);
    if (state == CLI_CHECK_RUNNING)
        return;
    if (state == CLI_CHECK_FAILED)
        cli_leave(self, CLI_EXIT_FAILURE, "%s", cli_check_cause(self->check));
    cli_check_free(self->check);
    self->check = NULL;
}

static void on_stop_signal(cli_launcher *self, int number) {
    cli_failure failure = {.exit_code = 128 + number, .unix_ms = topo_unix_ms()};
    snprintf(failure.cause, sizeof failure.cause, "topoctl exec got signal %d (%s)", number,
             strsignal(number));
    if (self->workers && !self->stopping && !self->succeeded)
        cli_report_end(self, &failure);
    self->leave_signal = self->leaving ? 0 : number;
    cli_leave(self, 128 + number, "stopped by signal %d (%s)", number, strsignal(number));
}

static void on_signal(cli_launcher *self) {
    cli_signal got = cli_signals_next(&self->signals);
    if (got.kind == CLI_SIGNAL_STOP)
        on_stop_signal(self, got.number);
    else if (got.kind == CLI_SIGNAL_KILL)
        cli_stop_workers(self, SIGKILL);
    else if (got.kind != CLI_SIGNAL_NONE && self->workers)
        cli_workers_signal(self->workers, got.kind == CLI_SIGNAL_SUSPEND ? SIGSTOP : got.number);
    if (got.kind == CLI_SIGNAL_SUSPEND)
        raise(SIGSTOP);
}

static void run_loop(cli_launcher *self) {
    for (;;) {
        bool settled = cli_take_step(self);
        uint64_t until_ms = cli_mind_wait(self);
        if (self->leaving && !self->workers)
            return;
        uint64_t left_ms = settled ? until_ms - TOPO_MIN(topo_monotonic_ms(), until_ms) : 0;
        struct pollfd waits[] = {
            {.fd = self->signals.fd, .events = POLLIN},
            {.fd = self->workers ? cli_workers_fd(self->workers) : -1, .events = POLLIN},
            {.fd = self->leaving ? -1 : client_follower_fd(self->follower), .events = POLLIN},
            {.fd = self->check ? cli_check_fd(self->check) : -1, .events = POLLIN},
        };
        poll(waits, TOPO_COUNT(waits), (int)TOPO_MIN(left_ms, (uint64_t)INT_MAX));
        if (waits[0].revents)
            on_signal(self);
        if (waits[1].revents)
            on_workers(self);
        if (waits[2].revents)
            on_daemon(self);
        if (waits[3].revents)
            on_check(self);
    }
}

bool cli_launch(cli_context *cli, const cli_launch_options *options) {
    cli_launcher self = {.cli = cli, .options = options, .waiting_since_ms = CLIENT_FOREVER};
    if (!cli_signals_init(&self.signals, &cli->error))
        return false;
    client_follow_options follow = {.job_wait_ms = options->job_wait_ms, .find_address = true};
    self.follower = client_follow(cli->client, &options->join->base, follow, &cli->error);
    if (self.follower)
        run_loop(&self);
    cli_board_set(&self.board, "%s", "");
    cli_check_free(self.check);
    client_follower_free(self.follower);
    cli_ports_release(&self.ports);
    cli_signals_fini(&self.signals);
    topo_arena_fini(&self.state_arena);
    return self.leaving && cli->exit_code == 0;
}
