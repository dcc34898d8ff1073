/* Who waits for whom. A rank waits in a group, and the group waits for the members that are behind.
 *
 *   0 --dp #7--> 2 --tp #41--> 3        3 is waited for, and waits for nobody
 *   1 --dp #7------------------^
 *
 * Each group is gone over once, however many wait in it. Ranks are numbered as in srv_hang_world.
 */
#pragma once

#include "base/map.h"
#include "server/membership/core/hang/hang.h"

typedef struct {
    uint32_t key[2];
    topo_members members;
    const Topod__V1__PendingOperation *earliest, *latest; /* of those that ranks wait in */
    uint32_t waiter_count;
    /* The rest is set once the waiting has been followed here. */
    bool reached;
    bool compared;          /* by srv_mismatch_find() */
    bool all_stalled;       /* every member is listed by its host */
    uint32_t last;          /* the member that is furthest behind */
    uint64_t least_entered; /* by that one */
} srv_wait_group;

typedef struct {
    const Topod__V1__Progress *host;
    const Topod__V1__Stall *stall; /* or NULL */
    srv_wait_group *awaited_in;    /* the first group found to wait for it, or NULL */
    bool reached;
} srv_wait_rank;

typedef struct {
    const srv_hang_world *world;
    topo_arena *arena;
    uint32_t rank_count;
    srv_wait_rank *ranks;
    uint32_t *reached, reached_count; /* ranks, in the order in which they were */
    topo_map groups;
} srv_waits;

/* False if out of memory, which sets arena->failed. Call srv_waits_fini() either way. */
TOPO_MUST_USE bool srv_waits_init(srv_waits *waits, const srv_hang_world *world, topo_arena *arena);
void srv_waits_fini(srv_waits *waits);

/* Adds a rank from which to follow the waiting. */
void srv_waits_start_at(srv_waits *waits, uint32_t rank);

/* Follows it to its ends. */
void srv_waits_follow(srv_waits *waits);

/* The operation at `index` of those that a stalled rank waits in, or NULL. `stall` may be NULL. */
const Topod__V1__PendingOperation *srv_stall_pending(const Topod__V1__Stall *stall, size_t index);

/* NULL if the operation's ranks are not known. */
srv_wait_group *srv_waits_group(const srv_waits *waits,
                                const Topod__V1__PendingOperation *operation);

/* A group in which a rank that was reached waits for a member that is behind it, or NULL. */
srv_wait_group *srv_waits_blocking(const srv_waits *waits, uint32_t rank);
