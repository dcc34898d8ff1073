/* Runs and attempts in words, for `status`, `watch` and `runs`. Results lie in the arena. */
#pragma once

#include "client/cli/framework/print.h"
#include "topod/v1/membership_service.pb-c.h"

/* "running, restart 1 of 3", or "failed: gpu10: rank 17 exited with code 7"; NULL if there has been
 * no run. */
const char *cli_show_run(topo_arena *arena, const Topod__V1__Run *run);
cli_style cli_run_style(const Topod__V1__Run *run);

/* The same for the runs of independent replicas: "3 replicas running, 1 restarting". */
const char *cli_show_replicas(topo_arena *arena, Topod__V1__Run *const *runs, size_t count);

/* Where a run that is running can be reached, as "gpu03:8000": its engine's HTTP endpoint, or else
 * its master. Otherwise "". */
const char *cli_show_address(topo_arena *arena, const Topod__V1__Run *run);

/* "worker failed"; "running" for an attempt that has not ended. */
const char *cli_show_outcome(topo_arena *arena, Topod__V1__Outcome outcome);

/* "0.4s", "42s", "3m05s" or "26h04m". */
const char *cli_show_duration(topo_arena *arena, uint64_t ms);
