/* --onnx: one of a model's device configurations, and its initializers, as a job.
 *
 * Device n is rank n. ONNX has no axes, so unless the spec has sizes all devices form one
 * tensor-parallel group. An initializer with no sharding spec is whole on every rank.
 */
#pragma once

#include "client/cli/formats/reader.h"
#include "client/cli/support/warnings.h"
#include "onnx/onnx.pb-c.h"
#include "topod/v1/job.pb-c.h"

typedef struct {
    const char *configuration; /* may be NULL if the model has only one */
    bool keep_tp;              /* the spec's tp was asked for, even if it is 1 */
} cli_onnx_choice;

/* Sets the spec's devices and model. */
TOPO_MUST_USE bool cli_import_onnx(const cli_reader *reader, const char *path,
                                   cli_onnx_choice choice, Topod__V1__JobSpec *spec,
                                   cli_warnings *warnings);

/* The same, from what has been read. Errors do not name the file. */
TOPO_MUST_USE bool cli_onnx_job(const cli_reader *reader, const Onnx__ModelProto *model,
                                cli_onnx_choice choice, Topod__V1__JobSpec *spec,
                                cli_warnings *warnings);
