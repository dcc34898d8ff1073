/* The SPEC flags that choose a layout and its sizes. */
#pragma once

#include "client/cli/spec/import.h"

/* Applies them to `spec`. With `sparing`, what already means the same is not written. */
TOPO_MUST_USE bool cli_apply_layout_flags(cli_context *cli, Topod__V1__JobSpec *spec, bool sparing,
                                          cli_warnings *warnings);

/* The spec's layout, where none is vLLM's. */
Topod__V1__JobSpec__LayoutCase cli_layout_of(const Topod__V1__JobSpec *spec);

/* "vllm", "megatron" or "mesh". */
const char *cli_layout_name(const Topod__V1__JobSpec *spec);
