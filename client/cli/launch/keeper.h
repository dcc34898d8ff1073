/* The keeper: the process between exec and its workers, which sees to it that none outlives exec.
 *
 *   topoctl exec ==socket== topod-keeper --+-- worker -- its children
 *                                          +-- worker
 *
 * However exec dies, the socket closes, and the keeper kills all that is below it. It has a session
 * and a name of its own, so that what kills exec by group or by name leaves it to do so. Should the
 * keeper die instead, exec does the same.
 *
 * It is forked once, while exec still has one thread and no connection.
 */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buf.h"
#include "base/error.h"

typedef struct {
    pid_t pid;
    int fd; /* readable when cli_keeper_next() would not wait */
} cli_keeper;

typedef struct {
    enum {
        CLI_WORKER_EXITED,
        CLI_WORKERS_GONE, /* every worker has exited, and all that they started */
        CLI_KEEPER_LOST,
    } kind;
    uint32_t rank; /* of the worker that exited */
    int status;    /* as from wait() */
} cli_keeper_event;

/* Workers will run `program`, with this process's present environment and the signal mask `mask`.
 * Those that are told to stop are killed after `patience_ms`. */
TOPO_MUST_USE bool cli_keeper_init(cli_keeper *keeper, char **program, const sigset_t *mask,
                                   uint64_t patience_ms, topo_error *error);

/* Returns once the keeper and everything below it are gone. */
void cli_keeper_fini(cli_keeper *keeper);

/* Starts a worker, with the "NAME=VALUE" strings in `variables` added to its environment.
 * `last` says that no more will be started before CLI_WORKERS_GONE. */
void cli_keeper_start(cli_keeper *keeper, uint32_t rank, const topo_buf *variables, bool last);

/* Sends a signal to the workers. The children of workers get only SIGSTOP and SIGCONT. */
void cli_keeper_signal(cli_keeper *keeper, int signal_number);

/* Sends a signal to the workers and all their children, and kills what outlasts the patience. */
void cli_keeper_stop(cli_keeper *keeper, int signal_number);

cli_keeper_event cli_keeper_next(cli_keeper *keeper);
