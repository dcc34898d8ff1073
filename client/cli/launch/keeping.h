/* The keeper's own side of keeper.h. */
#pragma once

#include "client/cli/launch/keeper.h"

/* A message from exec. */
typedef struct {
    enum {
        CLI_ORDER_SIGNAL,
        CLI_ORDER_STOP,
        CLI_ORDER_RENEW
    } kind;
    int signal_number;
    uint64_t lease_ms;
} cli_keeper_order;

/* Starts the processes, and keeps them until the socket closes. Every signal must be blocked. */
_Noreturn void cli_keep_processes(int socket, const cli_keeper_options *options);
