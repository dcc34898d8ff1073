/* Who is at fault when an attempt stops making progress, from what its hosts last said.
 *
 * Hosts speak at different times, so a rank is blamed for what is said of it. That nothing is said
 * counts only once the others have waited TOPO_STALL_SETTLE_MS past their time-out, and never
 * against a host that has not been heard from. No clock is needed: hosts speak again at each of
 * those times.
 */
#pragma once

#include "topology/progress.h"
#include "topology/replicas.h"

/* The ranks that run one attempt. A Progress numbers them from 0, as RANK does. */
typedef struct {
    const topo_job *job; /* its hosts are known */
    uint32_t replica;    /* if those are independent, and otherwise 0 */
    /* The latest of the host with this node_rank, which has passed topo_progress_check(). NULL if
     * the host is absent, so that one may yet come. For a host that is present or done, and has
     * sent none, it is &srv_no_progress. */
    const Topod__V1__Progress *(*progress_of)(const void *context, uint32_t node_rank);
    const void *context;
} srv_hang_world;

extern const Topod__V1__Progress srv_no_progress;

/* Whether srv_hang_find() is worth calling on account of this host. `progress` may be NULL. */
bool srv_hang_suspected(const Topod__V1__Progress *progress, bool failed);

/* Whether some rank waits too long, which needs no knowledge of the job. Give each host's in turn,
 * with one `*at_step` that starts as NULL. */
bool srv_hang_is_evident(const Topod__V1__Progress *progress, const Topod__V1__Stall **at_step);

/* The verdict, in the job's ranks, or NULL if there is none yet or `arena` has failed. With
 * `failed` a worker has failed, and the question is also whether it only timed out waiting for
 * another. It takes time in proportion to the ranks. */
Topod__V1__Hang *srv_hang_find(const srv_hang_world *world, bool failed, topo_arena *arena);

/* NULL if no rank stands out, or `arena` has failed. */
Topod__V1__Straggler *srv_straggler_find(const srv_hang_world *world, topo_arena *arena);

static inline uint32_t srv_hang_world_size(const srv_hang_world *world) {
    return world->job->layout.rank_count / topo_job_replica_count(world->job);
}

static inline uint32_t srv_hang_world_job_rank(const srv_hang_world *world, uint32_t rank) {
    return topo_job_rank_of(world->job, world->replica, rank);
}

static inline uint32_t srv_hang_world_node(const srv_hang_world *world, uint32_t rank) {
    return topo_devices_seat(&world->job->devices, srv_hang_world_job_rank(world, rank)).host;
}
