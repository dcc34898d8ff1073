#include "server/membership/core/launches.h"

#include "server/membership/core/presence.h"
#include "server/membership/core/reports.h"

/* How far the clocks of two daemons may differ. */
#define SKEW_MS 3000

/* A daemon that can hear gets a heartbeat from each of its hosts within this. */
#define HEARING_MS 4000

/* ---- Claims ---- */

bool srv_report_is_of_job(const srv_members *members, const srv_report *report) {
    const srv_findings *found = &members->found;
    if (!srv_is_independent(members))
        return srv_report_is_of_run(&found->run, report);
    return report->attempt >= found->first_attempt && report->attempt <= found->run.attempt;
}

bool srv_spare_is_fit(const srv_members *members, const srv_claim *spare) {
    const srv_claim_record *record = spare->record;
    bool about_to_leave =
        !srv_run_in_progress(&members->found.run) && srv_report_is_of_job(members, record->report);
    return spare->fits && !spare->yields && !about_to_leave && !srv_is_leaving(record) &&
           !srv_unfitness(record) &&
           !srv_report_is_obsolete(members, members->worlds[0]->record->run, record->report);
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

/* A claim is also seen late by a daemon that was away, or if its own had lost its lease. */
static bool came_since(const srv_members *members, const srv_claim *claim, uint64_t since_ms) {
    return !claim->record->rejoined && claim->seen_ms >= since_ms &&
           claim->record->join_unix_ms >= srv_unix_ms_at(members, since_ms) - SKEW_MS;
}

void srv_sort_claims(srv_members *members) {
    srv_findings *found = &members->found;
    bool in_progress = srv_run_in_progress(&found->run);
    bool independent = srv_is_independent(members);
    found->hears =
        srv_presence_has_heard(members, members->now.ms - TOPO_MIN(members->now.ms, HEARING_MS));
    uint64_t dead_ms = found->attended && !independent ? SRV_NEVER : last_sign_of_life(members);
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
        found->of_run += of_job;
        bool spare = !srv_has_ranks(members, claim);
        /* One that started after the run had died was asked to stand by before that was known. */
        bool too_late = spare && came_since(members, claim, dead_ms);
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
        found->spare_devices += TOPO_MAX(claim->record->host->devices, 1);
    }
    if (!srv_is_assigned(members))
        found->present_ranks =
            (uint32_t)TOPO_MIN(found->spare_devices, members->job->layout.rank_count);
}

/* ---- While a run is in progress ---- */

bool srv_world_is_relaunched(srv_members *members, const srv_world *world) {
    const srv_findings *found = &members->found;
    for (uint32_t i = 0; i < world->slot_count; i++) {
        const srv_slot *slot = &world->slots[i];
        if (slot->claim && slot->report->attempt != world->record->run->attempt + 1)
            return false;
    }
    uint32_t absent = found->hosts[SRV_HOST_MISSING] + found->hosts[SRV_HOST_UNKNOWN];
    if (!srv_is_assigned(members))
        absent = found->present_ranks < members->job->layout.rank_count ? UINT32_MAX : 1;
    else if (!world->detached && !world->absent)
        absent = 0;
    if (absent > found->newcomers)
        return false;
    /* If the daemon saw each of them go, and each has a successor, there is nobody to wait for. */
    bool seen_to_go = !absent && !world->detached && world->unattended_ms > members->forgiven_ms &&
                      world->unattended_ms > world->changed_ms;
    uint64_t since_ms = TOPO_MAX(world->unattended_ms, found->hearing_ms);
    if (seen_to_go || !srv_has_expired(members, srv_wait_end(members, since_ms, SRV_RETURN_MS)))
        return seen_to_go;
    /* The newcomers may have been cut off as well, which would not have shown yet. */
    if (!found->hears)
        srv_has_come(members, members->now.ms + SRV_RETRY_MS);
    return found->hears;
}

bool srv_world_has_relief(const srv_members *members, const srv_world *world) {
    const srv_findings *found = &members->found;
    return world->absent && found->standing_by && found->fit_spares >= world->absent;
}

/* ---- After it has ended ---- */

static bool follows(const srv_claim *claim, const srv_run *run) {
    return claim->record->join_unix_ms >= run->end_unix_ms;
}

bool srv_world_has_newcomer(const srv_members *members, const srv_world *world) {
    const srv_findings *found = &members->found;
    for (uint32_t i = 0; i < world->slot_count; i++) {
        const srv_slot *slot = &world->slots[i];
        if (slot->claim && !srv_report_is_of_run(world->record->run, slot->report))
            return true;
    }
    return world->number ? found->fit_spares && follows(found->first, world->record->run)
                         : found->newcomers;
}

bool srv_world_has_successors(const srv_members *members, const srv_world *world) {
    const srv_findings *found = &members->found;
    uint32_t count = 0;
    for (size_t i = 0; i < found->spare_count && count < world->absent; i++)
        count +=
            follows(found->spares[i], world->record->run) && !found->spares[i]->record->rejoined;
    return count == world->absent && world->record->run->state == SRV_RUN(FAILED);
}
