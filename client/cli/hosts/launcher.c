#include "client/cli/hosts/launcher.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/cli/hosts/board.h"
#include "client/cli/hosts/environment.h"
#include "client/cli/hosts/keeper.h"
#include "client/cli/hosts/port.h"
#include "client/lib/follow.h"
#include "client/lib/message.h"
#include "topology/hostlist.h"

/* Signals wait while a query does, so one that gets no answer is given up and asked again. */
#define QUERY_MS 5000
#define NEVER UINT64_MAX

typedef struct {
    cli_context *cli;
    const cli_launch_options *options;
    client_follower *follower;
    cli_keeper keeper;
    int signal_fd, port_fd;
    cli_board board;

    /* The daemon's latest word; NULL before its first. */
    const Topod__V1__JoinResponse *state;
    topo_arena state_arena;
    bool troubled; /* it is out of reach, because of: */
    topo_error trouble;
    uint64_t waiting_since_ms; /* NEVER unless it is in a wait that has a limit */

    uint64_t ready_attempt, started_attempt;
    /* Of the attempt that was started last: */
    bool busy;     /* some process is alive */
    bool stopping; /* they have been told to stop, so how they exit is no news */
    size_t unfinished;
    int failure_code; /* of the first worker that failed, or 0 */

    bool leaving;     /* as soon as it is not busy, with the context's error and exit code */
    int leave_signal; /* if a signal is the reason */
} launcher;

static void stop_workers(launcher *self, int signal_number) {
    if (self->busy && !self->stopping)
        cli_keeper_stop(&self->keeper, signal_number);
    self->stopping = true;
}

/* The first reason stands. An `exit_code` of 0 is a success, and its message is not shown. */
static void leave(launcher *self, int exit_code, const char *format, ...) TOPO_PRINTF(3, 4);
static void leave(launcher *self, int exit_code, const char *format, ...) {
    if (self->leaving)
        return;
    self->leaving = true;
    self->cli->exit_code = exit_code;
    va_list args;
    va_start(args, format);
    topo_error_setv(&self->cli->error, TOPO_ABORTED, format, args);
    va_end(args);
    stop_workers(self, self->leave_signal ? self->leave_signal : SIGTERM);
}

static void report(launcher *self, Topod__V1__WorkerReport *message) {
    topo_error error;
    if (!client_follower_report(self->follower, message, &error))
        leave(self, CLI_EXIT_FAILURE, "%s", error.message);
}

/* Tells the daemon how the attempt ended here: well if there is no `cause`. */
static void report_end(launcher *self, const char *cause, int exit_code) {
    Topod__V1__WorkerReport message = TOPOD__V1__WORKER_REPORT__INIT;
    message.attempt = self->started_attempt;
    message.state = cause ? TOPOD__V1__WORKER_STATE__WORKER_STATE_FAILED
                          : TOPOD__V1__WORKER_STATE__WORKER_STATE_SUCCEEDED;
    message.cause = (char *)(cause ? cause : "");
    message.exit_code = (uint32_t)exit_code;
    report(self, &message);
}

/* ---- Steps ---- */

static void release_port(launcher *self) {
    if (self->port_fd >= 0)
        close(self->port_fd);
    self->port_fd = -1;
}

static void get_ready(launcher *self) {
    topo_error error;
    uint16_t port = self->options->master_port;
    release_port(self);
    if (port == 0 && (self->port_fd = cli_reserve_port(&port, &error)) < 0) {
        leave(self, CLI_EXIT_FAILURE, "%s", error.message);
        return;
    }
    Topod__V1__WorkerReport message = TOPOD__V1__WORKER_REPORT__INIT;
    message.attempt = self->ready_attempt = self->state->attempt;
    message.state = TOPOD__V1__WORKER_STATE__WORKER_STATE_READY;
    message.master_port = port;
    report(self, &message);
}

