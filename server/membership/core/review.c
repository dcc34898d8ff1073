#include "server/membership/core/review.h"

#include "server/membership/core/absence.h"
#include "server/membership/core/admission.h"
#include "server/membership/core/claims.h"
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

bool srv_report_is_of_job(const srv_members *members, const srv_report *report) {
    const srv_findings *found = &members->found;
    if (!srv_is_independent(members))
        return srv_report_is_of_run(&found->run, report);
    return report->attempt >= found->first_attempt && report->attempt <= found->run.attempt;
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
        if (srv_report_is_ahead(members, world->ticket ? world->ticket->run : world->record->run,
                                report)) {
            world->ticket = ticket;
        } else if (world->detached && srv_ticket_is_of_attempt(world->record->run, ticket) &&
                   ticket->position - 1 < world->slot_count) {
            world->slots[ticket->position - 1].claim = claim;
            world->slots[ticket->position - 1].report = report;
            claim->detached = true;
        }
    }
    return true;
}

/* ---- Spares ---- */

bool srv_spare_is_fit(const srv_members *members, const srv_claim *spare) {
    const srv_claim_record *record = spare->record;
    bool about_to_leave =
        !srv_run_in_progress(&members->found.run) && srv_report_is_of_job(members, record->report);
    return spare->fits && !spare->yields && !about_to_leave && !srv_is_leaving(record) &&
           !srv_unfitness(record) &&
           !srv_report_is_obsolete(members, members->worlds[0]->record->run, record->report);
}

static bool has_veteran(const srv_world *world) {
    for (uint32_t i = 0; i < world->slot_count; i++) {
        if (srv_report_is_of_run(world->record->run, world->slots[i].report))
            return true;
    }
    return false;
}

/* When a host of the run was last known to be alive. */
static uint64_t last_sign_of_life(const srv_members *members) {
    uint64_t last_ms = 0, unnoticed_ms = members->config.host_timeout_ms * 2 / 3;
    TOPO_LIST_FOREACH (link, &members->losses) {
        const srv_loss *loss = TOPO_CONTAINER_OF(link, srv_loss, link);
        uint64_t before_ms = loss->silent ? TOPO_MIN(unnoticed_ms, loss->since_ms) : 0;
        last_ms = TOPO_MAX(last_ms, loss->in_run ? loss->since_ms - before_ms : 0);
    }
    SRV_FOREACH_WORLD (world, members) {
        if (!last_ms && srv_run_in_progress(world->record->run) &&
            world->unattended_ms != SRV_NEVER)
            last_ms = world->unattended_ms;
    }
    return last_ms ? last_ms : SRV_NEVER;
}

/* Tells those that stand by for the run in progress from those that have come for the next. */
static void sort_claims(srv_members *members) {
    srv_findings *found = &members->found;
    bool in_progress = srv_run_in_progress(&found->run);
    bool independent = srv_is_independent(members);
    uint64_t dead_ms = found->attended && !independent ? SRV_NEVER : last_sign_of_life(members);
    uint64_t devices = 0;
    TOPO_LIST_FOREACH (link, &members->claims) {
        srv_claim *claim = SRV_CLAIM_AT(link);
        if (claim->verdict != SRV_CLAIM_STANDS)
            continue;
        if (!found->standing++)
            found->hearing_ms = claim->seen_ms;
        /* A launcher without heartbeats may also report before it is asked to. */
        if (claim->record->rejoined && claim->record->host->heartbeats && !found->rejoined_ms)
            found->rejoined_ms = claim->seen_ms;
        bool of_job = srv_report_is_of_job(members, claim->record->report);
        bool spare = !srv_has_ranks(members, claim);
        /* One that started after the run had died was asked to stand by before that was known. */
        bool too_late = spare && !claim->record->rejoined && claim->seen_ms >= dead_ms;
        claim->standing_by = in_progress && of_job && !too_late;
        /* Replicas that outlast the growth of their job are dealt their ranks again. */
        bool awaits_deal = independent && !srv_is_assigned(members);
        if (!spare || (claim->detached && !awaits_deal))
            continue;
        found->spares[found->spare_count++] = claim;
        if (!srv_spare_is_fit(members, claim))
            continue;
        found->fit_spares++;
        found->standing_by += claim->standing_by;
        found->newcomers += independent ? !claim->standing_by : !of_job;
        devices += TOPO_MAX(claim->record->host->devices, 1);
    }
    if (!srv_is_assigned(members))
        found->present_ranks = (uint32_t)TOPO_MIN(devices, members->job->layout.rank_count);
}

/* ---- Hosts ---- */

static bool has_newcomer(const srv_members *members, const srv_world *world) {
    for (uint32_t i = 0; i < world->slot_count; i++) {
        const srv_slot *slot = &world->slots[i];
        if (slot->claim && !srv_report_is_of_run(world->record->run, slot->report))
            return true;
    }
    const srv_findings *found = &members->found;
    if (!world->number)
        return found->newcomers;
    /* Every host that is here was launched after the replica had ended. */
    return found->fit_spares &&
           found->first->record->join_unix_ms > world->record->run->end_unix_ms;
}

static void classify_hosts(srv_members *members) {
    const topo_devices *devices = &members->job->devices;
    srv_findings *found = &members->found;
    for (uint32_t i = 0; i < devices->node_count; i++)
        members->hosts[i].state = members->hosts[i].claim ? SRV_HOST_PRESENT : SRV_HOST_DONE;
    SRV_FOREACH_WORLD (world, members) {
        Topod__V1__RunState state = world->record->run->state;
        bool done_counts =
            !world->detached && (state == SRV_RUN(RUNNING) ||
                                 (state == SRV_RUN(SUCCEEDED) && !has_newcomer(members, world)));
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
    sort_claims(members);
    /* Until ranks are dealt again, a run has only spares. */
    found->attended |= !srv_is_assigned(members) && found->standing_by;
    classify_hosts(members);
    srv_judge_absence(members);
    members->stale = false;
    return true;
}
