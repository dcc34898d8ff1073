/* The SPEC flags that name a file: --model, --onnx, --hostfile and --topology-conf.
 *
 * Each fills in a part of a JobSpec. Whether the whole spec works is left to topology/, so a
 * layout that cannot hold a model is refused in the same words offline and by the daemon.
 */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/buf.h"
#include "base/error.h"
#include "topod/v1/job.pb-c.h"

/* What the user gave. NULL or 0 for a flag that is absent. */
typedef struct {
    const char *model;
    const char *onnx;
    const char *configuration;
    const char *hostfile;
    const char *topology_conf;
    uint32_t devices_per_host;
    bool has_sizes; /* a size or mesh flag; without one, --onnx sizes the job itself */
} cli_imports;

/* All zeros is an empty list. The array and the texts lie in the importer's arena. */
typedef struct {
    char **texts;
    size_t count;
} cli_warnings;

/* Reads the files into `spec`, after every other flag has been applied to it. What it adds lies in
 * `arena`. --topology-conf places and reorders the spec's hosts or, if it has none, supplies them.
 */
TOPO_MUST_USE bool cli_import(const cli_imports *imports, Topod__V1__JobSpec *spec,
                              topo_arena *arena, cli_warnings *warnings, topo_error *error);

/* For an update that changes the layout and gives no --model: fails, asking for it, if the spec's
 * model was imported with another layout's vocabulary padding. */
TOPO_MUST_USE bool cli_model_suits_layout(const Topod__V1__JobSpec *spec, topo_error *error);
