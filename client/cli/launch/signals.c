#include "client/cli/launch/signals.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"

/* A second signal kills the workers, unless it follows so closely that it is the same one, sent to
 * both the process and its group as `timeout` does. */
#define ECHO_MS 250

bool cli_signals_init(cli_signals *signals, topo_error *error) {
    static const int caught[] = {SIGTERM, SIGINT,  SIGQUIT, SIGUSR1,
                                 SIGUSR2, SIGTSTP, SIGCONT, SIGPIPE};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < TOPO_COUNT(caught); i++)
        sigaddset(&set, caught[i]);
    /* Under nohup, a hang-up is to be ignored. */
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    *signals = (cli_signals){signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK)};
    return signals->fd >= 0 ||
           topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "cannot catch signals: %s", strerror(errno));
}

void cli_signals_fini(cli_signals *signals) {
    close(signals->fd);
}

cli_signal cli_signals_next(cli_signals *signals) {
    struct signalfd_siginfo info;
    if (read(signals->fd, &info, sizeof info) != sizeof info || info.ssi_signo == SIGPIPE)
        return (cli_signal){CLI_SIGNAL_NONE};
    int number = (int)info.ssi_signo;
    if (number == SIGTSTP || number == SIGCONT)
        return (cli_signal){number == SIGTSTP ? CLI_SIGNAL_SUSPEND : CLI_SIGNAL_RESUME, number};
    if (number == SIGUSR1 || number == SIGUSR2)
        return (cli_signal){CLI_SIGNAL_PASS_ON, number};
    uint64_t now = topo_monotonic_ms();
    if (signals->stop_ms)
        return (cli_signal){now - signals->stop_ms < ECHO_MS ? CLI_SIGNAL_NONE : CLI_SIGNAL_KILL,
                            number};
    signals->stop_ms = now;
    return (cli_signal){CLI_SIGNAL_STOP, number};
}
