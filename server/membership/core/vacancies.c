#include "server/membership/core/vacancies.h"

#include "server/membership/core/hostset.h"
#include "server/membership/core/launches.h"
#include "server/membership/core/refusals.h"
#include "server/membership/core/reports.h"
#include "server/membership/core/worlds.h"
#include "topology/hostmap.h"

/* A run that has shrunk grows once it has been able to for this long, so that hosts which come one
 * by one cost one restart; or for the second time, if that brings it to its full size. */
#define GROW_MS 45000
#define GROW_FULLY_MS 5000

/* A deal that would cut groups, or leave replicas out, waits until no host has come for this long.
 */
#define DEAL_QUIET_MS 2000

typedef enum {
    KEEPS_RANKS,
    MAY_RETURN, /* it gives way to a spare, but the run does not shrink for it yet */
    GONE,
    SUSPECT, /* it gives way to any host but another suspect */
} standing;

typedef struct {
    srv_members *members;
    topo_arena *arena;
    uint8_t *standings; /* by host */
    const char **reasons;
    bool restarting;   /* some run is, and lacks a host */
    bool settling;     /* the launch makes do with the hosts that have come */
    topo_map suspects; /* by name */
} survey;

topo_candidate srv_candidate_of(const srv_members *members, const srv_claim *claim,
                                topo_arena *arena) {
    const Topod__V1__Host *host = claim->record->host;
    const char *name = claim->host == SRV_NO_HOST
                           ? NULL
                           : srv_host_name(&members->job->devices, claim->host, arena);
    return (topo_candidate){name ? name : host->name, host->devices, host->location,
                            host->n_location, host->ordinal};
}

topo_vacancy srv_vacancy_of(const srv_members *members, uint32_t number, const char *why) {
    const srv_host *host = &members->hosts[number];
    const Topod__V1__Host *said = host->claim  ? host->claim->record->host
                                  : host->loss ? host->loss->last->host
                                               : NULL;
    return (topo_vacancy){number, said ? said->location : NULL, said ? said->n_location : 0, why};
}

/* ---- Who gives way ---- */

static void note(survey *self, uint32_t host, standing how, const char *reason) {
    if (self->standings[host] == KEEPS_RANKS || how == GONE) {
        self->standings[host] = (uint8_t)how;
        self->reasons[host] = reason;
    }
}

static void survey_world(survey *self, const srv_world *world) {
    const srv_run_record *record = world->record;
    bool restarting = record->run->state == SRV_RUN(RESTARTING);
    /* Hosts that come to a run which nobody attends have come for the next. */
    if (restarting && world->unattended_ms != SRV_NEVER &&
        !srv_world_has_relief(self->members, world))
        return;
    self->restarting |= restarting;
    for (uint32_t i = 0; i < world->slot_count; i++) {
        const srv_slot *slot = &world->slots[i];
        bool gone = slot->overdue || (self->settling && !slot->claim);
        if (slot->loss && srv_is_leaving(slot->loss->last))
            note(self, slot->host, gone ? GONE : MAY_RETURN, "has shut down");
        else if (gone)
            note(self, slot->host, GONE, slot->loss ? "was lost" : "did not come");
        else if (!slot->claim || (!restarting && srv_report_is_of_run(record->run, slot->report)))
            continue;
        else if (srv_unfitness(slot->claim->record))
            note(self, slot->host, GONE, "failed its check");
        else if (srv_is_leaving(slot->claim->record))
            note(self, slot->host, MAY_RETURN, "is shutting down");
    }
    uint32_t host;
    const topo_devices *devices = &self->members->job->devices;
    if (restarting && record->suspect &&
        topo_devices_find_host(devices, record->run->failed_host, &host, NULL) &&
        host < devices->node_count)
        note(self, host, SUSPECT, "was at fault twice in a row");
}

/* A refusal from before this launch says nothing about the host now. */
static void survey_refusals(survey *self) {
    const srv_members *members = self->members;
    const topo_devices *devices = &members->job->devices;
    int64_t since_ms = members->found.first->record->join_unix_ms -
                       (int64_t)TOPO_MAX(members->config.grace_period_ms, SRV_RETURN_MS);
    topo_map refusals = {0};
    srv_refusals_collect(members, &refusals, self->arena);
    TOPO_MAP_FOREACH (entry, &refusals) {
        const Topod__V1__Refusal *refusal = entry->value;
        uint32_t host;
        if (refusal->second_claimant || refusal->unix_ms < since_ms ||
            !topo_devices_find_host(devices, refusal->host, &host, NULL) ||
            host >= devices->node_count || members->hosts[host].claim)
            continue;
        const srv_world *world = members->worlds[srv_world_of(
            members->job, topo_devices_at(devices, (topo_seat){host, 0}))];
        if (world->record->run->state != SRV_RUN(RUNNING))
            note(self, host, MAY_RETURN, "was refused");
    }
    topo_map_fini(&refusals);
}

