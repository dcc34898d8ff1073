#include "client/cli/launch/steps.h"

#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/cli/launch/port.h"
#include "client/lib/message.h"

void cli_stop_workers(cli_launcher *self, int signal_number) {
    if (self->workers)
        cli_workers_stop(self->workers, signal_number);
    self->stopping = true;
}

void cli_leave(cli_launcher *self, int exit_code, const char *format, ...) {
    if (self->leaving)
        return;
    self->leaving = true;
    self->cli->exit_code = exit_code;
    va_list args;
    va_start(args, format);
    topo_error_setv(&self->cli->error, TOPO_ABORTED, format, args);
    va_end(args);
    cli_stop_workers(self, self->leave_signal ? self->leave_signal : SIGTERM);
}

static void report(cli_launcher *self, Topod__V1__WorkerReport *message) {
    topo_error error;
    if (!client_follower_report(self->follower, message, &error))
        cli_leave(self, CLI_EXIT_FAILURE, "%s", error.message);
}

void cli_report_end(cli_launcher *self, const cli_failure *failure) {
    Topod__V1__WorkerReport message = TOPOD__V1__WORKER_REPORT__INIT;
    message.attempt = self->started_attempt;
    message.state = failure ? TOPOD__V1__WORKER_STATE__WORKER_STATE_FAILED
                            : TOPOD__V1__WORKER_STATE__WORKER_STATE_SUCCEEDED;
    if (failure) {
        message.cause = (char *)failure->cause;
        message.exit_code = (uint32_t)failure->exit_code;
        message.failed_unix_ms = failure->unix_ms;
        message.secondary = failure->secondary;
    }
    report(self, &message);
}

static void get_ready(cli_launcher *self) {
    topo_error error;
    Topod__V1__WorkerReport message = TOPOD__V1__WORKER_REPORT__INIT;
    if (!cli_ports_reserve(&self->ports, &self->options->workers,
                           (cli_port_wish){self->options->master_port}, &message, &error)) {
        cli_leave(self, CLI_EXIT_FAILURE, "%s", error.message);
        return;
    }
    message.attempt = self->ready_attempt = self->state->attempt;
    message.state = TOPOD__V1__WORKER_STATE__WORKER_STATE_READY;
    report(self, &message);
}

/* Returns false if it should be tried again at once. */
static bool run_attempt(cli_launcher *self) {
    const Topod__V1__JoinResponse *state = self->state;
    Topod__V1__ReplicaOrder order = {
        .revision = state->revision,
        .n_ranks = state->n_ranks,
        .ranks = state->ranks,
        .n_devices = state->n_devices,
        .devices = state->devices,
        .rank_count = state->rank_count,
        .node_rank = state->node_rank,
        .node_count = state->node_count,
        .attempt = state->attempt,
        .run = state->run,
    };
    topo_error error;
    cli_ports_release(&self->ports);
    self->workers =
        cli_workers_start(&self->options->workers, state->host, &order, &self->board, &error);
    if (!self->workers) {
        if (error.code != TOPO_UNAVAILABLE && error.code != TOPO_DEADLINE_EXCEEDED)
            cli_leave(self, CLI_EXIT_FAILURE, "%s", error.message);
        return false;
    }
    self->started_attempt = state->attempt;
    self->stopping = self->succeeded = false;
    self->failure_code = 0;
    return true;
}

