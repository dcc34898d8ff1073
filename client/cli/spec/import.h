/* The SPEC flags that name a file: --model, --onnx, --hostfile and --topology-conf.
 *
 * Each fills in a part of a JobSpec. Whether the whole spec works is left to topology/, so a
 * layout that cannot hold a model is refused in the same words offline and by the daemon.
 */
#pragma once

#include "client/cli/framework/context.h"
#include "client/cli/support/warnings.h"
#include "topod/v1/job.pb-c.h"
#include "topology/layout.h"

#define cli_warnings_add(cli, warnings, ...) cli_arena_warn(&(cli)->arena, warnings, __VA_ARGS__)

/* Reads the files that the options name into `spec`, after every other flag has been applied to
 * it. --topology-conf places and reorders the spec's hosts or, if it has none, supplies them. */
TOPO_MUST_USE bool cli_import(cli_context *cli, Topod__V1__JobSpec *spec, cli_warnings *warnings);

/* What the cuts of an imported model may have taken for granted of its layout. */
typedef struct {
    topo_layout_style style;
    bool sequence_parallel;
} cli_model_setting;

cli_model_setting cli_model_setting_of(const Topod__V1__JobSpec *spec);

/* For flags that keep a spec's model: fails, asking for --model, if they have changed the layout so
 * that its cuts are no longer the right ones. */
TOPO_MUST_USE bool cli_model_suits_layout(cli_context *cli, const Topod__V1__JobSpec *spec,
                                          cli_model_setting before);
