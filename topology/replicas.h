/* Data-parallel replicas as units: a job that runs with fewer of them than its spec has, and
 * replicas that are worlds of their own. */
#pragma once

#include "topology/job.h"

/* Whether the job runs with fewer replicas than its spec has. */
static inline bool topo_job_is_shrunk(const topo_job *job) {
    return job->assignment && job->assignment->data_parallel_size;
}

/* The dp of a valid `spec`, which a job that has shrunk is below. */
uint32_t topo_replicas_full(const Topod__V1__JobSpec *spec);

/* The fewest replicas that a job of a valid `spec` may have, or 0 if it must have all: its min_dp,
 * or 1 where independent replicas are dealt to hosts as those join. For that each must be a run of
 * consecutive ranks, or adding one would move the others. */
uint32_t topo_replicas_least(const Topod__V1__JobSpec *spec);

/* The worlds of a job: its replicas if they are independent, and otherwise the one whole job. */
uint32_t topo_job_replica_count(const topo_job *job);
uint32_t topo_job_replica_of(const topo_job *job, uint32_t rank);

/* The job's rank of one that is counted within its replica. */
uint32_t topo_job_rank_of(const topo_job *job, uint32_t replica, uint32_t rank_in_replica);

/* As topo_layout_init, but with `dp` replicas; 0 for the spec's own. In a mesh with several data
 * axes, the slowest that is longer than 1 gives way. */
void topo_replicas_layout(topo_layout *layout, const Topod__V1__JobSpec *spec, uint32_t dp,
                          topo_report *report);

typedef enum {
    TOPO_RESIZE_DONE,
    TOPO_RESIZE_REFUSED,
    TOPO_RESIZE_NO_MEMORY,
} topo_resize;

/* The layout of a valid `spec` with `dp` replicas, if it may have so few and its model allows. */
topo_resize topo_replicas_resize(topo_layout *layout, const Topod__V1__JobSpec *spec, uint32_t dp);

/* Checks min_dp and independent_replicas. `layout` is that of `spec`, and valid. */
void topo_replicas_check(const Topod__V1__JobSpec *spec, const topo_layout *layout,
                         topo_report *report);
