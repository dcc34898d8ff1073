#include "server/membership/core/review.h"

#include "server/membership/core/absence.h"
#include "server/membership/core/admission.h"
#include "server/membership/core/claims.h"
#include "server/membership/core/launches.h"
#include "server/membership/core/reports.h"
#include "server/membership/core/worlds.h"

void srv_findings_free(srv_findings *found) {
    topo_map_fini(&found->unlisted);
    topo_arena_fini(&found->arena);
    *found = (srv_findings){
        .run = TOPOD__V1__RUN__INIT, .deadline_ms = SRV_NEVER, .timer_ms = SRV_NEVER};
}

/* ---- The job's run ---- */

/* The further from its end, the higher. */
static int urgency_of(Topod__V1__RunState state) {
    static const int urgency[] = {[SRV_RUN(SUCCEEDED)] = 1,
                                  [SRV_RUN(FAILED)] = 2,
                                  [SRV_RUN(RUNNING)] = 3,
                                  [SRV_RUN(RESTARTING)] = 4,
                                  [SRV_RUN(STOPPED)] = 0};
    return urgency[state];
}

static void add_to_sum(srv_findings *found, const srv_run *run) {
    found->first_attempt += run->attempt ? srv_run_first_attempt(run) - 1 : 0;
    found->run.attempt += run->attempt;
    found->run.restart_count += run->restart_count;
    if (srv_run_in_progress(run) &&
        (!found->run.start_unix_ms || run->start_unix_ms < found->run.start_unix_ms))
        found->run.start_unix_ms = run->start_unix_ms;
    if (urgency_of(run->state) <= urgency_of(found->run.state))
        return;
    found->run.state = run->state;
    found->run.outcome = run->outcome;
    found->run.cause = run->cause;
    found->run.exit_code = run->exit_code;
    found->run.failed_host = run->failed_host;
    found->run.failed_ranks = run->failed_ranks;
    found->run.n_failed_ranks = run->n_failed_ranks;
    found->run.hang = run->hang;
}

static bool sum_runs(srv_members *members) {
    srv_findings *found = &members->found;
    const srv_run *whole = members->worlds[0]->record->run;
    if (!srv_is_independent(members)) {
        found->run = *whole;
        found->first_attempt = srv_run_first_attempt(whole);
        return true;
    }
    uint32_t count = topo_job_replica_count(members->job);
    srv_run *runs = TOPO_ARENA_NEW(&found->arena, srv_run, count);
    if (!runs || !(found->replicas = TOPO_ARENA_NEW(&found->arena, srv_run *, count)))
        return false;
    found->first_attempt = 1;
    /* A host that last ran the job as a whole must not take this for an older state. */
    found->run.attempt_start_unix_ms = whole->attempt_start_unix_ms;
    for (uint32_t i = 0; i < count; i++) {
        runs[i] = *members->worlds[i + 1]->record->run;
        runs[i].replica = i;
        add_to_sum(found, found->replicas[found->replica_count++] = &runs[i]);
    }
    /* Spares are ready for a number, so the sum must not jump when a replica comes back. */
    SRV_FOREACH_WORLD (world, members) {
        uint64_t past = world->number > count ? world->record->run->attempt : 0;
        found->run.attempt += past;
        found->first_attempt += past;
    }
    return true;
}

/* ---- Worlds ---- */

static bool lay_out(srv_members *members, srv_world *world) {
    const srv_run_record *record = world->record;
    world->ticket = NULL;
    world->returned = false;
    members->found.detached |= world->detached = srv_world_is_detached(members, world);
    world->slot_count = world->detached ? record->host_count : world->host_count;
    if (!(world->slots = TOPO_ARENA_NEW(&members->found.arena, srv_slot, world->slot_count)))
        return false;
    bool done_counts =
        record->done.len && (world->detached || srv_world_matches_run(members, world));
    for (uint32_t i = 0; i < world->slot_count; i++) {
        srv_slot *slot = &world->slots[i];
        *slot = (srv_slot){.host = SRV_NO_HOST, .report = &srv_no_report};
        slot->done = done_counts && srv_run_has_done(record, i);
        if (world->detached)
            continue;
        srv_host *host = &members->hosts[slot->host = srv_world_host(world, i)];
        const srv_report *report =
            host->claim ? srv_report_about(host->claim->record, world->number) : NULL;
        /* What an earlier run has left behind is told to stop, and does not count. */
        if (report && !srv_report_is_obsolete(members, record->run, report)) {
            slot->claim = host->claim;
            slot->report = report;
            srv_host_forget_loss(host);
        }
    }
    return true;
}

