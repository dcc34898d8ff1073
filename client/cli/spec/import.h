/* The SPEC flags that name a file: --model, --onnx, --hostfile and --topology-conf.
 *
 * Each fills in a part of a JobSpec. Whether the whole spec works is left to topology/, so a
 * layout that cannot hold a model is refused in the same words offline and by the daemon.
 */
#pragma once

#include "client/cli/framework/context.h"
#include "client/cli/support/warnings.h"
#include "topod/v1/job.pb-c.h"

#define cli_warnings_add(cli, warnings, ...) cli_arena_warn(&(cli)->arena, warnings, __VA_ARGS__)

/* Reads the files that the options name into `spec`, after every other flag has been applied to
 * it. --topology-conf places and reorders the spec's hosts or, if it has none, supplies them. */
TOPO_MUST_USE bool cli_import(cli_context *cli, Topod__V1__JobSpec *spec, cli_warnings *warnings);

/* For an update that changes the layout and gives no --model: fails, asking for it, if the spec's
 * model was imported for Megatron and the layout is another, or the other way round. */
TOPO_MUST_USE bool cli_model_suits_layout(cli_context *cli, const Topod__V1__JobSpec *spec);
