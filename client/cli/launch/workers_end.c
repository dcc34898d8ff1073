/* How workers end, and which of them is to blame. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "client/cli/launch/workers_state.h"
#include "topology/hostlist.h"

/* Python closes its sockets well before it has exited, so the rank at fault may end after those
 * that lost it. It is waited for this long. */
#define BLAME_SECONDS 3

/* Has cli_workers_next() called in so many seconds, or with 0 at once. */
static void wake_in(const cli_workers *self, time_t seconds) {
    timerfd_settime(self->timer_fd, 0, &(struct itimerspec){.it_value = {seconds, 1}}, NULL);
}

static void examine(cli_worker *w) {
    topo_buf tail = {0};
    if (w->err && w->status != CLI_STILL_RUNNING)
        cli_relay_tail(w->err, &tail);
    w->failed =
        w->status != 0 && cli_find_failure(&w->failure, w->rank, w->status, w->error_file, &tail);
    topo_buf_fini(&tail);
}

/* Chooses among those that have failed, and those that are about to. NULL if there is none. */
static const cli_worker *blame(cli_workers *self) {
    const cli_worker *first = NULL;
    for (cli_worker *w = self->all; w < self->all + self->count; w++) {
        if (w->status == CLI_STILL_RUNNING)
            examine(w);
        if (w->failed && (!first || cli_failure_precedes(&w->failure, &first->failure)))
            first = w;
    }
    if ((self->has_failure = first != NULL))
        self->failure = first->failure;
    return first;
}

/* A peer may have been lost only because it had finished, as when its data runs out first. */
static void name_the_finished(cli_workers *self) {
    const cli_worker *w = self->all, *end = w + self->count;
    while (w < end && w->status != 0)
        w++;
    char words[48], *cause = self->failure.cause;
    if (w == end)
        return;
    size_t size =
        (size_t)snprintf(words, sizeof words, "; rank %u had exited with code 0", w->rank);
    memcpy(cause + topo_utf8_trim(cause, TOPO_MIN(strlen(cause), CLI_CAUSE_MAX - size)), words,
           size + 1);
}

static cli_workers_event judge(cli_workers *self) {
    if (self->judged || !self->has_failure)
        return CLI_WORKERS_NO_NEWS;
    self->judged = true;
    self->exit_code = self->failure.exit_code;
    if (self->failure.secondary && !self->stopping)
        name_the_finished(self);
    return CLI_WORKERS_FAILED;
}

static void blame_exec(cli_workers *self, const char *cause) {
    if (self->has_failure)
        return;
    self->has_failure = true;
    self->failure = (cli_failure){.exit_code = 1, CLI_NO_RANK, topo_unix_ms()};
    snprintf(self->failure.cause, sizeof self->failure.cause, "%s", cause);
}

static cli_workers_event on_exit_of(cli_workers *self, cli_worker *w, int status) {
    w->status = status;
    self->running--;
    if (self->monitor)
        cli_monitor_exited(self->monitor, (size_t)(w - self->all));
    if (self->stopping && !self->exit_code)
        self->exit_code = cli_exit_code(status);
    if (self->stopping || self->judged)
        return CLI_WORKERS_NO_NEWS;
    examine(w);
    if (w->failed && !self->has_failure)
        wake_in(self, BLAME_SECONDS);
    if (!w->failed && !self->has_failure) {
        self->judged = self->running == 0;
        return self->judged ? CLI_WORKERS_SUCCEEDED : CLI_WORKERS_NO_NEWS;
    }
    const cli_worker *first = blame(self);
    bool certain = first && first->status != CLI_STILL_RUNNING && !first->failure.secondary;
    return certain || self->running == 0 ? judge(self) : CLI_WORKERS_NO_NEWS;
}

static void tell_of_kill(const cli_workers *self) {
    topo_buf ranks = {0}, text = {0};
    for (size_t i = 0; i < self->count; i++)
        if (self->all[i].status == CLI_STILL_RUNNING)
            topo_buf_append(&ranks, &self->all[i].rank, sizeof(uint32_t));
    topo_buf_puts(&text, self->running > 1 ? "ranks " : self->running ? "rank " : "their children");
    topo_append_ranges(&text, (const uint32_t *)(void *)ranks.data, ranks.size / sizeof(uint32_t));
    cli_board_say(self->board,
                  "the workers did not stop within %gs (--stop-timeout); killed %s with SIGKILL",
                  (double)self->options->stop_timeout_ms / 1e3, topo_buf_text(&text));
    topo_buf_fini(&ranks);
    topo_buf_fini(&text);
}

cli_workers_event cli_workers_next(cli_workers *self) {
    uint64_t expiries;
    if (self->last)
        return self->last;
    if (read(self->timer_fd, &expiries, sizeof expiries) > 0)
        return judge(self);
    if (self->monitor && cli_monitor_next(self->monitor))
        return CLI_WORKERS_PROGRESS;
    cli_keeper_event event = cli_keeper_next(&self->keeper);
    switch (event.kind) {
    case CLI_KEEPER_EXITED:
        return on_exit_of(self, &self->all[event.index], event.status);
    case CLI_KEEPER_LEASE_ENDED:
        self->stopping = true;
        blame_exec(self, CLI_LEASE_CAUSE);
        return judge(self);
    case CLI_KEEPER_OUT_OF_PATIENCE:
        tell_of_kill(self);
        return CLI_WORKERS_NO_NEWS;
    case CLI_KEEPER_ALL_GONE:
        wake_in(self, 0);
        self->last = CLI_WORKERS_GONE;
        return judge(self) ? CLI_WORKERS_FAILED : self->last;
    case CLI_KEEPER_LOST:
        blame_exec(self, "the process that keeps the workers has died");
        return self->last = CLI_WORKERS_LOST;
    default:
        return CLI_WORKERS_NO_NEWS;
    }
}

int cli_workers_fd(const cli_workers *self) {
    return self->poll_fd;
}

const cli_failure *cli_workers_failure(const cli_workers *self) {
    return &self->failure;
}

int cli_workers_exit_code(const cli_workers *self) {
    return self->exit_code;
}

void cli_workers_stop(cli_workers *self, int signal_number) {
    /* What finished workers have left behind is about to be killed anyway. */
    if (self->running == 0 && signal_number != SIGKILL)
        return;
    if (!self->stopping && !self->judged) {
        blame(self);
        wake_in(self, 0);
    }
    self->stopping = true;
    cli_keeper_stop(&self->keeper, signal_number);
}

void cli_workers_signal(cli_workers *self, int signal_number) {
    cli_keeper_signal(&self->keeper, signal_number);
}

void cli_workers_renew(cli_workers *self, uint64_t lease_ms) {
    cli_keeper_renew(&self->keeper, lease_ms);
}
