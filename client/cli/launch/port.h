/* The TCP ports that a host offers for one world's attempt, kept free until its workers start. */
#pragma once

#include "client/cli/launch/engine.h"

/* All zeros holds none. */
typedef struct {
    uint32_t engine[CLI_ENGINE_PORTS];
    int fds[1 + CLI_ENGINE_PORTS];
    size_t held;
} cli_ports;

/* Which world the ports are for. */
typedef struct {
    uint16_t master_port; /* the user's, or 0 */
    bool independent;     /* it is a replica */
    uint32_t position; /* among the host's worlds, which count up from a port that the user gave */
} cli_port_wish;

/* Gives up what `ports` holds, chooses anew, and sets the ports of a READY `report`, which then
 * points into `ports`. */
TOPO_MUST_USE bool cli_ports_reserve(cli_ports *ports, const cli_workers_options *options,
                                     cli_port_wish wish, Topod__V1__WorkerReport *report,
                                     topo_error *error);

/* Just before the workers start. */
void cli_ports_release(cli_ports *ports);
