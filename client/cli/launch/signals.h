/* The signals that exec gets, as events. */
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct {
    int fd;           /* readable while cli_signals_next() has something to read */
    uint64_t stop_ms; /* when the first signal to stop came, or 0 */
} cli_signals;

typedef struct {
    enum {
        CLI_SIGNAL_NONE,
        CLI_SIGNAL_STOP,    /* the first of TERM, INT, QUIT and HUP */
        CLI_SIGNAL_KILL,    /* another of those */
        CLI_SIGNAL_PASS_ON, /* USR1 or USR2 */
        CLI_SIGNAL_SUSPEND, /* TSTP: suspend the workers, and then raise(SIGSTOP) */
        CLI_SIGNAL_RESUME,  /* CONT */
    } kind;
    int number;
} cli_signal;

/* Blocks these signals and SIGPIPE for good. Call it before any thread starts that takes signals.
 */
TOPO_MUST_USE bool cli_signals_init(cli_signals *signals, topo_error *error);
void cli_signals_fini(cli_signals *signals);

/* Never waits. */
cli_signal cli_signals_next(cli_signals *signals);