/* Finds what a claim shows: an attempt that the store lacks or gave up, or a part in a detached
 * one.
 */
static bool read_reports(srv_members *members, srv_claim *claim) {
    const srv_report *report;
    uint32_t number;
    claim->detached = false;
    for (size_t i = 0; (report = srv_report_at(claim->record, i, &number)); i++) {
        const srv_ticket *ticket = report->ticket;
        if (srv_record_of(members, number)->run->outcome == SRV_OUTCOME(ABANDONED) &&
            srv_claim_was_running(members, members->worlds[number], claim))
            members->found.returned = members->worlds[number]->returned = true;
        srv_world *world = ticket ? srv_world_open(members, number) : NULL;
        if (ticket && !world)
            return false;
        if (!ticket)
            continue;
        /* A host that has just given way still shows that its run is alive. */
        const srv_run *run = world->record->run;
        members->found.attended |= !number && run->state == SRV_RUN(RESTARTING) &&
                                   ticket->position && srv_report_is_of_run(run, report);
        if (srv_report_is_ahead(members, world->ticket ? world->ticket->run : run, report)) {
            world->ticket = ticket;
        } else if (world->detached && srv_ticket_is_of_attempt(run, ticket) &&
                   ticket->position - 1 < world->slot_count) {
            world->slots[ticket->position - 1].claim = claim;
            world->slots[ticket->position - 1].report = report;
            claim->detached = true;
        }
    }
    return true;
}

static bool has_veteran(const srv_world *world) {
    for (uint32_t i = 0; i < world->slot_count; i++) {
        if (srv_report_is_of_run(world->record->run, world->slots[i].report))
            return true;
    }
    return false;
}

/* ---- Hosts ---- */

static void classify_hosts(srv_members *members) {
    const topo_devices *devices = &members->job->devices;
    srv_findings *found = &members->found;
    for (uint32_t i = 0; i < devices->node_count; i++)
        members->hosts[i].state = members->hosts[i].claim ? SRV_HOST_PRESENT : SRV_HOST_DONE;
    SRV_FOREACH_WORLD (world, members) {
        Topod__V1__RunState state = world->record->run->state;
        bool done_counts = !world->detached &&
                           (state == SRV_RUN(RUNNING) || (state == SRV_RUN(SUCCEEDED) &&
                                                          !srv_world_has_newcomer(members, world)));
        for (uint32_t i = 0; i < world->host_count; i++) {
            srv_host *host = &members->hosts[srv_world_host(world, i)];
            if (!host->claim && !(done_counts && world->slots[i].done))
                host->state = !host->loss && members->now.ms < members->unknown_until_ms
                                  ? SRV_HOST_UNKNOWN
                                  : SRV_HOST_MISSING;
        }
    }
    for (uint32_t i = 0; i < devices->node_count; i++) {
        srv_host *host = &members->hosts[i];
        bool done = host->state == SRV_HOST_DONE;
        if (done)
            srv_host_forget_loss(host);
        if (host->claim ? !srv_unfitness(host->claim->record)
                        : done && srv_run_in_progress(&found->run))
            found->present_ranks += topo_devices_ranks_on(devices, i);
        found->hosts[host->state]++;
    }
    found->ready = srv_is_assigned(members) && found->present_ranks == devices->rank_count;
    if (found->hosts[SRV_HOST_UNKNOWN])
        srv_has_come(members, members->unknown_until_ms);
}

bool srv_review(srv_members *members) {
    srv_findings *found = &members->found;
    members->stale = true;
    srv_findings_free(found);
    found->spares = TOPO_ARENA_NEW(&found->arena, srv_claim *, members->claim_count);
    if (!found->spares || !srv_admit(members) || !sum_runs(members))
        return false;
    SRV_FOREACH_WORLD (world, members) {
        if (!lay_out(members, world))
            return false;
    }
    TOPO_LIST_FOREACH (link, &members->claims) {
        srv_claim *claim = SRV_CLAIM_AT(link);
        if (claim->verdict == SRV_CLAIM_STANDS && !read_reports(members, claim))
            return false;
    }
    SRV_FOREACH_WORLD (world, members)
        found->attended |= srv_run_in_progress(world->record->run) && has_veteran(world);
    srv_sort_claims(members);
    /* Until ranks are dealt again, a run has only spares. */
    found->attended |= !srv_is_assigned(members) && found->standing_by;
    classify_hosts(members);
    srv_judge_absence(members);
    members->stale = false;
    return true;
}
