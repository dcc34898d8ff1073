/* What is found about a hang, and how that becomes a Hang: the job's ranks and axes, and a
 * sentence. */
#pragma once

#include "server/membership/core/hang/waits.h"

#define SRV_MAX_RANKS_AT_FAULT 16u

typedef struct {
    Topod__V1__Hang__Kind kind;
    uint32_t ranks[SRV_MAX_RANKS_AT_FAULT],
        rank_count; /* at fault, as srv_hang_world numbers them */
    uint64_t waited_ms;
    /* Where the first is waited for. With no group, it is at `step`. */
    const srv_wait_group *group;
    const Topod__V1__PendingOperation *operation;
    uint64_t step;
    /* What the first entered instead, if anything; and in a mismatch, a rank that entered
     * `operation`. */
    const Topod__V1__PendingOperation *other_operation;
    uint32_t other_rank;
} srv_finding;

static inline void srv_finding_blame(srv_finding *finding, uint32_t rank) {
    if (finding->rank_count < SRV_MAX_RANKS_AT_FAULT)
        finding->ranks[finding->rank_count++] = rank;
}

static inline void srv_finding_place(srv_finding *finding, Topod__V1__Hang__Kind kind,
                                     const srv_wait_group *group) {
    finding->kind = kind;
    finding->group = group;
    finding->operation = group->latest;
}

/* In the arena of `waits`. NULL if that fails. */
Topod__V1__Hang *srv_finding_describe(const srv_finding *finding, const srv_waits *waits);

/* The name of the host of one of the world's ranks. NULL if out of memory. */
char *srv_hang_world_host(const srv_hang_world *world, uint32_t rank, topo_arena *arena);
