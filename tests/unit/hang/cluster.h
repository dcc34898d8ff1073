/* Ranks that run collectives until they can go no further, and what their hosts then say.
 * Everything lies in specs_arena. */
#pragma once

#include "server/membership/core/hang/hang.h"
#include "tests/unit/topology/specs.h"

#define TIMEOUT_MS 10000
#define SETTLED_MS (TIMEOUT_MS + TOPO_STALL_SETTLE_MS)

typedef Topod__V1__Stall Stall;
typedef Topod__V1__Progress Progress;

typedef struct {
    topo_job *job;
    srv_hang_world world;
    Progress **hosts; /* by node_rank; at first, each says that all is well */
    Stall **stalls;   /* by rank; NULL for one that advances */
} cluster;

/* Gives the spec hosts n0, n1 and so on. */
void cluster_init(cluster *self, JobSpec *spec, uint32_t ranks_a_host);
void cluster_fini(cluster *self);

/* Has the host of a rank list it, alive, unless it does. */
Stall *cluster_stall(cluster *self, uint32_t rank, uint64_t still_ms);

/* Has it list the rank no more. */
void cluster_advance(cluster *self, uint32_t rank);

/* Stalls a rank in a collective of its group on an axis; NULL is the world. */
Topod__V1__PendingOperation *cluster_wait(cluster *self, uint32_t rank, const char *axis,
                                          char *name, uint64_t sequence, uint64_t still_ms);

/* Every rank runs an all_reduce on each of these axes in turn, and then one in the world. The
 * culprit stops before the one at `stop`. */
void cluster_run(cluster *self, const char *const *axes, size_t count, uint32_t culprit,
                 size_t stop, uint64_t still_ms);

/* Checks what each host says, as the daemon does, and judges. */
Topod__V1__Hang *cluster_verdict(cluster *self, bool failed);
