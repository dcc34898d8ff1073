#include "server/membership/core/worlds.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "server/membership/core/reports.h"

srv_world *srv_world_open(srv_members *members, uint32_t number) {
    if (number >= members->world_count) {
        uint32_t count = TOPO_MAX(number + 1, 2 * members->world_count);
        srv_world **worlds = realloc(members->worlds, count * sizeof *worlds);
        if (!worlds)
            return NULL;
        memset(worlds + members->world_count, 0, (count - members->world_count) * sizeof *worlds);
        members->worlds = worlds;
        members->world_count = count;
    }
    if (members->worlds[number])
        return members->worlds[number];
    size_t size = sizeof SRV_RUN_PREFIX "/4294967295" + strlen(members->config.job);
    srv_world *world = malloc(sizeof *world + size);
    if (!world)
        return NULL;
    *world = (srv_world){.number = number,
                         .record = &srv_no_run,
                         .unattended_ms = SRV_NEVER,
                         .failing_ms = SRV_NEVER,
                         .gap_ms = SRV_NEVER};
    if (number)
        snprintf(world->key, size, SRV_RUN_PREFIX "%s/%u", members->config.job, number - 1);
    else
        snprintf(world->key, size, SRV_RUN_PREFIX "%s", members->config.job);
    return members->worlds[number] = world;
}

void srv_worlds_free(srv_members *members) {
    for (uint32_t i = 0; i < members->world_count; i++) {
        if (members->worlds[i])
            topo_arena_fini(&members->worlds[i]->arena);
        free(members->worlds[i]);
    }
    free(members->worlds);
}

/* ---- Their parts of the job ---- */

static uint32_t size_of_world(const topo_job *job, uint32_t number) {
    uint32_t replicas = topo_job_replica_count(job);
    bool exists = job->spec->independent_replicas ? number && number <= replicas : !number;
    return exists ? job->layout.rank_count / replicas : 0;
}

/* The job's number for a world's own rank. */
static uint32_t rank_at(const topo_job *job, uint32_t number, uint32_t index) {
    return number ? topo_job_rank_of(job, number - 1, index) : index;
}

bool srv_worlds_divide(srv_members *members, const topo_job *job, topo_arena *arena) {
    const topo_devices *devices = &job->devices;
    uint32_t last = job->spec->independent_replicas ? topo_job_replica_count(job) : 0;
    uint32_t *hosts = TOPO_ARENA_NEW(arena, uint32_t, last ? job->layout.rank_count : 0);
    uint32_t *last_world = TOPO_ARENA_NEW(arena, uint32_t, last ? devices->node_count : 0);
    for (uint32_t number = 0; number <= last; number++) {
        if (arena->failed || !srv_world_open(members, number))
            return false;
    }
    SRV_FOREACH_WORLD (world, members) {
        world->rank_count = size_of_world(job, world->number);
        world->digested = false;
        world->hosts = world->number ? hosts : NULL;
        world->host_count = world->rank_count && !world->number ? devices->node_count : 0;
        for (uint32_t i = 0; world->hosts && devices->node_count && i < world->rank_count; i++) {
            uint32_t host = topo_devices_seat(devices, rank_at(job, world->number, i)).host;
            if (last_world[host] != world->number)
                world->hosts[world->host_count++] = host;
            last_world[host] = world->number;
        }
        hosts += world->hosts ? world->host_count : 0;
    }
    return true;
}

uint32_t srv_world_position(const srv_world *world, uint32_t host) {
    if (!world->hosts)
        return TOPO_MIN(host, world->host_count);
    uint32_t position = 0;
    while (position < world->host_count && world->hosts[position] != host)
        position++;
    return position;
}

uint32_t srv_claim_position(const srv_world *world, const srv_claim *claim) {
    const srv_ticket *ticket = srv_report_about(claim->record, world->number)->ticket;
    uint32_t position = !world->detached ? srv_world_position(world, claim->host)
                        : ticket         ? ticket->position - 1
                                         : world->slot_count;
    return position < world->slot_count && world->slots[position].claim == claim
               ? position
               : world->slot_count;
}

/* ---- Digests. They are stored, so they may never change. ---- */

static uint64_t digest_layout(const topo_layout *layout) {
    uint64_t digest = topo_hash(0, &layout->rank_count, sizeof layout->rank_count);
    for (uint32_t i = 0; i < layout->axis_count; i++) {
        const topo_axis *axis = &layout->axes[i];
        digest = topo_hash(digest, axis->name, strlen(axis->name) + 1);
        digest = topo_hash(digest, &axis->kind, sizeof axis->kind);
        for (uint32_t j = 0; j < axis->span.count; j++)
            digest = topo_hash(digest, &axis->span.digits[j], sizeof axis->span.digits[j]);
    }
    return digest;
}

