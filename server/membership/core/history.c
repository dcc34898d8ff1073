#include "server/membership/core/history.h"

#include <stdlib.h>

#include "rpc/copy.h"

#define MAX_KEPT 50
#define MAX_LISTED 1000

static srv_attempt describe(const srv_run *run) {
    srv_attempt attempt = TOPOD__V1__ATTEMPT__INIT;
    attempt.run_id = run->id;
    attempt.attempt = run->attempt;
    attempt.revision = run->revision;
    attempt.start_unix_ms =
        run->attempt_start_unix_ms ? run->attempt_start_unix_ms : run->start_unix_ms;
    attempt.replica = run->replica;
    return attempt;
}

/* The record's own copy of the total for an outcome. */
static Topod__V1__OutcomeTotal *total_of(srv_run_record *record, Topod__V1__Outcome outcome,
                                         topo_arena *arena) {
    Topod__V1__OutcomeTotal **totals =
        TOPO_ARENA_NEW(arena, Topod__V1__OutcomeTotal *, record->n_totals + 1);
    Topod__V1__OutcomeTotal *total = TOPO_ARENA_NEW(arena, Topod__V1__OutcomeTotal, 1);
    if (!totals || !total)
        return NULL;
    topod__v1__outcome_total__init(total);
    total->outcome = outcome;
    total->replica = record->run->replica;
    size_t count = 0;
    for (size_t i = 0; i < record->n_totals; i++) {
        if (record->totals[i]->outcome == outcome)
            *total = *record->totals[i];
        else
            totals[count++] = record->totals[i];
    }
    totals[count++] = total;
    record->totals = totals;
    record->n_totals = count;
    return total;
}

void srv_history_add(srv_run_record *record, int64_t end_unix_ms, topo_arena *arena) {
    const srv_run *run = record->run;
    size_t kept = TOPO_MIN(record->n_history, MAX_KEPT - 1);
    srv_attempt **history = TOPO_ARENA_NEW(arena, srv_attempt *, kept + 1);
    srv_attempt *attempt = TOPO_ARENA_NEW(arena, srv_attempt, 1);
    Topod__V1__OutcomeTotal *total = total_of(record, run->outcome, arena);
    if (!history || !attempt || !total)
        return;
    *attempt = describe(run);
    attempt->end_unix_ms = TOPO_MAX(end_unix_ms, attempt->start_unix_ms);
    attempt->outcome = run->outcome;
    if (run->outcome != SRV_OUTCOME(SUCCEEDED)) {
        attempt->cause = run->cause;
        attempt->failed_host = run->failed_host;
        attempt->failed_ranks = run->failed_ranks;
        attempt->n_failed_ranks = run->n_failed_ranks;
        attempt->hang = run->hang;
    }
    for (size_t i = 0; i < kept; i++)
        history[i] = record->history[record->n_history - kept + i];
    history[kept] = attempt;
    record->history = history;
    record->n_history = kept + 1;
    total->count++;
    if (attempt->hang)
        total->lost_ms += TOPO_MIN(attempt->hang->waited_ms, (uint64_t)attempt->end_unix_ms -
                                                                 (uint64_t)attempt->start_unix_ms);
}

void srv_history_retract(srv_run_record *record, topo_arena *arena) {
    Topod__V1__OutcomeTotal *total =
        record->n_history ? total_of(record, record->history[--record->n_history]->outcome, arena)
                          : NULL;
    if (total && total->count)
        total->count--;
}

void srv_history_resume(srv_run_record *record, int64_t unix_ms, topo_arena *arena) {
    const srv_attempt *last = record->n_history ? record->history[record->n_history - 1] : NULL;
    Topod__V1__OutcomeTotal *total = last ? total_of(record, last->outcome, arena) : NULL;
    if (total && unix_ms > last->end_unix_ms)
        total->lost_ms += (uint64_t)unix_ms - (uint64_t)last->end_unix_ms;
}

const srv_attempt *srv_history_find(const srv_run_record *record, const char *run_id) {
    for (size_t i = record->n_history; i--;) {
        if (strcmp(record->history[i]->run_id, run_id) == 0)
            return record->history[i];
    }
    return NULL;
}

static int newest_first(const void *left, const void *right) {
    const srv_attempt *a = *(srv_attempt *const *)left, *b = *(srv_attempt *const *)right;
    if (a->start_unix_ms != b->start_unix_ms)
        return a->start_unix_ms > b->start_unix_ms ? -1 : 1;
    return (a->replica > b->replica) - (a->replica < b->replica);
}

Topod__V1__ListRunsResponse *srv_members_runs(const srv_members *members, topo_arena *arena) {
    size_t attempts = 0, totals = 0;
    SRV_FOREACH_WORLD (world, members) {
        attempts += world->record->n_history + 1;
        totals += world->record->n_totals;
    }
    topo_arena scratch = {0};
    Topod__V1__ListRunsResponse list = TOPOD__V1__LIST_RUNS_RESPONSE__INIT, *copy = NULL;
    list.independent_replicas = srv_is_independent(members);
    list.attempts = TOPO_ARENA_NEW(&scratch, srv_attempt *, attempts);
    list.totals = TOPO_ARENA_NEW(&scratch, Topod__V1__OutcomeTotal *, totals);
    SRV_FOREACH_WORLD (world, members) {
        const srv_run_record *record = world->record;
        srv_attempt running = describe(record->run);
        if (scratch.failed)
            break;
        for (size_t i = 0; i < record->n_totals; i++)
            list.totals[list.n_totals++] = record->totals[i];
        for (size_t i = 0; i < record->n_history; i++)
            list.attempts[list.n_attempts++] = record->history[i];
        if (record->run->state == SRV_RUN(RUNNING))
            list.attempts[list.n_attempts++] = topo_arena_copy(&scratch, &running, sizeof running);
    }
    if (!scratch.failed) {
        qsort(list.attempts, list.n_attempts, sizeof *list.attempts, newest_first);
        list.n_attempts = TOPO_MIN(list.n_attempts, MAX_LISTED);
        copy = rpc_copy_into(&list.base, arena);
    }
    topo_arena_fini(&scratch);
    return copy;
}
