#include "client/cli/launch/keeper.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/launch/descendants.h"
#include "client/cli/launch/keeping.h"

bool cli_keeper_init(cli_keeper *keeper, const cli_keeper_options *options, topo_error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0)
        return topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "cannot make a socket: %s",
                         strerror(errno));
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    *keeper = (cli_keeper){.pid = fork(), .fd = ends[0]};
    if (keeper->pid == 0)
        cli_keep_processes(ends[1], options);
    if (keeper->pid < 0) {
        topo_error_set(error, TOPO_RESOURCE_EXHAUSTED, "cannot fork: %s", strerror(errno));
        close(ends[0]);
    } else {
        cli_spare_child(keeper->pid, true);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    close(ends[1]);
    return keeper->pid > 0;
}

void cli_keeper_fini(cli_keeper *keeper) {
    close(keeper->fd);
    int status = -1;
    kill(keeper->pid, SIGCONT);
    waitpid(keeper->pid, &status, 0);
    cli_spare_child(keeper->pid, false);
    if (status != 0)
        cli_kill_descendants();
}

/* A keeper that has died shows as CLI_KEEPER_LOST. */
static void send_order(cli_keeper *keeper, cli_keeper_order order) {
    send(keeper->fd, &order, sizeof order, MSG_NOSIGNAL);
}

void cli_keeper_signal(cli_keeper *keeper, int signal_number) {
    send_order(keeper, (cli_keeper_order){CLI_ORDER_SIGNAL, signal_number});
}

void cli_keeper_stop(cli_keeper *keeper, int signal_number) {
    send_order(keeper, (cli_keeper_order){CLI_ORDER_STOP, signal_number});
}

void cli_keeper_renew(cli_keeper *keeper, uint64_t lease_ms) {
    send_order(keeper, (cli_keeper_order){CLI_ORDER_RENEW, .lease_ms = lease_ms});
}

cli_keeper_event cli_keeper_next(cli_keeper *keeper) {
    cli_keeper_event event;
    ssize_t size = recv(keeper->fd, &event, sizeof event, 0);
    if (size != sizeof event)
        event.kind = size < 0 && errno == EAGAIN ? CLI_KEEPER_NO_NEWS : CLI_KEEPER_LOST;
    return event;
}