/* Of the groups that a replica sees, which do not change with the number of replicas. */
static uint64_t digest_replica_layout(const topo_job *job, uint32_t rank_count) {
    uint64_t digest = topo_hash(0, &rank_count, sizeof rank_count);
    for (uint32_t i = 0; i < job->layout.axis_count; i++) {
        const topo_axis *axis = &job->layout.axes[i];
        digest = topo_hash(digest, axis->name, strlen(axis->name) + 1);
        for (uint32_t j = 0; j < rank_count; j++) {
            uint32_t with_first = topo_span_index(&axis->rest, rank_at(job, 1, j)) == 0;
            digest = topo_hash(digest, &with_first, sizeof with_first);
        }
    }
    return digest;
}

static void digest_world(const topo_job *job, uint32_t number, uint64_t *layout,
                         uint64_t *assignment) {
    uint32_t rank_count = size_of_world(job, number);
    *layout = !rank_count ? 0
              : number    ? digest_replica_layout(job, rank_count)
                          : digest_layout(&job->layout);
    *assignment = 0;
    for (uint32_t i = 0; i < rank_count; i++) {
        char name[TOPO_MAX_NAME + 1];
        size_t size = topo_devices_name(&job->devices, rank_at(job, number, i), name);
        *assignment = topo_hash(*assignment, name, size + 1);
    }
}

void srv_world_digest(const srv_members *members, srv_world *world) {
    if (!world->digested)
        digest_world(members->job, world->number, &world->layout, &world->assignment);
    world->digested = true;
}

uint64_t srv_world_identity(const srv_members *members, srv_world *world) {
    srv_world_digest(members, world);
    return topo_hash(world->layout, &world->assignment, sizeof world->assignment) | 1;
}

bool srv_world_matches_run(const srv_members *members, srv_world *world) {
    srv_world_digest(members, world);
    return world->record->layout == world->layout && world->record->assignment == world->assignment;
}

static bool outgrows_hosts(const topo_job *job, const srv_world *world, uint64_t layout) {
    return world->number && !job->devices.node_count && layout == world->record->layout;
}

bool srv_world_is_detached(const srv_members *members, srv_world *world) {
    if (world->record->run->state != SRV_RUN(RUNNING) || srv_world_matches_run(members, world))
        return false;
    return world->record->adopted_under == srv_world_identity(members, world) ||
           outgrows_hosts(members->job, world, world->layout);
}

bool srv_world_would_restart(const srv_members *members, srv_world *world, const topo_job *next) {
    if (world->record->run->state != SRV_RUN(RUNNING))
        return false;
    uint64_t layout, assignment;
    digest_world(next, world->number, &layout, &assignment);
    srv_world_digest(members, world);
    bool as_now = layout == world->layout && assignment == world->assignment;
    bool as_run = layout == world->record->layout && assignment == world->record->assignment;
    return !as_now && !as_run && !outgrows_hosts(next, world, layout);
}

bool srv_claim_was_running(const srv_members *members, srv_world *world, const srv_claim *claim) {
    const srv_report *report = srv_report_about(claim->record, world->number);
    if (!srv_report_is_of_attempt(world->record->run, report))
        return false;
    if (report->ticket && report->ticket->run->attempt == report->attempt)
        return report->ticket->position > 0;
    return srv_world_position(world, claim->host) < world->host_count &&
           srv_world_matches_run(members, world);
}

/* ---- Their records ---- */

static const srv_run_record *decode(const srv_record *stored, topo_arena *arena,
                                    topo_error *error) {
    const srv_run_record *record = srv_record_decode(&topod__store__v1__run_record__descriptor,
                                                     stored->value, stored->size, arena, error);
    if (!record || !srv_check_format(record->format, error))
        return NULL;
    if (record->run && record->run->state >= SRV_RUN(RUNNING) &&
        record->run->state <= SRV_RUN(STOPPED) && record->host_count <= TOPO_MAX_RANKS)
        return record;
    topo_error_set(error, TOPO_DATA_LOSS, "it has no run in a known state");
    return NULL;
}

bool srv_world_take(srv_members *members, const char *suffix, const srv_record *stored,
                    topo_error *error) {
    uint64_t replica = 0;
    if (*suffix &&
        (!topo_parse_u64(suffix + 1, strlen(suffix + 1), &replica) || replica >= TOPO_MAX_RANKS))
        return topo_fail(error, TOPO_DATA_LOSS, "its key names no replica");
    srv_world *world = srv_world_open(members, *suffix ? (uint32_t)replica + 1 : 0);
    if (!world)
        return topo_fail_memory(error);
    if (stored->value && stored->version == world->version)
        return true;
    topo_arena arena = {0};
    const srv_run_record *record = stored->value ? decode(stored, &arena, error) : &srv_no_run;
    if (!record) {
        topo_arena_fini(&arena);
        return false;
    }
    const srv_run *before = world->record->run;
    if (record->run->attempt != before->attempt || record->run->state != before->state) {
        world->changed_ms = members->now.ms;
        world->failing_ms = world->gap_ms = SRV_NEVER;
    }
    if (strcmp(record->run->id, before->id) != 0)
        world->unattended_ms = SRV_NEVER;
    topo_arena_fini(&world->arena);
    world->arena = arena;
    world->record = record;
    world->version = stored->value ? stored->version : 0;
    srv_stir(members);
    return true;
}
