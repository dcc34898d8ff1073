/* What workers_start.c and workers_end.c share. */
#pragma once

#include "client/cli/launch/keeper.h"
#include "client/cli/launch/relay.h"
#include "client/cli/launch/workers.h"

#define CLI_LEASE_CAUSE "topoctl exec was frozen for so long that another host may have its ranks"

typedef struct {
    uint32_t rank;
    int status;
    uint32_t world_rank;  /* its RANK */
    char *error_file;     /* NULL if there is no folder */
    cli_relay *out, *err; /* NULL if it writes to exec's own streams */
    bool failed;
    cli_failure failure;
} cli_worker;

struct cli_workers {
    const cli_workers_options *options;
    cli_board *board;
    topo_arena arena;
    char *folder; /* private, and removed by the keeper; NULL if none could be made */
    cli_worker *all;
    size_t count, running;
    bool independent; /* they are of a replica that is a world of its own */
    cli_keeper keeper;
    cli_monitor *monitor; /* or NULL */
    int poll_fd, timer_fd;

    bool has_failure, judged, stopping;
    cli_failure failure;
    int exit_code;
    cli_workers_event last; /* GONE or LOST, once that is due */
};
