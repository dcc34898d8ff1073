/* A topod for one launch. It listens on loopback, keeps its store in a temporary folder, and runs
 * under a keeper, so that both go when exec does, however that is. */
#pragma once

#include "base/arena.h"
#include "client/cli/launch/keeper.h"

/* Returns its HOST:PORT once it listens, or NULL. End it with cli_keeper_fini(). */
TOPO_MUST_USE const char *cli_start_private_daemon(cli_keeper *keeper, topo_arena *arena,
                                                   topo_error *error);
