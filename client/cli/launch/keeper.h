/* A keeper: the process between exec and a set of workers, which sees to it that none outlives
 * exec.
 *
 *   topoctl exec ==socket== topod-keeper --+-- worker -- its children
 *                                          +-- worker
 *
 * However exec dies, the socket closes, and the keeper kills all that is below it. It has a session
 * and a name of its own, so that what kills exec by group or by name leaves it to do so. Should the
 * keeper die instead, exec does the same, if it has called cli_adopt_orphans().
 *
 * So a signal reaches the keeper only when it is sent to every process, as Slurm and systemd do.
 * The workers then have it already. The keeper holds back each signal that it is to send for a
 * moment, and drops it if it gets the same one itself.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/buf.h"
#include "base/error.h"

typedef struct {
    char **argv;
    topo_buf variables;  /* added to exec's own: "NAME=VALUE" strings that each end with a NUL */
    int out, err;        /* its standard output and error; 0 for exec's */
    bool blocks_signals; /* it is to outlast a signal that is sent to every process */
} cli_process;

typedef struct {
    cli_process *processes;
    size_t count;
    uint64_t patience_ms;     /* from a signal to stop until they are killed */
    const char *folder;       /* removed, with all in it, when the keeper ends; or NULL */
    const char *lease_notice; /* a line for stderr, should the lease end; or NULL */
} cli_keeper_options;

typedef struct {
    pid_t pid;
    int fd; /* readable while cli_keeper_next() has an event */
} cli_keeper;

typedef struct {
    enum {
        CLI_KEEPER_NO_NEWS,
        CLI_KEEPER_EXITED,
        CLI_KEEPER_LEASE_ENDED,     /* it is stopping them */
        CLI_KEEPER_OUT_OF_PATIENCE, /* it is killing them */
        CLI_KEEPER_ALL_GONE,        /* all have exited, and all that they started */
        CLI_KEEPER_LOST,
    } kind;
    uint32_t index; /* of the process that exited */
    int status;     /* as from wait() */
} cli_keeper_event;

/* Forks a keeper, which starts the processes. The caller may then free and close what the options
 * hold. Of exec's descriptors, only those that any program would inherit stay open in it. */
TOPO_MUST_USE bool cli_keeper_init(cli_keeper *keeper, const cli_keeper_options *options,
                                   topo_error *error);

/* Returns once the keeper and everything below it are gone. Other keepers are left alone. */
void cli_keeper_fini(cli_keeper *keeper);

/* Sends a signal to the workers. SIGSTOP suspends their children too, and SIGCONT undoes that. */
void cli_keeper_signal(cli_keeper *keeper, int signal_number);

/* Sends a signal to the workers and all their children, and kills what outlasts the patience. Only
 * the first call counts, and one with SIGKILL. */
void cli_keeper_stop(cli_keeper *keeper, int signal_number);

/* Has the keeper stop the workers unless this is called again within `lease_ms`, so that they do
 * not run on below an exec that is frozen. No lease runs while they are suspended, and if the
 * keeper itself was held up, exec gets time to catch up. */
void cli_keeper_renew(cli_keeper *keeper, uint64_t lease_ms);

/* Never waits. */
cli_keeper_event cli_keeper_next(cli_keeper *keeper);
