/* --onnx: one of a model's device configurations, and its initializers, as a job.
 *
 * Device n is rank n. ONNX has no axes, so unless the spec has sizes all devices form one
 * tensor-parallel group. An initializer with no sharding spec is whole on every rank.
 */
#pragma once

#include "client/cli/spec/import.h"
#include "onnx/onnx.pb-c.h"

/* Sets the spec's devices and model. `configuration` may be NULL if the model has only one. */
TOPO_MUST_USE bool cli_import_onnx(cli_context *cli, const char *path, const char *configuration,
                                   Topod__V1__JobSpec *spec, cli_warnings *warnings);

/* The same, from what has been read. Errors do not name the file. */
TOPO_MUST_USE bool cli_onnx_job(cli_context *cli, const Onnx__ModelProto *model,
                                const char *configuration, Topod__V1__JobSpec *spec,
                                cli_warnings *warnings);
