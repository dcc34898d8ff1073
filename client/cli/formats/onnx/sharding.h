/* An ONNX sharding spec, as a tensor's splits and device groups. */
#pragma once

#include "client/cli/formats/reader.h"
#include "onnx/onnx.pb-c.h"
#include "topod/v1/tensor.pb-c.h"

/* Places `tensor`, which has its shape, as `sharding` says. Where several nodes use a tensor they
 * must cut it alike, and each shard goes to all the devices that they name. A cut whose result ONNX
 * leaves undefined is refused. */
TOPO_MUST_USE bool cli_onnx_place(const cli_reader *reader, const Onnx__ShardingSpecProto *sharding,
                                  uint32_t device_count, Topod__V1__TensorSpec *tensor);
