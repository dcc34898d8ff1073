/* --check: a shell command that says whether this host is fit for an attempt.
 *
 * It runs under a keeper, as workers do, and what it prints goes to exec's stderr.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct cli_check cli_check;

typedef enum {
    CLI_CHECK_RUNNING,
    CLI_CHECK_PASSED,
    CLI_CHECK_FAILED,
} cli_check_state;

/* It fails if it takes longer than `limit_ms`. */
TOPO_MUST_USE cli_check *cli_check_start(const char *command, uint64_t limit_ms, topo_error *error);

/* Kills it if it still runs. Harmless for NULL. */
void cli_check_free(cli_check *check);

/* Readable while cli_check_next() has something to do. That never waits. */
int cli_check_fd(const cli_check *check);
cli_check_state cli_check_next(cli_check *check);

/* After FAILED: "the check exited with code 3: " and the last line that it printed. */
const char *cli_check_cause(const cli_check *check);
