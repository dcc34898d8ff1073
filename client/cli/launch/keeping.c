#include "client/cli/launch/keeping.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/cli/launch/descendants.h"
#include "client/cli/launch/folders.h"
#include "client/cli/launch/process.h"
#include "client/cli/support/alloc.h"

/* What workers leave behind, such as a `tee`, gets this long to finish by itself. */
#define LINGER_MS 1000
/* A signal that is sent to every process may reach the keeper this long after exec's order to send
 * it, or this long before. */
#define HOLD_MS 200
#define ECHO_MS 2000
/* A keeper that wakes this much later than it meant to was frozen, and so most likely was exec. */
#define TICK_MS 500
#define LATE_MS 2000
#define CATCH_UP_MS 5000
#define NEVER UINT64_MAX

typedef struct {
    uint64_t due_ms;  /* when it is to be sent, or 0 */
    uint64_t seen_ms; /* when the keeper got it, or 0 */
} held_signal;

typedef struct {
    int fd;
    const cli_keeper_options *options;
    uint64_t now_ms;
    pid_t *pids; /* 0 once it has exited */
    size_t alive;
    topo_buf unsent; /* events, since exec may not be reading */
    held_signal signals[SIGSYS];
    int stop_signal; /* the last that they were to be stopped with, or 0 */
    bool suspended, all_gone;
    uint64_t kill_ms, lease_end_ms;
} keeper;

static uint64_t after(const keeper *self, uint64_t ms) {
    return ms < NEVER - self->now_ms ? self->now_ms + ms : NEVER;
}

static void tell(keeper *self, cli_keeper_event event) {
    topo_buf_append(&self->unsent, &event, sizeof event);
}

static void stop(keeper *self, int number) {
    if (self->stop_signal && number != SIGKILL)
        return;
    self->stop_signal = number;
    self->kill_ms = number == SIGKILL ? 0 : after(self, HOLD_MS + self->options->patience_ms);
    self->signals[number].due_ms = number == SIGKILL ? 0 : after(self, HOLD_MS);
}

static void give_time_to_catch_up(keeper *self) {
    self->lease_end_ms = TOPO_MAX(self->lease_end_ms, after(self, CATCH_UP_MS));
}

static void obey(keeper *self, cli_keeper_order order) {
    int number = order.signal_number;
    if (order.kind == CLI_ORDER_RENEW) {
        self->lease_end_ms = after(self, order.lease_ms);
    } else if (order.kind == CLI_ORDER_STOP) {
        stop(self, number);
    } else if (number != SIGSTOP && number != SIGCONT) {
        if (!self->signals[number].due_ms)
            self->signals[number].due_ms = after(self, HOLD_MS);
    } else if (self->suspended != (number == SIGSTOP)) {
        self->suspended = !self->suspended;
        cli_signal_descendants(number);
        give_time_to_catch_up(self);
    }
}

static void send_signal(keeper *self, int number) {
    held_signal held = self->signals[number];
    self->signals[number] = (held_signal){0};
    if (held.seen_ms && held.seen_ms + ECHO_MS + HOLD_MS >= held.due_ms) {
        /* They have it already. */
    } else if (number == self->stop_signal) {
        cli_signal_descendants(number);
    } else {
        for (size_t i = 0; i < self->options->count; i++)
            if (self->pids[i])
                kill(self->pids[i], number);
    }
    /* A process that is stopped would sit on the signal until it is killed. */
    if (number == self->stop_signal)
        cli_signal_descendants(SIGCONT);
}

static void mind_lease(keeper *self) {
    if (self->now_ms < self->lease_end_ms || self->suspended || self->stop_signal || !self->alive)
        return;
    tell(self, (cli_keeper_event){CLI_KEEPER_LEASE_ENDED});
    stop(self, SIGTERM);
    const char *notice = self->options->lease_notice;
    if (notice && poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, 0) > 0) {
        ssize_t written = write(STDERR_FILENO, notice, strlen(notice));
        (void)written;
    }
}

/* Reports the workers that have exited. Returns whether any process is left. */
static bool reap(keeper *self) {
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        for (uint32_t i = 0; i < self->options->count; i++) {
            if (self->pids[i] != pid)
                continue;
            tell(self, (cli_keeper_event){CLI_KEEPER_EXITED, i, status});
            self->pids[i] = 0;
            self->alive--;
        }
    }
    return pid == 0;
}

