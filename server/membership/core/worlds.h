/* Worlds: which ranks and hosts each has in the present job, and its record in the store. */
#pragma once

#include "server/membership/core/state.h"
#include "topology/replicas.h"

/* Finds a world, or makes one with no ranks and no run. NULL without memory. */
srv_world *srv_world_open(srv_members *members, uint32_t number);

void srv_worlds_free(srv_members *members);

/* Gives each world its part of `job`, in `arena`. Without memory, nothing has changed. */
TOPO_MUST_USE bool srv_worlds_divide(srv_members *members, const topo_job *job, topo_arena *arena);

/* The world of a rank. */
static inline uint32_t srv_world_of(const topo_job *job, uint32_t rank) {
    return job->spec->independent_replicas ? topo_job_replica_of(job, rank) + 1 : 0;
}

/* The number in the job of a world's host. */
static inline uint32_t srv_world_host(const srv_world *world, uint32_t position) {
    return world->hosts ? world->hosts[position] : position;
}

/* The reverse; host_count if the world has no such host. */
uint32_t srv_world_position(const srv_world *world, uint32_t host);

/* Which of the world's slots a claim has, after a review; slot_count if none. */
uint32_t srv_claim_position(const srv_world *world, const srv_claim *claim);

/* Works out the world's two digests, if that has not been done for this job. */
void srv_world_digest(const srv_members *members, srv_world *world);

/* One digest of those two. Never 0. */
uint64_t srv_world_identity(const srv_members *members, srv_world *world);

/* Whether its last attempt started with the layout and the hosts that it has now. */
bool srv_world_matches_run(const srv_members *members, srv_world *world);

/* Whether its attempt may go on although it does not: one that was taken up from a ticket, or that
 * of a replica whose job has grown, and waits for more hosts. */
bool srv_world_is_detached(const srv_members *members, srv_world *world);

/* Whether its running attempt would end, if the job became `next`. */
bool srv_world_would_restart(const srv_members *members, srv_world *world, const topo_job *next);

/* Whether a claim is of one of the hosts that ran the world's latest attempt. */
bool srv_claim_was_running(const srv_members *members, srv_world *world, const srv_claim *claim);

/* Takes the record of a run, or its absence. `suffix` is what its key has after the job's name. */
TOPO_MUST_USE bool srv_world_take(srv_members *members, const char *suffix,
                                  const srv_record *record, topo_error *error);
