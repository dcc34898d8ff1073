#include "client/cli/launch/steps.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/cli/launch/environment.h"
#include "client/cli/launch/port.h"
#include "client/lib/message.h"
#include "topology/hostlist.h"

/* Signals wait while a query does, so one that gets no answer is given up and asked again. */
#define QUERY_MS 5000

void cli_stop_workers(cli_launcher *self, int signal_number) {
    /* What finished workers have left behind is about to be killed anyway. */
    if (self->busy && !self->stopping && self->unfinished > 0)
        cli_keeper_stop(&self->keeper, signal_number);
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

void cli_report_end(cli_launcher *self, const char *cause, int exit_code) {
    Topod__V1__WorkerReport message = TOPOD__V1__WORKER_REPORT__INIT;
    message.attempt = self->started_attempt;
    message.state = cause ? TOPOD__V1__WORKER_STATE__WORKER_STATE_FAILED
                          : TOPOD__V1__WORKER_STATE__WORKER_STATE_SUCCEEDED;
    message.cause = (char *)(cause ? cause : "");
    message.exit_code = (uint32_t)exit_code;
    report(self, &message);
}

void cli_release_port(cli_launcher *self) {
    if (self->port_fd >= 0)
        close(self->port_fd);
    self->port_fd = -1;
}

static void get_ready(cli_launcher *self) {
    topo_error error;
    uint16_t port = self->options->master_port;
    cli_release_port(self);
    if (port == 0 && (self->port_fd = cli_reserve_port(&port, &error)) < 0) {
        cli_leave(self, CLI_EXIT_FAILURE, "%s", error.message);
        return;
    }
    Topod__V1__WorkerReport message = TOPOD__V1__WORKER_REPORT__INIT;
    message.attempt = self->ready_attempt = self->state->attempt;
    message.state = TOPOD__V1__WORKER_STATE__WORKER_STATE_READY;
    message.master_port = port;
    report(self, &message);
}

/* Asks about each of the host's ranks. NULL on failure. */
static const Topod__V1__GetRankResponse **ask_ranks(cli_launcher *self, topo_arena *arena,
                                                    topo_error *error) {
    const Topod__V1__JoinResponse *state = self->state;
    const Topod__V1__GetRankResponse **answers =
        cli_need(topo_arena_calloc(arena, state->n_ranks, sizeof *answers));
    Topod__V1__Worker worker = TOPOD__V1__WORKER__INIT;
    worker.id_case = TOPOD__V1__WORKER__ID_RANK;
    Topod__V1__GetRankRequest request = TOPOD__V1__GET_RANK_REQUEST__INIT;
    request.job = self->options->join->job;
    request.revision = state->revision;
    request.worker = &worker;
    for (size_t i = 0; i < state->n_ranks; i++) {
        worker.rank = state->ranks[i];
        answers[i] = client_call_within(self->cli->client, &request.base, QUERY_MS, arena, error);
        if (!answers[i])
            return NULL;
    }
    return answers;
}

static void announce(cli_launcher *self) {
    const Topod__V1__JoinResponse *state = self->state;
    topo_buf text = {0};
    topo_append_ranges(&text, state->ranks, state->n_ranks);
    topo_buf_printf(&text, " of %u, revision %" PRIu64, state->rank_count, state->revision);
    if (state->run->restart_count > 0)
        topo_buf_printf(&text, ", restart %u of %u", state->run->restart_count,
                        state->run->max_restarts);
    cli_board_set(&self->board, "%s", "");
    cli_board_say(&self->board, "%s starts rank%s %s", state->host, state->n_ranks > 1 ? "s" : "",
                  topo_buf_text(&text));
    topo_buf_fini(&text);
}

static void start_workers(cli_launcher *self, const Topod__V1__GetRankResponse **answers) {
    const Topod__V1__JoinResponse *state = self->state;
    client_close_idle(self->cli->client);
    announce(self);
    cli_release_port(self);
    for (size_t i = 0; i < state->n_ranks; i++) {
        topo_buf variables = {0};
        cli_append_worker_variables(&variables, state, i, answers[i]);
        cli_need(variables.failed ? NULL : variables.data);
        cli_keeper_start(&self->keeper, state->ranks[i], &variables, i + 1 == state->n_ranks);
        topo_buf_fini(&variables);
    }
    self->started_attempt = state->attempt;
    self->busy = true;
    self->stopping = false;
    self->unfinished = state->n_ranks;
    self->failure_code = 0;
}

/* Returns false if it should be tried again at once. */
static bool run_attempt(cli_launcher *self) {
    topo_arena arena = {0};
    topo_error error;
    const Topod__V1__GetRankResponse **answers = ask_ranks(self, &arena, &error);
    if (answers)
        start_workers(self, answers);
    else if (error.code != TOPO_UNAVAILABLE && error.code != TOPO_DEADLINE_EXCEEDED)
        cli_leave(self, CLI_EXIT_FAILURE, "%s", error.message);
    topo_arena_fini(&arena);
    return answers != NULL;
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
    } else if (self->busy) {
        if (!self->stopping)
            cli_board_say(&self->board, "stopping the workers: %s", state->run->cause);
        cli_stop_workers(self, SIGTERM);
    } else if (state->step == TOPOD__V1__STEP__STEP_RUN && state->n_ranks > 0) {
        return run_attempt(self);
    } else if (state->attempt != self->ready_attempt) {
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
    if (self->busy || self->leaving) {
        self->waiting_since_ms = CLIENT_FOREVER;
        cli_board_set(&self->board, "%s", "");
        return CLIENT_FOREVER;
    }
    const char *what;
    uint64_t now = topo_monotonic_ms(), limit_ms = describe_wait(self, &what);
    self->waiting_since_ms =
        limit_ms == CLIENT_FOREVER ? CLIENT_FOREVER : TOPO_MIN(self->waiting_since_ms, now);
    if (limit_ms != CLIENT_FOREVER && now - self->waiting_since_ms >= limit_ms) {
        if (self->state && awaits_verdict(self) && self->unfinished == 0) {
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