/* An absent host stays while a replica of it is shown as running with nobody here. That may only be
 * cut off, or else its run must end before a new launch has its ranks. */
static void keep_unattended(survey *self) {
    SRV_FOREACH_WORLD (world, self->members) {
        if (world->record->run->state != SRV_RUN(RUNNING) || world->unattended_ms == SRV_NEVER ||
            world->detached)
            continue;
        for (uint32_t i = 0; i < world->slot_count; i++) {
            if (!world->slots[i].claim)
                self->standings[world->slots[i].host] = KEEPS_RANKS;
        }
    }
}

static void list_suspects(survey *self, const srv_run_record *record) {
    for (size_t i = 0; i < record->n_set_aside + (record->suspect ? 1 : 0); i++) {
        char *name = i < record->n_set_aside ? record->set_aside[i] : record->run->failed_host;
        self->arena->failed |= !topo_hostmap_put(&self->suspects, name, name, self->arena);
    }
}

/* ---- What is asked of topology/ ---- */

static topo_assign_request make_request(survey *self, bool with_suspects) {
    const srv_members *members = self->members;
    const srv_findings *found = &members->found;
    uint32_t host_count = members->job->devices.node_count, absent = 0;
    topo_vacancy *vacancies = TOPO_ARENA_NEW(self->arena, topo_vacancy, host_count);
    topo_candidate *spares = TOPO_ARENA_NEW(self->arena, topo_candidate, found->fit_spares);
    uint32_t *devices = TOPO_ARENA_NEW(self->arena, uint32_t, host_count);
    topo_assign_request request = {
        vacancies, 0, spares, 0, self->restarting || self->settling, .devices = devices};
    for (uint32_t i = 0; vacancies && devices && i < host_count; i++) {
        const srv_claim *claim = members->hosts[i].claim;
        devices[i] = claim ? claim->record->host->devices : 0;
        standing how =
            with_suspects && self->standings[i] == SUSPECT ? KEEPS_RANKS : self->standings[i];
        if (how != KEEPS_RANKS)
            vacancies[request.vacancy_count++] = srv_vacancy_of(members, i, self->reasons[i]);
        absent += how == KEEPS_RANKS && !claim;
        request.may_shrink &= how != MAY_RETURN;
    }
    for (size_t i = 0; spares && i < found->spare_count; i++) {
        if (!srv_spare_is_fit(members, found->spares[i]))
            continue;
        topo_candidate spare = srv_candidate_of(members, found->spares[i], self->arena);
        if (with_suspects || !topo_hostmap_get(&self->suspects, spare.name))
            spares[request.spare_count++] = spare;
    }
    /* An independent replica that is added costs the others no restart. */
    bool whole = srv_is_independent(members) ? !request.vacancy_count : !absent;
    request.may_deal = !srv_run_in_progress(&found->run) && topo_spec_is_dealt(members->job->spec);
    /* Hosts that come to a run which nobody attends have come for the next. */
    bool deserted = srv_run_in_progress(&found->run) && !found->attended;
    request.may_grow = topo_job_is_shrunk(members->job) && whole && !with_suspects && !deserted;
    return request;
}

static topo_assign_result ask(survey *self, bool with_suspects) {
    const topo_job *job = self->members->job;
    topo_assign_request request = make_request(self, with_suspects);
    topo_assign_result result = {0};
    bool worth_asking = request.vacancy_count
                            ? request.spare_count || (request.may_shrink && job->spec->min_dp)
                            : request.spare_count && (request.may_grow || !job->devices.node_count);
    if (worth_asking && !self->arena->failed)
        self->arena->failed |= !topo_assign(job, &request, self->arena, &result);
    return result;
}

static bool has_been_quiet(srv_members *members, uint64_t for_ms) {
    return topo_list_empty(&members->claims) ||
           srv_has_come(members, SRV_CLAIM_AT(members->claims.prev)->seen_ms + for_ms);
}

