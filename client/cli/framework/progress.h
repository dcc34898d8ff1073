/* A progress bar on stderr. Where that is no terminal, a long task reports a line now and then. */
#pragma once

#include "client/cli/framework/context.h"

typedef struct {
    cli_context *cli;
    uint64_t total, done; /* bytes */
    uint64_t start_ms, next_ms;
    bool terminal;
} cli_progress;

cli_progress cli_progress_start(cli_context *cli, uint64_t total);
void cli_progress_add(cli_progress *progress, uint64_t bytes);

/* Leaves the cursor on a new line. */
void cli_progress_finish(cli_progress *progress);
