/* The launcher's state, and what it does about that. launcher.c feeds it with events. */
#pragma once

#include "client/cli/launch/board.h"
#include "client/cli/launch/check.h"
#include "client/cli/launch/launcher.h"
#include "client/cli/launch/port.h"
#include "client/cli/launch/signals.h"
#include "client/lib/follow.h"

typedef struct {
    cli_context *cli;
    const cli_launch_options *options;
    client_follower *follower;
    cli_signals signals;
    cli_ports ports;
    cli_board board;

    /* The daemon's latest word; NULL before its first. */
    const Topod__V1__JoinResponse *state;
    topo_arena state_arena;
    bool troubled; /* it is out of reach, because of: */
    topo_error trouble;
    uint64_t waiting_since_ms; /* CLIENT_FOREVER unless it is in a wait that has a limit */

    cli_check *check; /* while it runs */
    uint64_t checked_attempt, ready_attempt, started_attempt;
    /* Of the attempt that was started last: */
    cli_workers *workers; /* NULL unless some process is alive */
    bool stopping;        /* they have been told to stop, so how they exit is no news */
    bool succeeded;
    int failure_code; /* of the first worker that failed, or 0 */

    bool leaving;     /* as soon as it is not busy, with the context's error and exit code */
    int leave_signal; /* if a signal is the reason */
} cli_launcher;

/* Does what the daemon's latest word asks for, unless that is done. Returns false if it should be
 * called again at once. */
bool cli_take_step(cli_launcher *self);

/* Keeps the live line up to date, and gives up a wait that is too long. Returns when it next has
 * something to do. */
uint64_t cli_mind_wait(cli_launcher *self);

/* Stops the workers and then exits. The first reason stands; that of a success is not shown. */
void cli_leave(cli_launcher *self, int exit_code, const char *format, ...) TOPO_PRINTF(3, 4);

/* Does nothing if they have been told already. */
void cli_stop_workers(cli_launcher *self, int signal_number);

/* Tells the daemon how the attempt has ended here: well, if there is no `failure`. */
void cli_report_end(cli_launcher *self, const cli_failure *failure);
