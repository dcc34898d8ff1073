/* Whether an engine would give a job's ranks the groups that topod gives them. That need not mean
 * the same layout: with tp and pp alone, vLLM, Megatron and most meshes agree. */
#pragma once

#include "client/cli/engines/engine.h"

/* The job's sizes, as every layout can say them. */
Topod__V1__ParallelismInfo cli_engine_sizes(const cli_engine_job *job);

/* "--tp 4 --pp 1 --dp 2", with --cp where that is not 1. */
const char *cli_engine_size_flags(const cli_engine_job *job, topo_arena *arena);

/* Whether the job's experts, if it has any, are in groups that an engine must follow. */
bool cli_engine_has_experts(const cli_engine_job *job);

/* How the layout of `theirs` differs from the job's, as a phrase about the engine; NULL if not. */
const char *cli_numbering_difference(const cli_engine_job *job, const Topod__V1__JobSpec *theirs,
                                     topo_arena *arena);
