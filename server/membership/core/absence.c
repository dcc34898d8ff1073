#include "server/membership/core/absence.h"

#include "server/membership/core/claims.h"
#include "server/membership/core/launches.h"
#include "server/membership/core/reports.h"
#include "topology/assign.h"

/* A run whose hosts are all silent is shown as running for this long. */
#define SILENT_RUN_MS 600000

/* A launcher that has lost the daemon tries again within this. */
#define LISTEN_MS 5000

/* Hosts whose time is up within this of one another are given up together, in one revision. */
#define TOGETHER_MS 1000

bool srv_slot_is_absent(const srv_world *world, const srv_slot *slot) {
    return !slot->claim && !(slot->done && world->record->run->state == SRV_RUN(RUNNING));
}

static bool is_silent(const srv_world *world, const srv_slot *slot) {
    return srv_slot_is_absent(world, slot) && (!slot->loss || slot->loss->silent);
}

/* However short the grace period, hosts that were shut out together need time to come back. Those
 * that seem to be here may have fallen silent since, which takes time to show, and a lease more if
 * their daemon dies meanwhile. */
static uint64_t return_ms(const srv_members *members) {
    const srv_members_config *config = &members->config;
    uint64_t silence_ms =
        config->host_timeout_ms * 4 / 3 + (config->shared_store ? config->lease_ms : 0);
    return TOPO_MAX(config->grace_period_ms, TOPO_MAX(silence_ms, SRV_RETURN_MS));
}

static uint64_t reprieve_of(const srv_members *members, const srv_world *world) {
    uint64_t forgiven_ms = members->forgiven_ms, rejoined_ms = members->found.rejoined_ms;
    return TOPO_MAX(TOPO_MAX(world->reprieve_ms, rejoined_ms ? rejoined_ms + LISTEN_MS : 0),
                    forgiven_ms ? forgiven_ms + return_ms(members) : 0);
}

bool srv_claim_is_current(srv_members *members, const srv_claim *claim) {
    uint64_t lease_ms = members->config.lease_ms;
    return !claim->yields &&
           (!members->config.shared_store || claim->seen_ms > members->forgiven_ms ||
            srv_has_come(members, members->forgiven_ms + lease_ms + lease_ms / 4));
}

/* ---- Worlds ---- */

static bool is_attended(const srv_members *members, const srv_world *world) {
    for (uint32_t i = 0; i < world->slot_count; i++) {
        const srv_slot *slot = &world->slots[i];
        if (slot->claim &&
            (slot->claim->standing_by || srv_report_is_of_run(world->record->run, slot->report)))
            return true;
    }
    return (!world->slot_count || !world->number) && members->found.attended;
}

/* Whether the hosts that are here have lost the others too, so that it is not the daemon's fault.
 */
static bool has_lost_peers(const srv_world *world) {
    for (uint32_t i = 0; i < world->slot_count; i++) {
        const srv_report *report = world->slots[i].report;
        if (report->peer_lost && srv_report_is_running(world->record->run, report))
            return true;
    }
    return false;
}

static bool most_are_silent(srv_members *members) {
    uint32_t silent = 0, all = 0;
    SRV_FOREACH_WORLD (world, members) {
        bool in_progress = srv_run_in_progress(world->record->run);
        world->absent = world->working = 0;
        for (uint32_t i = 0; i < world->slot_count; i++) {
            srv_slot *slot = &world->slots[i];
            slot->loss = slot->host == SRV_NO_HOST ? NULL : members->hosts[slot->host].loss;
            world->absent += srv_slot_is_absent(world, slot);
            world->working += slot->claim && !slot->done;
            silent += in_progress && is_silent(world, slot);
            all += in_progress && (slot->claim || !slot->done);
        }
    }
    /* The hosts that a detached world misses may be among the spares. */
    all += members->found.detached ? (uint32_t)members->found.spare_count : 0;
    /* A host that is alone cannot be outvoted, but a spare shows that the daemon can hear. */
    return 2 * silent > all && (silent > 1 || !members->found.standing_by);
}

static void judge_world(srv_members *members, srv_world *world, bool deaf) {
    const srv_run *run = world->record->run;
    bool running = run->state == SRV_RUN(RUNNING), attended = is_attended(members, world);
    bool was_deserted = world->unattended_ms != SRV_NEVER, was_held = world->held;
    /* The wait goes on in a run that is abandoned, since that may be taken up again. */
    if (srv_run_in_progress(run))
        srv_track(members, &world->unattended_ms, !attended);
    srv_track(members, &world->gap_ms, world->detached && world->absent);
    world->held = deaf && world->absent &&
                  (running ? !has_lost_peers(world) : srv_run_in_progress(run) && !attended);
    members->found.held |= world->held;
    if (running && ((was_deserted && attended) || (was_held && !deaf)))
        world->reprieve_ms = members->now.ms + return_ms(members);
}

bool srv_world_is_abandoned(srv_members *members, const srv_world *world) {
    uint64_t wait_ms = TOPO_MAX(members->config.grace_period_ms, world->held ? SILENT_RUN_MS : 0);
    return srv_has_expired(members, TOPO_MAX(srv_wait_end(members, world->unattended_ms, wait_ms),
                                             reprieve_of(members, world)));
}

/* ---- Hosts ---- */

