/* exec --standalone: a job of this one host, in a daemon of its own. */
#pragma once

#include "client/cli/framework/context.h"
#include "client/cli/launch/keeper.h"
#include "topod/v1/membership_service.pb-c.h"

/* Starts the daemon, makes it the context's, applies the job of the SPEC flags, and completes
 * `join`. On success, end the daemon with cli_keeper_fini(). */
TOPO_MUST_USE bool cli_set_up_standalone(cli_context *cli, Topod__V1__JoinRequest *join,
                                         cli_keeper *daemon);