/* Whether a job that may run with fewer replicas has waited long enough for hosts to start. */
static bool is_settling(srv_members *members) {
    const srv_findings *found = &members->found;
    if (found->ready || !found->first || !topo_replicas_least(members->job->spec))
        return false;
    if (srv_is_independent(members))
        return !srv_is_assigned(members) && has_been_quiet(members, DEAL_QUIET_MS);
    /* Hosts that are still here from the last run are about to leave. */
    bool launching = !srv_run_in_progress(&found->run) && !found->of_run;
    uint64_t wait_ms = TOPO_MAX(members->config.grace_period_ms, SRV_RETURN_MS);
    return (launching || !srv_is_assigned(members)) && has_been_quiet(members, wait_ms) &&
           srv_has_come(members, TOPO_MAX(members->job_changed_ms, members->forgiven_ms) + wait_ms);
}

/* Whether the job's hosts are not those that run, so that a change would end their attempt. */
static bool is_out_of_date(const srv_members *members) {
    SRV_FOREACH_WORLD (world, members) {
        if (world->ticket || (world->detached && world->record->adopted_under))
            return true;
    }
    return false;
}

static bool is_worth_a_survey(const srv_members *members, bool settling) {
    const srv_findings *found = &members->found;
    if (!srv_is_assigned(members))
        return topo_spec_is_dealt(members->job->spec) &&
               (settling || found->present_ranks == members->job->layout.rank_count);
    return found->fit_spares || (members->job->spec->min_dp && found->standing);
}

/* Whether a launch of a job that has shrunk should wait, in case more hosts are coming. */
static bool awaits_hosts(srv_members *members) {
    return topo_job_is_shrunk(members->job) && !srv_is_independent(members) &&
           !srv_run_in_progress(&members->found.run) && !has_been_quiet(members, SRV_RETURN_MS);
}

static bool has_waited_to_deal(srv_members *members, const topo_assign_result *deal) {
    bool final = !deal->warning && !deal->assignment->data_parallel_size;
    return members->found.listened && (final || has_been_quiet(members, DEAL_QUIET_MS));
}

static bool has_waited_to_grow(srv_members *members, const srv_assignment *grown) {
    return srv_has_come(members, members->growable_ms +
                                     (grown->data_parallel_size ? GROW_MS : GROW_FULLY_MS));
}

srv_plan srv_plan_assignment(srv_members *members, topo_arena *arena) {
    srv_plan plan = {.wait = awaits_hosts(members)};
    survey self = {.members = members, .arena = arena, .settling = is_settling(members)};
    bool out_of_date = is_out_of_date(members);
    if (out_of_date && members->found.detached && members->found.run.state == SRV_RUN(RESTARTING))
        plan.change.obstacle = "replicas run in a revision that the store has lost, and moving "
                               "ranks would restart them; "
                               "apply the job with their hosts listed in the order of their ranks";
    if (!out_of_date && is_worth_a_survey(members, self.settling) &&
        (self.standings = TOPO_ARENA_NEW(arena, uint8_t, members->job->devices.node_count)) &&
        (self.reasons = TOPO_ARENA_NEW(arena, const char *, members->job->devices.node_count))) {
        SRV_FOREACH_WORLD (world, members) {
            if (srv_run_in_progress(world->record->run))
                list_suspects(&self, world->record);
            if (world->record->run->state != SRV_RUN(RUNNING))
                survey_world(&self, world);
        }
        if (!members->found.ready)
            survey_refusals(&self);
        keep_unattended(&self);
        plan.change = ask(&self, false);
        /* A host that may be bad is better than none. */
        if (!plan.change.assignment && self.suspects.count)
            plan.change = ask(&self, true);
        topo_map_fini(&self.suspects);
    }
    const srv_assignment *next = plan.change.assignment;
    bool adds_replicas = next && srv_is_independent(members) && topo_job_is_shrunk(members->job) &&
                         next->data_parallel_size != members->job->assignment->data_parallel_size;
    if (next && (adds_replicas || !srv_is_assigned(members)) &&
        !has_waited_to_deal(members, &plan.change))
        plan.change.assignment = NULL;
    bool growth = plan.change.assignment && topo_job_is_shrunk(members->job) &&
                  !srv_is_independent(members) && members->found.run.state == SRV_RUN(RUNNING);
    srv_track(members, &members->growable_ms, growth);
    if (growth && !has_waited_to_grow(members, plan.change.assignment))
        plan.change.assignment = NULL;
    return plan;
}
