/* Reads an ONNX model without its weights.
 *
 * The file is walked along the trimmed schema. Fields that the schema has are copied, the rest are
 * sought past, and the copy goes through the guarded decode. So time and memory follow the size of
 * the graph, though the file may have gigabytes.
 */
#pragma once

#include <stdio.h>

#include "client/cli/formats/reader.h"
#include "onnx/onnx.pb-c.h"

/* Returns the model in the `size` bytes of `file`, in the reader's arena; or NULL. */
TOPO_MUST_USE Onnx__ModelProto *cli_onnx_skim(const cli_reader *reader, FILE *file, uint64_t size);
