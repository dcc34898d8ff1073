#include "server/membership/core/hangs.h"

#include "server/membership/core/hang/hang.h"
#include "server/membership/core/reports.h"
#include "server/membership/core/worlds.h"

static const Topod__V1__Progress *progress_in(const srv_world *world, const srv_slot *slot) {
    const srv_report *report = slot->report;
    if (slot->done)
        return &srv_no_progress;
    if (!slot->claim || !srv_report_is_running(world->record->run, report))
        return NULL;
    return report->progress && report->state != SRV_WORKERS(SUCCEEDED) ? report->progress
                                                                       : &srv_no_progress;
}

static const Topod__V1__Progress *progress_of(const void *context, uint32_t node_rank) {
    const srv_world *world = context;
    uint32_t position = srv_world_position(world, node_rank);
    return position < world->slot_count ? progress_in(world, &world->slots[position]) : NULL;
}

/* Whether the job's ranks and hosts are those of a running attempt. */
static bool can_judge(const srv_world *world) {
    return world->record->run->state == SRV_RUN(RUNNING) && !world->detached && world->host_count;
}

static srv_hang_world view_of(const srv_members *members, const srv_world *world) {
    return (srv_hang_world){members->job, world->number ? world->number - 1 : 0, progress_of,
                            world};
}

static Topod__V1__Hang *unexplained_hang(const srv_world *world, topo_arena *arena) {
    Topod__V1__Hang hang = TOPOD__V1__HANG__INIT;
    hang.kind = TOPOD__V1__HANG__KIND__KIND_STUCK;
    hang.summary = "the attempt hangs; it is not on the job's present hosts, so no rank is named";
    const Topod__V1__Stall *at_step = NULL;
    for (uint32_t i = 0; i < world->slot_count; i++) {
        if (srv_hang_is_evident(progress_in(world, &world->slots[i]), &at_step))
            return topo_arena_copy(arena, &hang, sizeof hang);
    }
    return NULL;
}

Topod__V1__Hang *srv_world_hang(const srv_members *members, const srv_world *world, bool failed,
                                topo_arena *arena) {
    if (world->detached && !failed)
        return unexplained_hang(world, arena);
    srv_hang_world view = view_of(members, world);
    for (uint32_t i = 0; can_judge(world) && i < world->slot_count; i++) {
        if (srv_hang_suspected(world->slots[i].report->progress, failed))
            return srv_hang_find(&view, failed, arena);
    }
    return NULL;
}

static bool any_waits(const srv_world *world) {
    for (uint32_t i = 0; i < world->slot_count; i++) {
        const Topod__V1__Progress *progress = world->slots[i].report->progress;
        if (progress && progress->n_waiting_percent)
            return true;
    }
    return false;
}

void srv_describe_stragglers(Topod__V1__GetStatusResponse *status, const srv_members *members,
                             topo_arena *arena) {
    status->stragglers = TOPO_ARENA_NEW(arena, Topod__V1__Straggler *, members->world_count);
    SRV_FOREACH_WORLD (world, members) {
        if (!status->stragglers || !can_judge(world) || !any_waits(world))
            continue;
        srv_hang_world view = view_of(members, world);
        Topod__V1__Straggler *found = srv_straggler_find(&view, arena);
        if (found)
            status->stragglers[status->n_stragglers++] = found;
    }
}
