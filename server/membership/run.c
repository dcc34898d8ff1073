#include "server/membership/run.h"

#include <inttypes.h>

#include "server/membership/attempt.h"

typedef struct {
    srv_roster *roster;
    const srv_run_context *context;
    topo_arena *arena;
    uint32_t seat_count;
    srv_run_record *next; /* a copy of the roster's record, to be changed */
} srv_turn;

static const Topod__V1__WorkerReport *report_at(const srv_turn *turn, uint32_t seat) {
    const srv_claim *claim = turn->roster->seats[seat].claim;
    return claim ? claim->record->report : NULL;
}

static char *name_at(const srv_turn *turn, uint32_t seat) {
    topo_host host;
    topo_devices_host(&turn->roster->job->devices, seat, &host);
    char *name = topo_arena_strdup(turn->arena, host.name);
    return name ? name : "";
}

static void end(srv_turn *turn, Topod__V1__RunState state) {
    turn->next->run->state = state;
    turn->next->run->end_unix_ms = turn->context->unix_ms;
}

/* ---- Starting ---- */

static bool all_ready(const srv_turn *turn, uint64_t attempt) {
    for (uint32_t seat = 0; seat < turn->seat_count; seat++) {
        const Topod__V1__WorkerReport *report = report_at(turn, seat);
        if (!report || report->attempt != attempt || report->state != SRV_WORKERS(READY))
            return false;
    }
    return turn->seat_count > 0;
}

static void begin_run(srv_turn *turn) {
    Topod__V1__Run *run = turn->next->run;
    uint64_t attempt = run->attempt + 1;
    topod__v1__run__init(run);
    run->id = (char *)turn->context->new_id;
    run->attempt = attempt;
    run->start_unix_ms = turn->context->unix_ms;
    run->max_restarts = UINT32_MAX;
    for (uint32_t seat = 0; seat < turn->seat_count; seat++) {
        const Topod__V1__Host *host = turn->roster->seats[seat].claim->record->host;
        run->max_restarts = TOPO_MIN(run->max_restarts, host->max_restarts);
    }
}

static bool start_attempt(srv_turn *turn) {
    Topod__V1__Run *run = turn->next->run;
    bool restart = run->state == SRV_RUN(RESTARTING);
    if (!all_ready(turn, restart ? run->attempt : run->attempt + 1))
        return false;
    if (!restart)
        begin_run(turn);
    const srv_claim_record *master = turn->roster->seats[0].claim->record;
    run->state = SRV_RUN(RUNNING);
    run->revision = turn->context->revision;
    run->master_address = (char *)srv_host_address(master->host);
    run->master_port = master->report->master_port;
    srv_roster_digest(turn->roster);
    turn->next->layout = turn->roster->layout_digest;
    turn->next->assignment = turn->roster->assignment_digest;
    turn->next->done = (ProtobufCBinaryData){0};
    return true;
}

/* ---- Failing ---- */

static uint32_t first_seat(const srv_turn *turn, bool (*matches)(const srv_turn *, uint32_t)) {
    for (uint32_t seat = 0; seat < turn->seat_count; seat++) {
        if (matches(turn, seat))
            return seat;
    }
    return SRV_NO_SEAT;
}

static bool reports(const srv_turn *turn, uint32_t seat, Topod__V1__WorkerState state) {
    const Topod__V1__WorkerReport *report = report_at(turn, seat);
    return report && srv_run_is_running(turn->roster->run, report) && report->state == state;
}

static bool has_failed(const srv_turn *turn, uint32_t seat) {
    return reports(turn, seat, SRV_WORKERS(FAILED));
}

static bool started_anew(const srv_turn *turn, uint32_t seat) {
    const Topod__V1__WorkerReport *report = report_at(turn, seat);
    return report && !srv_run_is_running(turn->roster->run, report) &&
           !srv_run_has_done(turn->roster->run, seat);
}

static bool is_overdue(const srv_turn *turn, uint32_t seat) {
    return turn->roster->seats[seat].overdue;
}

static bool is_lost(const srv_turn *turn, uint32_t seat) {
    return turn->roster->seats[seat].loss != NULL;
}

static bool is_done_and_gone(const srv_turn *turn, uint32_t seat) {
    return turn->roster->seats[seat].state == SRV_SEAT_DONE;
}

static void blame(srv_turn *turn, uint32_t seat, const char *what, uint32_t exit_code) {
    Topod__V1__Run *run = turn->next->run;
    run->failed_host = name_at(turn, seat);
    run->cause = topo_arena_printf(turn->arena, "%s: %s", run->failed_host, what);
    run->exit_code = exit_code;
}

/* Adds "; HOST WHAT" to the cause. */
static void add_note(srv_turn *turn, uint32_t seat, const char *what) {
    Topod__V1__Run *run = turn->next->run;
    if (run->cause)
        run->cause =
            topo_arena_printf(turn->arena, "%s; %s %s", run->cause, name_at(turn, seat), what);
}

static bool blame_the_change(srv_turn *turn) {
    if (srv_roster_matches_run(turn->roster))
        return false;
    const srv_run_context *context = turn->context;
    Topod__V1__Run *run = turn->next->run;
    bool layout = turn->next->layout != turn->roster->layout_digest;
    run->cause = topo_arena_printf(turn->arena, "revision %" PRIu64 " changed the %s%s%s",
                                   context->revision, layout ? "layout" : "assignment",
                                   *context->comment ? ": " : "", context->comment);
    run->failed_host = "";
    run->exit_code = 0;
    return true;
}

