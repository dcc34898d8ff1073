/* The workers of one attempt on this host: their processes, variables, devices and output, and the
 * verdict on how they ended. Several sets may be alive at once.
 *
 *   start ... at most one of SUCCEEDED and FAILED ... GONE or LOST, free
 */
#pragma once

#include "client/cli/engines/engine.h"
#include "client/cli/launch/board.h"
#include "client/cli/launch/devices.h"
#include "client/cli/launch/failure.h"
#include "client/cli/launch/monitor.h"
#include "client/lib/client.h"
#include "topod/v1/membership_service.pb-c.h"

/* Signals wait while a query does, so one that gets no answer is given up and asked again. */
#define CLI_QUERY_MS 5000

typedef struct cli_workers cli_workers;

/* What all attempts share. It must outlast them. */
typedef struct {
    client_handle *client;
    const char *job;
    char **program;
    const cli_engine *engine; /* or NULL, for a process a rank */
    const cli_devices *devices;
    uint64_t stop_timeout_ms; /* from asking workers to stop to killing them */
    uint64_t hang_timeout_ms; /* 0 if they are not watched for hangs */
    const char *log_dir;      /* or NULL */
    bool tag_output;
} cli_workers_options;

typedef enum {
    CLI_WORKERS_NO_NEWS,
    CLI_WORKERS_PROGRESS,  /* the daemon should hear cli_monitor_progress() again */
    CLI_WORKERS_SUCCEEDED, /* every worker has exited with 0, and none was told to stop */
    CLI_WORKERS_FAILED,    /* see cli_workers_failure(). The others run on until they are stopped */
    CLI_WORKERS_GONE,      /* no process is left */
    CLI_WORKERS_LOST,      /* the same, but because their keeper died */
} cli_workers_event;

/* Asks the daemon about the order's ranks, announces them on the board, and starts a worker for
 * each. Keeps no pointer to `host` or `order`. After UNAVAILABLE or DEADLINE_EXCEEDED, try again;
 * any other error is this host's failure. `*monitor` becomes what watches them for hangs, or NULL.
 * The caller frees that after them, since a verdict may come when they are gone. */
TOPO_MUST_USE cli_workers *cli_workers_start(const cli_workers_options *options, const char *host,
                                             const Topod__V1__ReplicaOrder *order, cli_board *board,
                                             cli_monitor **monitor, topo_error *error);

/* Kills what is left, and returns when that is gone. Harmless for NULL. */
void cli_workers_free(cli_workers *self);

/* Readable while cli_workers_next() has something to do. That never waits. */
int cli_workers_fd(const cli_workers *self);
cli_workers_event cli_workers_next(cli_workers *self);

/* After FAILED or LOST: who is to blame here. A failure that came before a stop is still reported
 * after it. */
const cli_failure *cli_workers_failure(const cli_workers *self);

/* That of the failure or else, once they were told to stop, of the first that did not exit with 0.
 */
int cli_workers_exit_code(const cli_workers *self);

/* Asks them and their children to stop, once however often it is called, and kills them after the
 * time-out. SIGKILL does that at once. */
void cli_workers_stop(cli_workers *self, int signal_number);

/* These two are cli_keeper_signal() and cli_keeper_renew(). The end of a lease is a failure. */
void cli_workers_signal(cli_workers *self, int signal_number);
void cli_workers_renew(cli_workers *self, uint64_t lease_ms);