/* Asks about each of the host's ranks. NULL on failure. */
static const Topod__V1__GetRankResponse **ask_ranks(launcher *self, topo_arena *arena,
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

static void announce(launcher *self) {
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

static void start_workers(launcher *self, const Topod__V1__GetRankResponse **answers) {
    const Topod__V1__JoinResponse *state = self->state;
    announce(self);
    release_port(self);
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
static bool run_attempt(launcher *self) {
    topo_arena arena = {0};
    topo_error error;
    const Topod__V1__GetRankResponse **answers = ask_ranks(self, &arena, &error);
    if (answers)
        start_workers(self, answers);
    else if (error.code != TOPO_UNAVAILABLE && error.code != TOPO_DEADLINE_EXCEEDED)
        leave(self, CLI_EXIT_FAILURE, "%s", error.message);
    topo_arena_fini(&arena);
    return answers != NULL;
}

/* Returns false if it should be called again at once. */
static bool take_step(launcher *self) {
    const Topod__V1__JoinResponse *state = self->state;
    if (!state || self->leaving)
        return true;
    if (state->step == TOPOD__V1__STEP__STEP_FINISH) {
        leave(self, 0, "finished");
    } else if (state->step == TOPOD__V1__STEP__STEP_FAIL) {
        uint32_t code = self->failure_code ? (uint32_t)self->failure_code : state->run->exit_code;
        leave(self, code > 0 && code < 256 ? (int)code : CLI_EXIT_FAILURE, "job %s failed: %s",
              self->options->join->job, state->run->cause);
    } else if (state->attempt <= self->started_attempt) {
        /* It has been started. A replica that lags may still be calling for it. */
    } else if (self->busy) {
        if (!self->stopping)
            cli_board_say(&self->board, "stopping the workers: %s", state->run->cause);
        stop_workers(self, SIGTERM);
    } else if (state->step == TOPOD__V1__STEP__STEP_RUN && state->n_ranks > 0) {
        return run_attempt(self);
    } else if (state->attempt != self->ready_attempt) {
        get_ready(self);
    }
    return true;
}

/* ---- Waiting ---- */

/* Whether its workers have ended by themselves, and the daemon has asked for nothing since. */
static bool awaits_verdict(const launcher *self) {
    return self->started_attempt > 0 && self->state->attempt <= self->started_attempt;
}

/* How long the present wait may last, and what it is for. */
static uint64_t describe_wait(launcher *self, const char **what) {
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
        return state->step == TOPOD__V1__STEP__STEP_RUN ? NEVER : options->wait_ms;
    } else {
        *what = client_string(&state->base, "readiness.summary");
    }
    return standing_by ? NEVER : options->wait_ms;
}

/* Keeps the live line and the deadline up to date. Returns when it next has something to do. */
static uint64_t mind_wait(launcher *self) {
    if (self->busy || self->leaving) {
        self->waiting_since_ms = NEVER;
        cli_board_set(&self->board, "%s", "");
        return NEVER;
    }
    const char *what;
    uint64_t now = topo_monotonic_ms(), limit_ms = describe_wait(self, &what);
    self->waiting_since_ms = limit_ms == NEVER ? NEVER : TOPO_MIN(self->waiting_since_ms, now);
    if (limit_ms != NEVER && now - self->waiting_since_ms >= limit_ms) {
        if (self->state && awaits_verdict(self) && self->unfinished == 0) {
            cli_board_say(&self->board, "the workers succeeded, but that is not recorded: %s",
                          what);
            leave(self, 0, "finished");
        }
        leave(self, self->failure_code ? self->failure_code : CLI_EXIT_FAILURE,
              "gave up on job %s after %gs: %s", self->options->join->job, (double)limit_ms / 1e3,
              what);
        return now;
    }
    /* An answer that is about to come needs no line. */
    bool verdict_due = self->state && awaits_verdict(self) && !self->troubled;
    if ((self->state || self->troubled) && !verdict_due)
        cli_board_set(&self->board, "%s: %s",
                      self->state && self->state->spare ? "standing by as a spare" : "waiting",
                      what);
    uint64_t redraw_ms = cli_board_draw(&self->board, now);
    return limit_ms == NEVER ? redraw_ms : TOPO_MIN(redraw_ms, self->waiting_since_ms + limit_ms);
}

/* ---- Events ---- */

static void on_daemon(launcher *self) {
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
        leave(self, CLI_EXIT_FAILURE, "%s", error.message);
        return;
    }
    bool was_troubled = self->troubled;
    self->troubled = client_follower_trouble(self->follower, &self->trouble);
    if (self->busy && self->troubled && !was_troubled)
        cli_board_say(&self->board, "lost the daemon; the workers carry on: %s",
                      self->trouble.message);
    else if (self->busy && was_troubled && !self->troubled)
        cli_board_say(&self->board, "the daemon is back");
}

static void on_worker_exit(launcher *self, uint32_t rank, int status) {
    int code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    /* The answer to a signal that was passed on is the worker's to give. */
    if (self->leave_signal && code != 0 && !self->failure_code)
        self->cli->exit_code = self->failure_code = code;
    if (self->stopping)
        return;
    if (code == 0) {
        if (--self->unfinished == 0)
            report_end(self, NULL, 0);
        return;
    }
    char cause[128];
    if (WIFSIGNALED(status))
        snprintf(cause, sizeof cause, "rank %u was killed by signal %d (%s)", rank,
                 WTERMSIG(status), strsignal(WTERMSIG(status)));
    else
        snprintf(cause, sizeof cause, "rank %u exited with code %d", rank, code);
    cli_board_say(&self->board, "%s", cause);
    self->failure_code = code;
    report_end(self, cause, code);
    stop_workers(self, SIGTERM);
}

static void on_keeper(launcher *self) {
    cli_keeper_event event = cli_keeper_next(&self->keeper);
    if (event.kind == CLI_WORKER_EXITED) {
        on_worker_exit(self, event.rank, event.status);
        return;
    }
    if (event.kind == CLI_KEEPER_LOST) {
        const char *cause = "the process that keeps the workers has died";
        if (self->busy && !self->stopping)
            report_end(self, cause, CLI_EXIT_FAILURE);
        leave(self, CLI_EXIT_FAILURE, "%s", cause);
    }
    self->busy = false;
}

static void on_stop_signal(launcher *self, int number) {
    if (self->leave_signal) {
        cli_keeper_stop(&self->keeper, SIGKILL);
        return;
    }
    char cause[128];
    snprintf(cause, sizeof cause, "topoctl exec got signal %d (%s)", number, strsignal(number));
    if (self->busy && !self->stopping && self->unfinished > 0)
        report_end(self, cause, 128 + number);
    self->leave_signal = number;
    leave(self, 128 + number, "stopped by signal %d (%s)", number, strsignal(number));
}

static void on_signal(launcher *self) {
    struct signalfd_siginfo info;
    if (read(self->signal_fd, &info, sizeof info) != sizeof info)
        return;
    int number = (int)info.ssi_signo;
    if (number == SIGTSTP) {
        cli_keeper_signal(&self->keeper, SIGSTOP);
        raise(SIGSTOP);
    } else if (number == SIGUSR1 || number == SIGUSR2 || number == SIGCONT) {
        cli_keeper_signal(&self->keeper, number);
    } else if (number != SIGPIPE) {
        on_stop_signal(self, number);
    }
}

static void run_loop(launcher *self) {
    for (;;) {
        bool settled = take_step(self);
        uint64_t until_ms = mind_wait(self);
        if (self->leaving && !self->busy)
            return;
        uint64_t left_ms = settled ? until_ms - TOPO_MIN(topo_monotonic_ms(), until_ms) : 0;
        struct pollfd waits[] = {
            {.fd = self->signal_fd, .events = POLLIN},
            {.fd = self->keeper.fd, .events = POLLIN},
            {.fd = self->leaving ? -1 : client_follower_fd(self->follower), .events = POLLIN},
        };
        poll(waits, TOPO_COUNT(waits), (int)TOPO_MIN(left_ms, (uint64_t)INT_MAX));
        if (waits[0].revents)
            on_signal(self);
        if (waits[1].revents)
            on_keeper(self);
        if (waits[2].revents)
            on_daemon(self);
    }
}

/* Has signals arrive through a descriptor. `*before` is the mask that workers should get. */
static int catch_signals(sigset_t *before) {
    static const int caught[] = {SIGTERM, SIGINT,  SIGQUIT, SIGUSR1,
                                 SIGUSR2, SIGTSTP, SIGCONT, SIGPIPE};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < TOPO_COUNT(caught); i++)
        sigaddset(&signals, caught[i]);
    /* Under nohup, a hang-up is to be ignored. */
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, before);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

bool cli_launch(cli_context *cli, const cli_launch_options *options) {
    sigset_t mask;
    launcher self = {.cli = cli,
                     .options = options,
                     .signal_fd = catch_signals(&mask),
                     .port_fd = -1,
                     .waiting_since_ms = NEVER};
    if (self.signal_fd < 0)
        return cli_fail(cli, "cannot catch signals: %s", strerror(errno));
    bool ok =
        cli_keeper_init(&self.keeper, cli->program, &mask, options->stop_timeout_ms, &cli->error);
    if (ok) {
        client_follow_options follow = {.job_wait_ms = options->job_wait_ms, .find_address = true};
        self.follower = client_follow(cli->client, &options->join->base, follow, &cli->error);
        if (self.follower)
            run_loop(&self);
        cli_board_set(&self.board, "%s", "");
        /* The host is present for as long as it may have a process. */
        cli_keeper_fini(&self.keeper);
        client_follower_free(self.follower);
    }
    release_port(&self);
    close(self.signal_fd);
    topo_arena_fini(&self.state_arena);
    return self.leaving && cli->exit_code == 0;
}