static bool blame_a_host(srv_turn *turn) {
    uint32_t seat = first_seat(turn, has_failed);
    if (seat != SRV_NO_SEAT) {
        const Topod__V1__WorkerReport *report = report_at(turn, seat);
        blame(turn, seat, *report->cause ? report->cause : "a worker failed", report->exit_code);
        /* When a host dies, the first to say anything are its peers, whose collectives break. */
        if ((seat = first_seat(turn, is_lost)) != SRV_NO_SEAT)
            add_note(turn, seat, "had been lost");
        return true;
    }
    const char *what = "its launcher was started anew";
    if ((seat = first_seat(turn, started_anew)) == SRV_NO_SEAT) {
        what = "it was lost, and did not return within its grace period";
        seat = first_seat(turn, is_overdue);
    }
    if (seat != SRV_NO_SEAT)
        blame(turn, seat, what, 0);
    return seat != SRV_NO_SEAT;
}

static void fail_attempt(srv_turn *turn) {
    Topod__V1__Run *run = turn->next->run;
    uint32_t gone = first_seat(turn, is_done_and_gone);
    turn->next->done = (ProtobufCBinaryData){0};
    if (run->restart_count >= run->max_restarts) {
        end(turn, SRV_RUN(FAILED));
    } else if (gone != SRV_NO_SEAT) {
        add_note(turn, gone, "has finished and left, so the run cannot restart");
        end(turn, SRV_RUN(FAILED));
    } else {
        run->state = SRV_RUN(RESTARTING);
        run->attempt++;
        run->restart_count++;
    }
}

/* ---- Finishing ---- */

static bool record_done(srv_turn *turn) {
    size_t size = (turn->seat_count + 7) / 8;
    uint8_t *done = TOPO_ARENA_NEW(turn->arena, uint8_t, size);
    if (!done)
        return false;
    uint32_t before = 0, after = 0;
    for (uint32_t seat = 0; seat < turn->seat_count; seat++) {
        bool recorded = srv_run_has_done(turn->roster->run, seat);
        before += recorded;
        if (recorded || reports(turn, seat, SRV_WORKERS(SUCCEEDED))) {
            done[seat / 8] |= (uint8_t)(1u << seat % 8);
            after++;
        }
    }
    turn->next->done = (ProtobufCBinaryData){size, done};
    if (after == turn->seat_count)
        end(turn, SRV_RUN(SUCCEEDED));
    return after > before;
}

static bool advance(srv_turn *turn) {
    Topod__V1__Run *run = turn->next->run;
    if (run->state == SRV_RUN(RESTARTING) && turn->roster->found.abandoned) {
        run->cause = topo_arena_printf(turn->arena, "%s; no host came back to restart", run->cause);
        end(turn, SRV_RUN(FAILED));
        return true;
    }
    if (run->state != SRV_RUN(RUNNING))
        return start_attempt(turn);
    if (!blame_the_change(turn) && !blame_a_host(turn))
        return record_done(turn);
    fail_attempt(turn);
    return true;
}

srv_run_record *srv_run_advance(srv_roster *roster, const srv_run_context *context,
                                topo_arena *arena) {
    srv_run_record *next = TOPO_ARENA_NEW(arena, srv_run_record, 1);
    Topod__V1__Run *run = topo_arena_copy(arena, roster->run->run, sizeof *run);
    if (!next || !run)
        return NULL;
    topod__store__v1__run_record__init(next);
    next->run = run;
    next->layout = roster->run->layout;
    next->assignment = roster->run->assignment;
    srv_turn turn = {roster, context, arena, roster->job->devices.node_count, next};
    return advance(&turn) && !arena->failed ? next : NULL;
}

srv_order srv_run_order(srv_roster *roster, const srv_claim *claim) {
    const Topod__V1__Run *run = roster->run->run;
    const Topod__V1__WorkerReport *report = claim->record->report;
    srv_order wait = {SRV_STEP(WAIT), run->attempt}, wait_for_next = {wait.step, wait.attempt + 1};
    if (run->state == SRV_RUN(RESTARTING))
        return wait;
    if (run->state != SRV_RUN(RUNNING)) {
        if (!srv_run_includes(roster->run, report))
            return wait_for_next;
        return (srv_order){run->state == SRV_RUN(SUCCEEDED) ? SRV_STEP(FINISH) : SRV_STEP(FAIL),
                           run->attempt};
    }
    if (!srv_roster_matches_run(roster))
        return (srv_order){SRV_STEP(UNSPECIFIED), 0};
    /* A spare stands by for the running attempt, and so learns how the run ends. */
    if (!srv_roster_holds_ranks(roster, claim))
        return wait;
    if (report->attempt != run->attempt)
        return wait_for_next;
    bool free_to_go =
        srv_run_has_done(roster->run, claim->seat) && run->restart_count >= run->max_restarts;
    return (srv_order){free_to_go ? SRV_STEP(FINISH) : SRV_STEP(RUN), run->attempt};
}
