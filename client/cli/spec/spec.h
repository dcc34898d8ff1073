/* SPEC: the flags that describe a job, applied to a new spec or laid over an existing one. */
#pragma once

#include "client/cli/spec/import.h"

extern const cli_option cli_spec_options[];
extern const cli_option cli_spec_file_options[]; /* -f */

/* Whether any of cli_spec_options was given. */
bool cli_spec_given(const cli_context *cli);

/* The spec of -f, or an empty one, under the name of the first argument if there is one, with the
 * flags applied. NULL on failure. */
TOPO_MUST_USE Topod__V1__JobSpec *cli_spec_build(cli_context *cli, cli_warnings *warnings);

/* Changes in the spec of `job` what the flags name, and only that: a flag that restates what the
 * spec means leaves it as it is. */
TOPO_MUST_USE bool cli_spec_update(cli_context *cli, Topod__V1__Job *job, cli_warnings *warnings);