static uint64_t deadline_in_run(const srv_members *members, const srv_world *world,
                                const srv_slot *slot) {
    bool running = world->record->run->state == SRV_RUN(RUNNING);
    uint64_t since_ms = slot->loss        ? slot->loss->since_ms
                        : world->detached ? world->gap_ms
                                          : TOPO_MAX(world->changed_ms, members->job_changed_ms);
    if (world->held && (running ? is_silent(world, slot) : !srv_world_has_relief(members, world)))
        return running && !world->working ? srv_wait_end(members, since_ms, SILENT_RUN_MS)
                                          : SRV_NEVER;
    uint64_t wait_ms = members->config.grace_period_ms;
    /* With several daemons, hosts also go without a word when theirs does. */
    if (running && (!slot->loss || (slot->loss->silent && members->config.shared_store)))
        wait_ms = return_ms(members);
    else if (running && slot->loss->silent)
        /* Hosts that fall silent together are not noticed together. */
        wait_ms = TOPO_MAX(wait_ms, members->config.host_timeout_ms / 2);
    return TOPO_MAX(srv_wait_end(members, since_ms, wait_ms),
                    running ? reprieve_of(members, world) : 0);
}

/* Before a run, a listed host that has not come is named and not replaced: it may just be slow.
 * Others may belong to an earlier launch, and give way once there have been enough in their stead.
 */
static uint64_t deadline_between_runs(const srv_members *members, const srv_world *world,
                                      const srv_slot *slot) {
    const srv_run *run = world->record->run;
    uint64_t grace_ms = members->config.grace_period_ms;
    uint64_t relieved_ms =
        srv_wait_end(members, members->enough_ms, TOPO_MIN(grace_ms, SRV_RETURN_MS));
    /* Its hosts may have been cut off together with those that have just come back. */
    if (run->outcome == SRV_OUTCOME(ABANDONED) && members->found.rejoined_ms)
        relieved_ms = TOPO_MAX(relieved_ms, members->found.rejoined_ms + return_ms(members));
    if (slot->loss && !slot->loss->in_run) {
        bool of_this_launch = slot->loss->since_ms >= members->found.hearing_ms;
        return TOPO_MIN(srv_wait_end(members, slot->loss->since_ms, grace_ms),
                        of_this_launch ? SRV_NEVER : relieved_ms);
    }
    /* A replica that has come to its end, while others run on, has no restart left to spend on a
     * spare that stood by. Only a new launch starts it again. */
    const srv_run *others = &members->found.run;
    bool retired = run->attempt && run->state != SRV_RUN(STOPPED) &&
                   run->outcome != SRV_OUTCOME(ABANDONED) && srv_run_in_progress(others) &&
                   run->end_unix_ms >= others->start_unix_ms;
    bool chosen_here =
        topo_spec_is_dealt(members->job->spec) || topo_assign_is_stand_in(members->job, slot->host);
    if (run->outcome == SRV_OUTCOME(SUPERSEDED))
        return relieved_ms;
    if ((!slot->loss && !chosen_here) || (retired && !srv_world_has_successors(members, world)))
        return SRV_NEVER;
    return relieved_ms;
}

void srv_judge_absence(srv_members *members) {
    srv_findings *found = &members->found;
    bool in_progress = srv_run_in_progress(&found->run);
    uint64_t deaf_ms = TOPO_MAX(members->forgiven_ms, found->rejoined_ms);
    found->listened = !deaf_ms || srv_has_come(members, deaf_ms + LISTEN_MS);
    srv_track(members, &members->empty_ms, !found->standing);
    /* A loss is not held against a host at a later launch. */
    if (!in_progress && !topo_list_empty(&members->losses) &&
        srv_has_come(members,
                     srv_wait_end(members, members->empty_ms, members->config.grace_period_ms))) {
        for (uint32_t i = 0; i < members->job->devices.node_count; i++)
            srv_host_forget_loss(&members->hosts[i]);
    }
    uint32_t absent = found->hosts[SRV_HOST_MISSING] + found->hosts[SRV_HOST_UNKNOWN];
    uint32_t needed = srv_is_independent(members) ? TOPO_MIN(absent, 1) : absent;
    uint32_t spares = found->attended ? found->fit_spares : found->newcomers;
    /* A new launch may be on fewer hosts than the last, with more devices each. */
    bool could_deal =
        !in_progress && topo_spec_is_dealt(members->job->spec) &&
        found->present_ranks + found->spare_devices >= members->job->layout.rank_count;
    srv_track(members, &members->enough_ms, absent && (spares >= needed || could_deal));

    bool deaf = most_are_silent(members);
    SRV_FOREACH_WORLD (world, members) {
        judge_world(members, world, deaf);
        for (uint32_t i = 0; world->absent && i < world->slot_count; i++) {
            srv_slot *slot = &world->slots[i];
            slot->deadline_ms = !srv_slot_is_absent(world, slot) ? SRV_NEVER
                                : srv_run_in_progress(world->record->run)
                                    ? deadline_in_run(members, world, slot)
                                    : deadline_between_runs(members, world, slot);
            slot->overdue = srv_has_expired(members, slot->deadline_ms);
        }
    }
    SRV_FOREACH_WORLD (world, members) {
        for (uint32_t i = 0; world->absent && i < world->slot_count; i++) {
            srv_slot *slot = &world->slots[i];
            slot->overdue = slot->overdue && found->deadline_ms > slot->deadline_ms + TOGETHER_MS;
        }
    }
}
