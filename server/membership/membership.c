#include "server/membership/membership.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "server/jobs/registry.h"
#include "server/membership/attempt.h"
#include "server/membership/copy.h"
#include "server/membership/watch.h"

srv_membership *srv_membership_new(srv_jobs *jobs, const srv_membership_options *options,
                                   topo_error *error) {
    srv_membership *membership = calloc(1, sizeof *membership);
    topo_map *boards = calloc(jobs->runtime->loop_count, sizeof *boards);
    if (!membership || !boards) {
        free(membership);
        free(boards);
        topo_fail_memory(error);
        return NULL;
    }
    *membership = (srv_membership){.jobs = jobs, .options = *options, .boards = boards};
    return membership;
}

void srv_membership_drain(srv_membership *membership) {
    membership->draining = true;
}

void srv_membership_free(srv_membership *membership) {
    if (!membership)
        return;
    TOPO_MAP_FOREACH (entry, &membership->rooms)
        srv_room_free(entry->value);
    topo_map_fini(&membership->rooms);
    for (size_t i = 0; i < membership->jobs->runtime->loop_count; i++)
        srv_watch_boards_fini(&membership->boards[i]);
    free(membership->boards);
    free(membership);
}

/* The jobs of the first batch may not be compiled yet, and so may have no rooms. */
static void open_all_rooms(srv_membership *membership) {
    topo_arena arena = {0};
    size_t count = 0;
    const srv_job **jobs = srv_registry_list(membership->jobs->registry, false, &arena, &count);
    for (size_t i = 0; jobs && i < count; i++)
        srv_room_open(membership, jobs[i]->name);
    topo_arena_fini(&arena);
}

void srv_membership_store_health(srv_membership *membership, const store_health *health) {
    uint64_t now_ms = topo_monotonic_ms();
    bool online = health->ready && health->reachable && health->lease;
    bool new_lease = health->lease && health->lease != membership->lease;
    bool back = online && (!membership->online || new_lease);
    if (membership->online && !online)
        membership->offline_since_ms = now_ms;
    membership->online = online;
    membership->lease = health->lease;
    if (back)
        open_all_rooms(membership);
    TOPO_MAP_FOREACH (entry, &membership->rooms) {
        srv_room *room = entry->value;
        if (new_lease)
            srv_presence_mark_all(&room->presence);
        if (back)
            srv_roster_forgive(&room->roster, now_ms);
        srv_room_wake(room);
    }
}

static void on_job_changed(void *arg, const char *job) {
    srv_membership *membership = arg;
    srv_room *room = srv_room_open(membership, job);
    if (!room)
        return;
    /* At once, as the name may be a new job's by the room's next turn. */
    if (!srv_registry_find(membership->jobs->registry, job))
        srv_room_clear(room);
    srv_room_wake(room);
}

static uint64_t running_revision(void *arg, const char *job) {
    srv_membership *membership = arg;
    const srv_room *room = topo_map_gets(&membership->rooms, job);
    return room && srv_run_in_progress(room->roster.run) ? room->roster.run->run->revision : 0;
}

static bool describe_present(void *arg, const char *job, topo_buf *out) {
    srv_membership *membership = arg;
    srv_room *room = topo_map_gets(&membership->rooms, job);
    if (!room)
        return false;
    const srv_roster *roster = &room->roster;
    bool current = srv_room_refresh(room);
    size_t count = current ? roster->found.standing : roster->claim_count;
    bool running = roster->run->run->state == SRV_RUN(RUNNING);
    if (count) {
        topo_arena arena = {0};
        topo_buf_printf(out, "%zu host%s present", count, count == 1 ? " is" : "s are");
        if (current)
            topo_buf_printf(out, " (%s)", srv_describe_present(roster, &arena));
        topo_arena_fini(&arena);
    } else if (running && (!current || roster->found.seats[SRV_SEAT_UNKNOWN])) {
        topo_buf_puts(out, "its hosts have yet to reconnect, and may be present");
    } else {
        return false;
    }
    if (running)
        topo_buf_printf(out, ", running revision %" PRIu64, roster->run->run->revision);
    return true;
}

srv_job_hooks srv_membership_hooks(srv_membership *membership) {
    return (srv_job_hooks){on_job_changed, describe_present, running_revision, membership};
}

srv_host_counts srv_membership_counts(srv_membership *membership, const char *job) {
    srv_room *room = srv_room_current(membership, job, NULL);
    if (!room)
        return (srv_host_counts){0};
    const srv_findings *found = &room->roster.found;
    uint32_t spare = srv_roster_assigned(&room->roster) ? (uint32_t)found->spare_count : 0;
    return (srv_host_counts){
        .present = (uint32_t)found->standing - spare,
        .missing = found->seats[SRV_SEAT_MISSING],
        .unknown = found->seats[SRV_SEAT_UNKNOWN],
        .done = found->seats[SRV_SEAT_DONE],
        .spare = spare,
        .ready = found->ready,
        .run = room->roster.run->run,
    };
}

Topod__V1__GetStatusResponse *srv_membership_status(srv_membership *membership, const char *job,
                                                    topo_arena *arena, topo_error *error) {
    srv_room *room = srv_room_current(membership, job, error);
    if (!room)
        return NULL;
    if (!room->status) {
        srv_room_forget_status(room);
        room->status = srv_describe_status(&room->roster, room->presence.refusals,
                                           room->presence.refusal_count, &room->status_arena);
    }
    Topod__V1__GetStatusResponse *status =
        room->status ? srv_copy_into(&room->status->base, arena) : NULL;
    if (status)
        status->revision = room->snapshot->number;
    else
        topo_fail_memory(error);
    return status;
}
