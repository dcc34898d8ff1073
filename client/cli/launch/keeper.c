#include "client/cli/launch/keeper.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/cli/framework/print.h"
#include "client/cli/launch/descendants.h"
#include "client/lib/channel.h"

/* What workers leave behind, such as a `tee`, gets this long to finish by itself. */
#define LINGER_MS 1000
#define VARIABLES_MAX 65536
#define NEVER UINT64_MAX

/* A message from exec. One to start a worker is followed by its variables. */
typedef struct {
    enum {
        ORDER_START,
        ORDER_START_LAST,
        ORDER_SIGNAL,
        ORDER_STOP
    } kind;
    uint32_t value; /* a rank or a signal */
} order;

typedef struct {
    pid_t pid;
    uint32_t rank;
} worker;

/* ---- In the keeper ---- */

typedef struct {
    int fd;
    char **program;
    const sigset_t *mask;
    uint64_t patience_ms;
    topo_buf workers; /* those alive */
    bool all_started; /* so the attempt is over once nothing is left */
    bool start_failed;
    int stop_signal;  /* the last that was sent to stop them, or 0 */
    uint64_t kill_ms; /* when whatever is left is killed */
} keeper_state;

static worker *workers_of(const keeper_state *state, size_t *count) {
    *count = state->workers.size / sizeof(worker);
    return (worker *)(void *)state->workers.data;
}

static void tell(const keeper_state *state, cli_keeper_event event) {
    send(state->fd, &event, sizeof event, MSG_NOSIGNAL);
}

static _Noreturn void become_worker(const keeper_state *state, pid_t keeper, char *variables,
                                    size_t size) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != keeper)
        _exit(EXIT_FAILURE);
    /* A group of its own, so that a script's `kill 0` reaches no other rank. */
    setpgid(0, 0);
    /* A shell starts a background job with these ignored, and passing them on would do nothing. */
    signal(SIGINT, SIG_DFL);
    signal(SIGQUIT, SIG_DFL);
    sigprocmask(SIG_SETMASK, state->mask, NULL);
    bool ok = true;
    for (char *at = variables; ok && at < variables + size; at += strlen(at) + 1)
        ok = putenv(at) == 0;
    if (ok)
        execvp(state->program[0], state->program);
    int cause = errno;
    cli_line(stderr, CLI_PLAIN, "topoctl: cannot run %s: %s", state->program[0], strerror(cause));
    _exit(cause == ENOENT ? 127 : 126);
}

static void start_worker(keeper_state *state, uint32_t rank, char *variables, size_t size) {
    worker *added = topo_buf_extend(&state->workers, sizeof *added);
    pid_t keeper = getpid(), pid = added ? fork() : -1;
    if (pid == 0)
        become_worker(state, keeper, variables, size);
    if (pid > 0) {
        *added = (worker){pid, rank};
        return;
    }
    cli_line(stderr, CLI_PLAIN, "topoctl: cannot start rank %u: %s", rank, strerror(errno));
    if (added)
        topo_buf_truncate(&state->workers, state->workers.size - sizeof *added);
    tell(state, (cli_keeper_event){CLI_WORKER_EXITED, rank, W_EXITCODE(126, 0)});
    state->start_failed = true;
}

static void signal_workers(const keeper_state *state, int signal_number) {
    size_t count;
    const worker *workers = workers_of(state, &count);
    if (signal_number == SIGSTOP || signal_number == SIGCONT)
        cli_signal_descendants(signal_number);
    else
        for (size_t i = 0; i < count; i++)
            kill(workers[i].pid, signal_number);
}

static void stop_workers(keeper_state *state, int signal_number) {
    if (!state->all_started)
        return;
    if (!state->stop_signal)
        state->kill_ms = TOPO_MIN(state->kill_ms, client_deadline(state->patience_ms));
    if (signal_number == SIGKILL)
        state->kill_ms = 0;
    state->stop_signal = signal_number;
    cli_signal_descendants(signal_number);
}

/* False once exec is gone. */
static bool obey(keeper_state *state) {
    static struct {
        order head;
        char variables[VARIABLES_MAX];
    } message;
    ssize_t size = recv(state->fd, &message, sizeof message - 1, 0);
    if (size < (ssize_t)sizeof(order))
        return false;
    uint32_t value = message.head.value;
    if (message.head.kind == ORDER_SIGNAL) {
        signal_workers(state, (int)value);
    } else if (message.head.kind == ORDER_STOP) {
        stop_workers(state, (int)value);
    } else {
        if (!state->start_failed)
            start_worker(state, value, message.variables, (size_t)size - sizeof(order));
        state->all_started = message.head.kind == ORDER_START_LAST;
    }
    return true;
}

