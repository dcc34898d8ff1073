/* What a rank keeps of a sequence that it serves, as vLLM sizes it: keys and values, or the state
 * of a recurrent layer. A figure past 64 bits is UINT64_MAX. */
#pragma once

#include "topology/job.h"

/* Checks the model's `caches` and `cache_dtype`. */
void topo_caches_check(const Topod__V1__Model *model, topo_report *report);

/* Whether vLLM can share out the job's caches over its dcp. `cause` may be NULL. */
bool topo_caches_allow_dcp(const topo_job *job, topo_error *cause);

/* How the caches that name no dtype are stored. */
typedef struct {
    uint32_t bits;         /* of an element; 0 for those of the model's cache_dtype */
    uint64_t latent_bytes; /* not 0: an entry of latent attention has this size instead */
} topo_cache_format;

typedef struct {
    uint64_t per_token; /* what one more token adds, once the sequence is past every window */
    uint64_t sequence;  /* the whole sequence, in whole blocks */
} topo_cache_bytes;

/* For one sequence of `length` tokens, on a rank of `stage`. */
topo_cache_bytes topo_caches_of_stage(const topo_job *job, uint32_t stage, topo_cache_format format,
                                      uint64_t length);
