/* Why a worker failed: how it ended, and its last words.
 *
 * Those are the exception in its TORCHELASTIC_ERROR_FILE or, without one, the end of its stderr.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "client/cli/launch/core/failure.h"

/* For a status: it has not ended. */
#define CLI_STILL_RUNNING (-1)

/* As a shell gives it, from a status of wait(). */
int cli_exit_code(int status);

/* Sets the cause: `who` "exited with code 3" or the like, and the last `lines` lines of `text`. */
void cli_describe_end(cli_failure *failure, const char *who, int status, const topo_buf *text,
                      size_t lines);

/* Describes a worker that has just ended with `status`, or is still running. `error_file` may be
 * NULL. Returns false for one that is running, unless it has lately recorded an exception. */
bool cli_find_failure(cli_failure *failure, uint32_t rank, int status, const char *error_file,
                      const topo_buf *stderr_tail);

/* Whether `a` is the likelier cause of both. */
bool cli_failure_precedes(const cli_failure *a, const cli_failure *b);