bool cli_take_step(cli_launcher *self) {
    const Topod__V1__JoinResponse *state = self->state;
    if (!state || self->leaving)
        return true;
    if (state->step == TOPOD__V1__STEP__STEP_FINISH) {
        cli_leave(self, 0, "finished");
    } else if (state->step == TOPOD__V1__STEP__STEP_FAIL) {
        uint32_t code = self->failure_code ? (uint32_t)self->failure_code : state->run->exit_code;
        cli_leave(self, code > 0 && code < 256 ? (int)code : CLI_EXIT_FAILURE, "job %s failed: %s",
                  self->options->join->job, state->run->cause);
    } else if (state->attempt <= self->started_attempt) {
        /* It has been started. A replica that lags may still be calling for it. */
    } else if (self->workers) {
        if (!self->stopping)
            cli_board_say(&self->board, "stopping the workers: %s", state->run->cause);
        cli_stop_workers(self, SIGTERM);
    } else if (state->step == TOPOD__V1__STEP__STEP_RUN && state->n_ranks > 0) {
        return run_attempt(self);
    } else if (self->options->check && state->attempt != self->checked_attempt) {
        topo_error error;
        self->checked_attempt = state->attempt;
        cli_check_free(self->check);
        self->check = cli_check_start(self->options->check, self->options->check_limit_ms, &error);
        if (!self->check)
            cli_leave(self, CLI_EXIT_FAILURE, "%s", error.message);
    } else if (!self->check && state->attempt != self->ready_attempt) {
        get_ready(self);
    }
    return true;
}

/* Whether its workers have ended by themselves, and the daemon has asked for nothing since. */
static bool awaits_verdict(const cli_launcher *self) {
    return self->started_attempt > 0 && self->state->attempt <= self->started_attempt;
}

/* How long the present wait may last, and what it is for. */
static uint64_t describe_wait(cli_launcher *self, const char **what) {
    const Topod__V1__JoinResponse *state = self->state;
    const cli_launch_options *options = self->options;
    Topod__V1__RunState run = state ? state->run->state : 0;
    bool standing_by = state && state->spare &&
                       (run == TOPOD__V1__RUN_STATE__RUN_STATE_RUNNING ||
                        run == TOPOD__V1__RUN_STATE__RUN_STATE_RESTARTING);
    if (self->troubled) {
        *what = self->trouble.message;
        bool over =
            state && awaits_verdict(self) && state->run->restart_count >= state->run->max_restarts;
        return over ? client_timeout_ms(self->cli->client) : options->wait_ms;
    }
    if (!state) {
        *what = "the daemon has not answered";
    } else if (awaits_verdict(self)) {
        *what = "the workers here have ended; staying in case of a restart";
        return state->step == TOPOD__V1__STEP__STEP_RUN ? CLIENT_FOREVER : options->wait_ms;
    } else {
        *what = client_string(&state->base, "readiness.summary");
    }
    return standing_by ? CLIENT_FOREVER : options->wait_ms;
}

uint64_t cli_mind_wait(cli_launcher *self) {
    if (self->workers || self->leaving) {
        self->waiting_since_ms = CLIENT_FOREVER;
        cli_board_set(&self->board, "%s", "");
        return CLIENT_FOREVER;
    }
    const char *what;
    uint64_t now = topo_monotonic_ms(), limit_ms = describe_wait(self, &what);
    self->waiting_since_ms =
        limit_ms == CLIENT_FOREVER ? CLIENT_FOREVER : TOPO_MIN(self->waiting_since_ms, now);
    if (limit_ms != CLIENT_FOREVER && now - self->waiting_since_ms >= limit_ms) {
        if (self->state && awaits_verdict(self) && self->succeeded) {
            cli_board_say(&self->board, "the workers succeeded, but that is not recorded: %s",
                          what);
            cli_leave(self, 0, "finished");
        }
        cli_leave(self, self->failure_code ? self->failure_code : CLI_EXIT_FAILURE,
                  "gave up on job %s after %gs: %s", self->options->join->job,
                  (double)limit_ms / 1e3, what);
        return now;
    }
    /* An answer that is about to come needs no line. */
    bool verdict_due = self->state && awaits_verdict(self) && !self->troubled;
    if ((self->state || self->troubled) && !verdict_due)
        cli_board_set(&self->board, "%s: %s",
                      self->state && self->state->spare ? "standing by as a spare" : "waiting",
                      what);
    uint64_t redraw_ms = cli_board_draw(&self->board, now);
    return limit_ms == CLIENT_FOREVER ? redraw_ms
                                      : TOPO_MIN(redraw_ms, self->waiting_since_ms + limit_ms);
}
