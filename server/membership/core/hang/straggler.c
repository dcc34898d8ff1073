/* The rank that is usually last is the one that does not wait, while the others do. */
#include "server/membership/core/hang/finding.h"

/* The figures are sampled, so it must wait at most half as much as the others do on average, and
 * this many points less than any. */
#define MARGIN 12

Topod__V1__Straggler *srv_straggler_find(const srv_hang_world *world, topo_arena *arena) {
    uint32_t count = srv_hang_world_size(world);
    uint32_t *next_local = TOPO_ARENA_NEW(arena, uint32_t, world->job->devices.node_count);
    if (!next_local || count < 2)
        return NULL;
    uint32_t last = 0, least = UINT32_MAX, next_least = UINT32_MAX;
    uint64_t total = 0;
    for (uint32_t rank = 0; rank < count; rank++) {
        uint32_t node = srv_hang_world_node(world, rank), local = next_local[node]++;
        const Topod__V1__Progress *host = world->progress_of(world->context, node);
        if (!host || local >= host->n_waiting_percent)
            return NULL;
        uint32_t percent = host->waiting_percent[local];
        total += percent;
        next_least = TOPO_MIN(next_least, TOPO_MAX(least, percent));
        last = percent < least ? rank : last;
        least = TOPO_MIN(least, percent);
    }
    uint32_t average = (uint32_t)((total - least) / (count - 1));
    if (2 * least > average || least + MARGIN > next_least)
        return NULL;
    Topod__V1__Straggler *straggler = TOPO_ARENA_NEW(arena, Topod__V1__Straggler, 1);
    if (!straggler)
        return NULL;
    topod__v1__straggler__init(straggler);
    straggler->rank = srv_hang_world_job_rank(world, last);
    straggler->host = srv_hang_world_host(world, last, arena);
    straggler->waiting_percent = least;
    straggler->others_waiting_percent = average;
    return straggler->host ? straggler : NULL;
}
