/* What vLLM asks of a job and of its hosts, whatever the flags. */
#pragma once

#include "client/cli/engines/engine.h"

/* Fails with the nearest job that vLLM can start. */
TOPO_MUST_USE bool cli_vllm_check_job(const cli_engine_job *job, topo_arena *arena,
                                      topo_error *error);

/* A host must have consecutive ranks: whole replicas, or the same part of one as every other. */
TOPO_MUST_USE bool cli_vllm_check_host(const cli_engine_job *job, const cli_engine_host *host,
                                       topo_error *error);

/* "VLLM_PP_LAYER_PARTITION=8,12,12" in `*out`, or NULL if vLLM deals the layers so by itself. Fails
 * if this process has another value. */
TOPO_MUST_USE bool cli_vllm_stages(const cli_engine_job *job, const char **out, topo_arena *arena,
                                   topo_error *error);

bool cli_vllm_expert_parallel(const cli_engine_job *job);
