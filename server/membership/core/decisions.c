#include "server/membership/core/decisions.h"

#include <inttypes.h>
#include <stdio.h>

#include "rpc/encode.h"
#include "server/membership/core/run.h"
#include "server/membership/core/trouble.h"
#include "server/membership/core/vacancies.h"

/* A write takes the records of replicas until it has passed this, or SRV_MAX_WRITES. */
#define MAX_WRITE_BYTES ((size_t)256 << 10)

/* Sends off the records that should change. Fails for want of memory. */
static bool write_runs(srv_members *members, bool may_start, topo_arena *arena) {
    srv_record records[SRV_MAX_WRITES];
    size_t count = 0;
    topo_buf bytes = {0};
    SRV_FOREACH_WORLD (world, members) {
        srv_run_record *next = count < SRV_MAX_WRITES && bytes.size < MAX_WRITE_BYTES
                                   ? srv_run_advance(members, world, may_start, arena)
                                   : NULL;
        world->changing = next && next->run->state != world->record->run->state;
        if (!next || arena->failed)
            continue;
        next->format = SRV_RECORD_FORMAT;
        size_t before = bytes.size;
        arena->failed |= !rpc_encode(&next->base, &bytes);
        records[count++] = (srv_record){world->key, NULL, bytes.size - before, world->version};
    }
    for (size_t i = 0, offset = 0; !arena->failed && i < count; offset += records[i++].size)
        records[i].value = bytes.data + offset;
    members->deciding = count && !arena->failed &&
                        members->config.effects->write_runs(members->config.user, records, count);
    topo_buf_fini(&bytes);
    return !arena->failed && members->deciding == (count > 0);
}

void srv_decide(srv_members *members) {
    if (members->deciding || !members->online)
        return;
    if (members->now.ms < members->next_decision_ms) {
        srv_wake_at(members, members->next_decision_ms);
        return;
    }
    topo_arena arena = {0};
    srv_plan plan = srv_plan_assignment(members, &arena);
    const topo_assign_result *change = &plan.change;
    srv_set_trouble(members, SRV_TROUBLE_PLACEMENT, change->assignment ? NULL : change->obstacle);
    bool ok = !arena.failed && write_runs(members, !change->assignment && !plan.wait, &arena);
    if (ok && !members->deciding && change->assignment)
        ok = members->deciding = members->config.effects->assign(
            members->config.user, change->assignment, change->comment);
    topo_arena_fini(&arena);
    if (!ok)
        srv_wake_at(members, members->now.ms + SRV_RETRY_MS);
    else if (!members->deciding)
        srv_set_trouble(members, SRV_TROUBLE_DECISION, NULL);
}

static void log_run(const srv_members *members, const srv_world *world) {
    static const char *const messages[] = {
        [SRV_RUN(RUNNING)] = "run started",     [SRV_RUN(RESTARTING)] = "run restarting",
        [SRV_RUN(SUCCEEDED)] = "run succeeded", [SRV_RUN(FAILED)] = "run failed",
        [SRV_RUN(STOPPED)] = "run stopped",
    };
    const srv_run *run = world->record->run;
    bool ended_early = run->state == SRV_RUN(RESTARTING) || run->state == SRV_RUN(FAILED);
    char revision[24], restarts[12], replica[12];
    snprintf(revision, sizeof revision, "%" PRIu64, run->revision);
    snprintf(restarts, sizeof restarts, "%u", run->restart_count);
    snprintf(replica, sizeof replica, "%u", run->replica);
    topo_log_field fields[] = {
        {"job", members->config.job},
        {"replica", world->number ? replica : NULL},
        {"run", run->id},
        {"revision", revision},
        {"restarts", restarts},
        {"cause", ended_early ? run->cause : NULL},
    };
    bool failed = ended_early && run->outcome != SRV_OUTCOME(PLANNED);
    members->config.effects->log(members->config.user, failed ? TOPO_LOG_WARNING : TOPO_LOG_INFO,
                                 messages[run->state], fields, TOPO_COUNT(fields));
}

void srv_members_decided(srv_members *members, const topo_error *error, srv_time now) {
    members->now = now;
    members->deciding = false;
    SRV_FOREACH_WORLD (world, members) {
        if (world->changing && !error && world->version)
            log_run(members, world);
        world->changing = false;
    }
    /* That another change came first is no failure. */
    bool failed = error && error->code != TOPO_ABORTED && error->code != TOPO_NOT_FOUND;
    srv_set_trouble(members, SRV_TROUBLE_DECISION, failed ? error->message : NULL);
    members->next_decision_ms = failed ? now.ms + SRV_RETRY_MS : 0;
    /* A store that takes no decision takes no other daemon's hosts either. */
    if (failed && members->config.shared_store)
        srv_forgive(members);
    srv_wake_at(members, 0);
}
