#include "server/membership/decide.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "rpc/encode.h"
#include "server/jobs/change.h"
#include "server/jobs/storage.h"
#include "server/membership/copy.h"
#include "server/membership/run.h"
#include "server/membership/spares.h"

/* Who a revision is from, where no caller asked for it. */
#define AUTHOR "topod"

typedef struct {
    srv_room *room;
    srv_snapshot *snapshot; /* that it was taken on, and points into */
    topo_arena arena;
    topo_buf comment;
    srv_commit commit;
    const Topod__V1__Run *run; /* to be logged once it is stored, or NULL */
} srv_decision;

static void free_decision(srv_decision *decision) {
    srv_snapshot_unref(decision->snapshot);
    topo_arena_fini(&decision->arena);
    topo_buf_fini(&decision->comment);
    free(decision);
}

/* Has the hosts that wait, and the log, told why nothing happens. NULL once that is over. */
static void set_trouble(srv_room *room, const char *reason) {
    srv_roster *roster = &room->roster;
    if (!reason == !roster->trouble)
        return;
    free(roster->trouble);
    roster->trouble = reason ? strdup(reason) : NULL;
    srv_room_forget_status(room);
    topo_log_field fields[] = {{"job", room->name}, {"reason", reason}};
    if (reason)
        topo_log_fields(TOPO_LOG_WARNING, "hosts held up", fields, TOPO_COUNT(fields));
}

static void conclude(srv_decision *decision, const topo_error *error) {
    srv_room *room = decision->room;
    /* That another change came first is no failure. */
    bool failed = error && error->code != TOPO_ABORTED && error->code != TOPO_NOT_FOUND;
    set_trouble(room, failed ? error->message : NULL);
    room->next_decision_ms = failed ? topo_monotonic_ms() + SRV_RETRY_MS : 0;
    room->deciding = false;
    free_decision(decision);
    srv_room_wake(room);
}

static void on_assigned(void *arg, const srv_change_result *result, const topo_error *error) {
    (void)result;
    conclude(arg, error);
}

static bool submit_assignment(srv_decision *decision, const srv_assignment *assignment,
                              topo_error *error) {
    srv_change change = {
        .kind = SRV_CHANGE_ASSIGN,
        .job = decision->room->name,
        .assignment = assignment,
        .expected_revision = decision->snapshot->number,
        .comment = topo_buf_text(&decision->comment),
        .updated_by = AUTHOR,
    };
    return srv_change_submit(decision->room->membership->jobs, &change, on_assigned, decision,
                             error);
}

static void log_run(const char *job, const Topod__V1__Run *run) {
    static const char *const messages[] = {
        [SRV_RUN(RUNNING)] = "run started",
        [SRV_RUN(RESTARTING)] = "run restarting",
        [SRV_RUN(SUCCEEDED)] = "run succeeded",
        [SRV_RUN(FAILED)] = "run failed",
    };
    bool failed = run->state == SRV_RUN(RESTARTING) || run->state == SRV_RUN(FAILED);
    char revision[24], restarts[12];
    snprintf(revision, sizeof revision, "%" PRIu64, run->revision);
    snprintf(restarts, sizeof restarts, "%u", run->restart_count);
    topo_log_field fields[] = {
        {"job", job},
        {"run", run->id},
        {"revision", revision},
        {"restarts", restarts},
        {"cause", failed ? run->cause : NULL},
    };
    topo_log_fields(failed ? TOPO_LOG_WARNING : TOPO_LOG_INFO, messages[run->state], fields,
                    TOPO_COUNT(fields));
}

static void on_run_committed(srv_commit *commit, const topo_error *error) {
    srv_decision *decision = TOPO_CONTAINER_OF(commit, srv_decision, commit);
    if (!error && decision->run)
        log_run(decision->room->name, decision->run);
    conclude(decision, error);
}

/* The compare on the job's head keeps a run from starting on a revision that is no longer the
 * newest, and its record from outliving a delete. */
static bool commit_run(srv_decision *decision, srv_run_record *record, topo_error *error) {
    srv_room *room = decision->room;
    srv_jobs *jobs = room->membership->jobs;
    if (record->run->state != room->roster.run->run->state)
        decision->run = srv_copy_into(&record->run->base, &decision->arena);
    record->format = SRV_RECORD_FORMAT;
    topo_buf bytes = {0};
    bool ok = rpc_encode(&record->base, &bytes) || topo_fail_memory(error);
    char head_key[SRV_KEY_SIZE];
    store_compare compares[] = {
        {room->run_key, room->run_version},
        {srv_head_key(room->name, head_key),
         srv_registry_find(jobs->registry, room->name)->head_version},
    };
    store_op put = {STORE_PUT, room->run_key, bytes.data, bytes.size};
    store_txn txn = {compares, TOPO_COUNT(compares), &put, 1};
    if (ok)
        srv_commit_start(&decision->commit, jobs->storage, &txn, on_run_committed);
    topo_buf_fini(&bytes);
    return ok;
}

/* As random as the replica's id, and new for each of its runs. */
static const char *make_run_id(srv_decision *decision) {
    srv_membership *membership = decision->room->membership;
    const char *replica = store_replica_id(membership->jobs->storage->store);
    uint64_t id = topo_hash(++membership->last_serial, replica, strlen(replica));
    return topo_arena_printf(&decision->arena, "%016" PRIx64, id);
}

static srv_run_record *advance_run(srv_decision *decision) {
    srv_run_context context = {
        .revision = decision->snapshot->number,
        .comment = decision->snapshot->revision->record->job->comment,
        .new_id = make_run_id(decision),
        .unix_ms = topo_unix_ms(),
    };
    return srv_run_advance(&decision->room->roster, &context, &decision->arena);
}

void srv_decide(srv_room *room, uint64_t now_ms) {
    if (room->deciding || !room->membership->online)
        return;
    srv_decision *decision = now_ms >= room->next_decision_ms ? calloc(1, sizeof *decision) : NULL;
    if (!decision) {
        srv_room_retry_at(room, now_ms + SRV_RETRY_MS);
        return;
    }
    decision->room = room;
    decision->snapshot = srv_snapshot_ref(room->snapshot);
    /* A spare comes in before the run fails for the loss, which then costs one restart, not two. */
    const srv_assignment *assignment =
        srv_spares_assign(&room->roster, &decision->arena, &decision->comment);
    srv_run_record *record = assignment ? NULL : advance_run(decision);
    if (!assignment && !record && !decision->arena.failed) {
        set_trouble(room, NULL);
        free_decision(decision);
        return;
    }
    room->deciding = true;
    topo_error error;
    bool under_way = assignment ? submit_assignment(decision, assignment, &error)
                     : record   ? commit_run(decision, record, &error)
                                : topo_fail_memory(&error);
    if (!under_way)
        conclude(decision, &error);
}
