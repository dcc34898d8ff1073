#include "client/cli/launch/launcher.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/cli/launch/steps.h"

/* A second signal kills the workers, unless it follows so closely that it is the same one, sent to
 * both the process and its group as `timeout` does. */
#define ECHO_MS 250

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
    if (self->busy && self->troubled && !was_troubled)
        cli_board_say(&self->board, "lost the daemon; the workers carry on: %s",
                      self->trouble.message);
    else if (self->busy && was_troubled && !self->troubled)
        cli_board_say(&self->board, "the daemon is back");
}

static void on_worker_exit(cli_launcher *self, uint32_t rank, int status) {
    int code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    /* The answer to a signal that was passed on is the worker's to give. */
    if (self->leave_signal && code != 0 && !self->failure_code)
        self->cli->exit_code = self->failure_code = code;
    if (self->stopping)
        return;
    if (code == 0) {
        if (--self->unfinished == 0)
            cli_report_end(self, NULL, 0);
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
    cli_report_end(self, cause, code);
    cli_stop_workers(self, SIGTERM);
}

static void on_keeper(cli_launcher *self) {
    cli_keeper_event event = cli_keeper_next(&self->keeper);
    if (event.kind == CLI_WORKER_EXITED) {
        on_worker_exit(self, event.rank, event.status);
        return;
    }
    if (event.kind == CLI_KEEPER_LOST) {
        const char *cause = "the process that keeps the workers has died";
        if (self->busy && !self->stopping)
            cli_report_end(self, cause, CLI_EXIT_FAILURE);
        cli_leave(self, CLI_EXIT_FAILURE, "%s", cause);
    }
    self->busy = false;
}

static void on_stop_signal(cli_launcher *self, int number) {
    uint64_t now = topo_monotonic_ms();
    if (self->signalled_ms) {
        if (now - self->signalled_ms >= ECHO_MS)
            cli_keeper_stop(&self->keeper, SIGKILL);
        return;
    }
    char cause[128];
    snprintf(cause, sizeof cause, "topoctl exec got signal %d (%s)", number, strsignal(number));
    if (self->busy && !self->stopping && self->unfinished > 0)
        cli_report_end(self, cause, 128 + number);
    self->signalled_ms = now;
    self->leave_signal = self->leaving ? 0 : number;
    cli_leave(self, 128 + number, "stopped by signal %d (%s)", number, strsignal(number));
}

static void on_signal(cli_launcher *self) {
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

static void run_loop(cli_launcher *self) {
    for (;;) {
        bool settled = cli_take_step(self);
        uint64_t until_ms = cli_mind_wait(self);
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
    cli_launcher self = {.cli = cli,
                         .options = options,
                         .signal_fd = catch_signals(&mask),
                         .port_fd = -1,
                         .waiting_since_ms = CLIENT_FOREVER};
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
    cli_release_port(&self);
    close(self.signal_fd);
    topo_arena_fini(&self.state_arena);
    return self.leaving && cli->exit_code == 0;
}
