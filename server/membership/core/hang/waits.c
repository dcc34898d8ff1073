#include "server/membership/core/hang/waits.h"

/* Real groups add up to the ranks times the axes. Past this many times, they are made up. */
#define MEMBERS_A_RANK 64

const Topod__V1__PendingOperation *srv_stall_pending(const Topod__V1__Stall *stall, size_t index) {
    /* What a silent rank last said is out of date. */
    bool known =
        stall && stall->collectives && stall->state != TOPOD__V1__STALL__STATE__STATE_SILENT;
    return known && index < stall->collectives->n_pending ? stall->collectives->pending[index]
                                                          : NULL;
}

/* Ids have only 32 bits, so a large job may have one twice; but not with the same first rank. */
srv_wait_group *srv_waits_group(const srv_waits *waits,
                                const Topod__V1__PendingOperation *operation) {
    if (operation->n_firsts == 0)
        return NULL;
    uint32_t key[] = {operation->group, operation->firsts[0]};
    return topo_map_get(&waits->groups, key, sizeof key);
}

static bool add_wait(srv_waits *waits, const Topod__V1__PendingOperation *operation,
                     uint64_t *members_left) {
    srv_wait_group *group = srv_waits_group(waits, operation);
    if (!group) {
        topo_members members = topo_members_of(operation, waits->rank_count);
        if (members.count == 0 || members.count > *members_left)
            return true;
        *members_left -= members.count;
        if (!(group = TOPO_ARENA_NEW(waits->arena, srv_wait_group, 1)))
            return false;
        *group = (srv_wait_group){.key = {operation->group, operation->firsts[0]},
                                  .members = members,
                                  .earliest = operation,
                                  .latest = operation};
        if (!topo_map_put(&waits->groups, group->key, sizeof group->key, group))
            return false;
    }
    group->waiter_count++;
    if (operation->sequence < group->earliest->sequence)
        group->earliest = operation;
    if (operation->sequence > group->latest->sequence)
        group->latest = operation;
    return true;
}

/* A host is believed about its own ranks only. */
static void find_stalls(srv_waits *waits, bool *seen) {
    const srv_hang_world *world = waits->world;
    for (uint32_t rank = 0; rank < waits->rank_count; rank++) {
        uint32_t node = srv_hang_world_node(world, rank);
        const Topod__V1__Progress *host = world->progress_of(world->context, node);
        waits->ranks[rank].host = host;
        for (size_t i = 0; host && !seen[node] && i < host->n_stalls; i++) {
            const Topod__V1__Stall *stall = host->stalls[i];
            if (stall->rank < waits->rank_count && srv_hang_world_node(world, stall->rank) == node)
                waits->ranks[stall->rank].stall = stall;
        }
        seen[node] = true;
    }
}

bool srv_waits_init(srv_waits *waits, const srv_hang_world *world, topo_arena *arena) {
    uint32_t count = srv_hang_world_size(world);
    *waits = (srv_waits){.world = world,
                         .arena = arena,
                         .rank_count = count,
                         .ranks = TOPO_ARENA_NEW(arena, srv_wait_rank, count),
                         .reached = TOPO_ARENA_NEW(arena, uint32_t, count)};
    bool *seen = TOPO_ARENA_NEW(arena, bool, world->job->devices.node_count);
    if (!waits->ranks || !waits->reached || !seen)
        return false;
    find_stalls(waits, seen);
    uint64_t members_left = (uint64_t)MEMBERS_A_RANK * count;
    for (uint32_t rank = 0; rank < count; rank++) {
        const Topod__V1__PendingOperation *operation;
        for (size_t i = 0; (operation = srv_stall_pending(waits->ranks[rank].stall, i)); i++) {
            if (!add_wait(waits, operation, &members_left)) {
                arena->failed = true;
                return false;
            }
        }
    }
    return true;
}

void srv_waits_fini(srv_waits *waits) {
    topo_map_fini(&waits->groups);
}

void srv_waits_start_at(srv_waits *waits, uint32_t rank) {
    if (!waits->ranks[rank].reached)
        waits->reached[waits->reached_count++] = rank;
    waits->ranks[rank].reached = true;
}

/* How far a member is known to have got. */
static uint64_t entered(const srv_waits *waits, const srv_wait_group *group, uint32_t rank) {
    const Topod__V1__Stall *stall = waits->ranks[rank].stall;
    uint64_t most = 0;
    const Topod__V1__PendingOperation *operation;
    for (size_t i = 0; (operation = srv_stall_pending(stall, i)); i++)
        if (operation->group == group->key[0])
            most = TOPO_MAX(most, operation->sequence);
    /* Only a living rank can finish what it has entered. */
    if (!stall || !stall->collectives || stall->state != TOPOD__V1__STALL__STATE__STATE_ALIVE)
        return most;
    for (size_t i = 0; i < stall->collectives->n_groups; i++)
        if (stall->collectives->groups[i] == group->key[0])
            most = TOPO_MAX(most, stall->collectives->entered[i]);
    return most;
}

/* The peer of a send or receive is behind whatever it has done. */
static bool is_behind(uint64_t entered, const Topod__V1__PendingOperation *operation) {
    return operation->sequence == 0 || entered < operation->sequence;
}

static void reach_group(srv_waits *waits, srv_wait_group *group) {
    group->reached = group->all_stalled = true;
    for (uint32_t i = 0; i < group->members.count; i++) {
        uint32_t rank = topo_member(&group->members, i);
        srv_wait_rank *member = &waits->ranks[rank];
        uint64_t count = entered(waits, group, rank);
        group->all_stalled &= member->stall != NULL;
        if (i == 0 || count < group->least_entered) {
            group->least_entered = count;
            group->last = rank;
        }
        if (!member->awaited_in && is_behind(count, group->latest)) {
            member->awaited_in = group;
            srv_waits_start_at(waits, rank);
        }
    }
}

void srv_waits_follow(srv_waits *waits) {
    for (uint32_t next = 0; next < waits->reached_count; next++) {
        const Topod__V1__Stall *stall = waits->ranks[waits->reached[next]].stall;
        const Topod__V1__PendingOperation *operation;
        for (size_t i = 0; (operation = srv_stall_pending(stall, i)); i++) {
            srv_wait_group *group = srv_waits_group(waits, operation);
            if (group && !group->reached)
                reach_group(waits, group);
        }
    }
}

srv_wait_group *srv_waits_blocking(const srv_waits *waits, uint32_t rank) {
    const Topod__V1__PendingOperation *operation;
    for (size_t i = 0; (operation = srv_stall_pending(waits->ranks[rank].stall, i)); i++) {
        srv_wait_group *group = srv_waits_group(waits, operation);
        if (group && is_behind(group->least_entered, operation))
            return group;
    }
    return NULL;
}