/* Does what is due, and returns when there is more to do. */
static uint64_t tend(keeper *self) {
    if (self->all_gone)
        return NEVER;
    bool any_left = reap(self);
    if (!any_left || self->now_ms >= self->kill_ms) {
        if (any_left && self->stop_signal && self->stop_signal != SIGKILL)
            tell(self, (cli_keeper_event){CLI_KEEPER_OUT_OF_PATIENCE});
        cli_kill_descendants();
        tell(self, (cli_keeper_event){CLI_KEEPER_ALL_GONE});
        self->all_gone = true;
        return NEVER;
    }
    mind_lease(self);
    if (!self->alive && !self->stop_signal) {
        self->kill_ms = TOPO_MIN(self->kill_ms, after(self, LINGER_MS));
    } else if (!self->alive && self->stop_signal != SIGTERM) {
        /* Only the workers' children are left, and a script's background jobs ignore SIGINT. */
        self->signals[self->stop_signal = SIGTERM].due_ms = self->now_ms;
    }
    uint64_t next_ms = TOPO_MIN(self->kill_ms, after(self, TICK_MS));
    for (int number = 1; number < SIGSYS; number++) {
        uint64_t due_ms = self->signals[number].due_ms;
        if (due_ms > self->now_ms)
            next_ms = TOPO_MIN(next_ms, due_ms);
        else if (due_ms)
            send_signal(self, number);
    }
    return next_ms;
}

/* False once exec is gone. */
static bool talk(keeper *self, uint64_t until_ms, int signal_fd) {
    while (self->unsent.size && send(self->fd, self->unsent.data, sizeof(cli_keeper_event), 0) > 0)
        topo_buf_consume(&self->unsent, sizeof(cli_keeper_event));
    struct pollfd waits[] = {{self->fd, self->unsent.size ? POLLIN | POLLOUT : POLLIN},
                             {signal_fd, POLLIN}};
    poll(waits, TOPO_COUNT(waits), until_ms == NEVER ? -1 : (int)(until_ms - self->now_ms));
    self->now_ms = topo_monotonic_ms();
    if (self->now_ms > until_ms && self->now_ms - until_ms > LATE_MS)
        give_time_to_catch_up(self);

    for (struct signalfd_siginfo info; read(signal_fd, &info, sizeof info) > 0;)
        if (info.ssi_signo < SIGSYS)
            self->signals[info.ssi_signo].seen_ms = self->now_ms;
    cli_keeper_order order;
    ssize_t size;
    while ((size = recv(self->fd, &order, sizeof order, 0)) == sizeof order)
        obey(self, order);
    return size < 0 && errno == EAGAIN && !self->unsent.failed;
}

static void start(keeper *self) {
    for (uint32_t i = 0; i < self->options->count; i++) {
        pid_t pid = cli_spawn(&self->options->processes[i]);
        if (pid < 0) {
            tell(self, (cli_keeper_event){CLI_KEEPER_EXITED, i, W_EXITCODE(126, 0)});
            break;
        }
        self->pids[i] = pid;
        self->alive++;
    }
}

void cli_keep_processes(int socket, const cli_keeper_options *options) {
    keeper self = {socket, options, .kill_ms = NEVER, .lease_end_ms = NEVER};
    self.pids = cli_need(calloc(options->count, sizeof *self.pids));
    if (!cli_adopt_orphans(NULL))
        _exit(EXIT_FAILURE);
    cli_become_keeper();
    start(&self);
    cli_close_private_descriptors(socket);

    sigset_t all;
    sigfillset(&all);
    /* What came this early may not have reached every worker. */
    while (sigtimedwait(&all, NULL, &(struct timespec){0}) > 0)
        continue;
    int signal_fd = signalfd(-1, &all, SFD_NONBLOCK);
    self.now_ms = topo_monotonic_ms();
    while (signal_fd >= 0 && talk(&self, tend(&self), signal_fd))
        continue;
    cli_kill_descendants();
    if (options->folder)
        cli_remove_folder(options->folder);
    _exit(EXIT_SUCCESS);
}