/* Reports the workers that have exited. Returns whether any process is left. */
static bool reap(keeper_state *state) {
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        size_t count;
        worker *workers = workers_of(state, &count);
        for (size_t i = 0; i < count; i++) {
            if (workers[i].pid != pid)
                continue;
            tell(state, (cli_keeper_event){CLI_WORKER_EXITED, workers[i].rank, status});
            workers[i] = workers[count - 1];
            topo_buf_truncate(&state->workers, state->workers.size - sizeof *workers);
            break;
        }
    }
    return pid == 0;
}

static void tidy(keeper_state *state) {
    /* exec reads nothing while it sends its starts, so reports would fill the socket. */
    if (!state->all_started)
        return;
    bool any_left = reap(state);
    uint64_t now = topo_monotonic_ms();
    if (!any_left || now >= state->kill_ms) {
        cli_kill_descendants();
        topo_buf_fini(&state->workers);
        state->all_started = state->start_failed = false;
        state->stop_signal = 0;
        state->kill_ms = NEVER;
        tell(state, (cli_keeper_event){.kind = CLI_WORKERS_GONE});
    } else if (state->workers.size == 0) {
        /* Only the workers' children are left. A script's background jobs ignore SIGINT. */
        if (!state->stop_signal)
            state->kill_ms = TOPO_MIN(state->kill_ms, now + LINGER_MS);
        else if (state->stop_signal != SIGTERM)
            stop_workers(state, SIGTERM);
    }
}

static _Noreturn void keep(keeper_state *state) {
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    setsid();
    prctl(PR_SET_NAME, "topod-keeper");
    struct pollfd waits[] = {{.fd = state->fd, .events = POLLIN},
                             {.fd = signalfd(-1, &signals, SFD_CLOEXEC), .events = POLLIN}};
    for (bool alive = waits[1].fd >= 0 && cli_adopt_orphans(NULL); alive; tidy(state)) {
        uint64_t left_ms = state->kill_ms - TOPO_MIN(topo_monotonic_ms(), state->kill_ms);
        poll(waits, TOPO_COUNT(waits), (int)TOPO_MIN(left_ms, (uint64_t)INT_MAX));
        struct signalfd_siginfo ignored;
        alive = (!waits[0].revents || obey(state)) &&
                (!waits[1].revents || read(waits[1].fd, &ignored, sizeof ignored) > 0);
    }
    cli_kill_descendants();
    _exit(EXIT_SUCCESS);
}

/* ---- In exec ---- */

bool cli_keeper_init(cli_keeper *keeper, char **program, const sigset_t *mask, uint64_t patience_ms,
                     topo_error *error) {
    if (!cli_adopt_orphans(error))
        return false;
    signal(SIGCHLD, SIG_DFL);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "cannot make a socket: %s",
                         strerror(errno));
    *keeper = (cli_keeper){.pid = fork(), .fd = ends[0]};
    if (keeper->pid == 0) {
        close(ends[0]);
        keep(&(keeper_state){ends[1], program, mask, patience_ms, .kill_ms = NEVER});
    }
    if (keeper->pid < 0) {
        topo_error_set(error, TOPO_RESOURCE_EXHAUSTED, "cannot fork: %s", strerror(errno));
        close(ends[0]);
    }
    close(ends[1]);
    return keeper->pid > 0;
}

void cli_keeper_fini(cli_keeper *keeper) {
    close(keeper->fd);
    int status = 0;
    waitpid(keeper->pid, &status, 0);
    if (status != 0)
        cli_kill_descendants();
}

/* A failure shows as CLI_KEEPER_LOST. */
static void send_order(cli_keeper *keeper, order head, const topo_buf *variables) {
    struct iovec parts[] = {{&head, sizeof head}, {variables->data, variables->size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = TOPO_COUNT(parts)};
    if (variables->size >= VARIABLES_MAX || sendmsg(keeper->fd, &message, MSG_NOSIGNAL) < 0)
        shutdown(keeper->fd, SHUT_RDWR);
}

void cli_keeper_start(cli_keeper *keeper, uint32_t rank, const topo_buf *variables, bool last) {
    send_order(keeper, (order){last ? ORDER_START_LAST : ORDER_START, rank}, variables);
}

void cli_keeper_signal(cli_keeper *keeper, int signal_number) {
    send_order(keeper, (order){ORDER_SIGNAL, (uint32_t)signal_number}, &(topo_buf){0});
}

void cli_keeper_stop(cli_keeper *keeper, int signal_number) {
    send_order(keeper, (order){ORDER_STOP, (uint32_t)signal_number}, &(topo_buf){0});
}

cli_keeper_event cli_keeper_next(cli_keeper *keeper) {
    cli_keeper_event event;
    if (recv(keeper->fd, &event, sizeof event, 0) != sizeof event)
        event.kind = CLI_KEEPER_LOST;
    return event;
}
