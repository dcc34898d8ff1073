/* A free TCP port, kept free until the workers start. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Binds any free port on all addresses, and returns the socket, which the caller closes to give the
 * port up; or -1. */
TOPO_MUST_USE int cli_reserve_port(uint16_t *port, topo_error *error);
