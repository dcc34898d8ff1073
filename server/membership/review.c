#include "server/membership/review.h"

#include "server/membership/attempt.h"
#include "topology/assign.h"
#include "topology/hostmap.h"
#include "topology/hostname.h"

/* ---- A claim against the job ---- */

const srv_replacement *srv_roster_barring(const srv_roster *roster, const char *host) {
    return topo_assign_barring(roster->job, host);
}

static bool refuse_replaced(const srv_replacement *replacement, const char *job,
                            topo_error *error) {
    return topo_fail(error, TOPO_FAILED_PRECONDITION,
                     "host %s was replaced by %s in job %s; `topoctl replace %s OLD %s` admits it "
                     "again",
                     replacement->old_host, replacement->new_host, job, job, replacement->old_host);
}

static bool check_expectations(const topo_job *job, const Topod__V1__Host *host,
                               topo_error *error) {
    for (size_t i = 0; i < host->n_expect; i++) {
        const char *name = host->expect[i]->name;
        const topo_span *axis = topo_layout_find(&job->layout, name);
        if (!axis && strcmp(name, "ranks") != 0)
            return topo_fail(error, TOPO_FAILED_PRECONDITION,
                             "host %s expects %s=%u, but job %s has no axis %s", host->name, name,
                             host->expect[i]->size, job->spec->name, name);
        uint32_t size = axis ? axis->size : job->layout.rank_count;
        if (size != host->expect[i]->size)
            return topo_fail(error, TOPO_FAILED_PRECONDITION,
                             "host %s expects %s=%u, but job %s has %s=%u", host->name, name,
                             host->expect[i]->size, job->spec->name, name, size);
    }
    return true;
}

static bool check_seated(const srv_roster *roster, const Topod__V1__Host *host, uint32_t seat,
                         topo_error *error) {
    const char *job = roster->job->spec->name;
    topo_host listed;
    topo_devices_host(&roster->job->devices, seat, &listed);
    const srv_replacement *replacement = topo_hostmap_get(&roster->barred, listed.name);
    if (replacement)
        return refuse_replaced(replacement, job, error);
    if (host->devices && host->devices < listed.rank_count)
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "host %s has %u device%s, but its ranks in job %s need %u", host->name,
                         host->devices, host->devices == 1 ? "" : "s", job, listed.rank_count);
    return true;
}

static bool check_unseated(const srv_roster *roster, const Topod__V1__Host *host,
                           topo_error *error) {
    const topo_job *job = roster->job;
    const srv_replacement *replacement = srv_roster_barring(roster, host->name);
    if (replacement)
        return refuse_replaced(replacement, job->spec->name, error);
    if (topo_spec_is_dealt(job->spec))
        return true;
    if (!job->devices.host_count)
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "the devices of job %s have no host, so none can join; name them "
                         "HOST/DEVICE, or list none",
                         job->spec->name);
    topo_host first;
    topo_devices_host(&job->devices, 0, &first);
    return topo_fail(error, TOPO_FAILED_PRECONDITION,
                     "host %s is not one of the %u that job %s lists, such as %s; join under a "
                     "listed name, or add it to the job",
                     host->name, job->devices.host_count, job->spec->name, first.name);
}

static bool check_fit(const srv_roster *roster, const Topod__V1__Host *host, uint32_t *seat,
                      topo_error *error) {
    const topo_devices *devices = &roster->job->devices;
    topo_error why;
    if (devices->host_count && topo_devices_find_host(devices, host->name, seat, &why))
        return check_seated(roster, host, *seat, error) &&
               check_expectations(roster->job, host, error);
    *seat = SRV_NO_SEAT;
    if (devices->host_count && why.code != TOPO_NOT_FOUND)
        return topo_fail(error, why.code, "%s", why.message);
    return check_unseated(roster, host, error) && check_expectations(roster->job, host, error);
}

void srv_claim_resolve(const srv_roster *roster, srv_claim *claim) {
    claim->fit = check_fit(roster, claim->record->host, &claim->seat, NULL);
    claim->resolved = true;
}

void srv_claim_explain(const srv_roster *roster, const srv_claim *claim, topo_error *error) {
    const Topod__V1__Host *host = claim->record->host;
    const char *job = roster->job->spec->name;
    uint32_t seat;
    if (claim->verdict == SRV_CLAIM_UNFIT)
        check_fit(roster, host, &seat, error);
    else if (claim->verdict == SRV_CLAIM_FINGERPRINT)
        topo_error_set(
            error, TOPO_FAILED_PRECONDITION,
            "host %s has fingerprint \"%s\", but %s, which joined job %s first, has \"%s\"",
            host->name, host->fingerprint, claim->rival->record->host->name, job,
            claim->rival->record->host->fingerprint);
    else if (claim->verdict == SRV_CLAIM_TAKEN)
        topo_error_set(error, TOPO_ALREADY_EXISTS,
                       "host %s is already present in job %s, as another process at %s; stop that "
                       "one, or join under another name",
                       host->name, job, srv_host_address(claim->rival->record->host));
    else
        topo_error_set(error, TOPO_ABORTED, "host %s has a newer stream", host->name);
}

/* ---- Claims against one another ---- */

enum {
    RUNNING_FIRST,
    THEN_THE_REST,
    YIELDING_LAST,
    TURN_COUNT
};

static int turn_of(const srv_roster *roster, const srv_claim *claim) {
    if (claim->yields)
        return YIELDING_LAST;
    return srv_run_is_running(roster->run, claim->record->report) ? RUNNING_FIRST : THEN_THE_REST;
}

static bool joined_later(const srv_claim_record *a, const srv_claim_record *b) {
    return a->join_unix_ms != b->join_unix_ms ? a->join_unix_ms > b->join_unix_ms
                                              : a->serial > b->serial;
}

static void supersede(srv_claim *claim) {
    claim->verdict = SRV_CLAIM_SUPERSEDED;
    claim->yields = true;
}

/* Whether `claim` stands, given the `holder` of its host, if any, which had an earlier turn. */
static bool contest(srv_claim *claim, srv_claim *holder, const srv_claim *first) {
    const Topod__V1__Host *host = claim->record->host;
    if (holder && !claim->yields &&
        strcmp(host->process_id, holder->record->host->process_id) != 0) {
        claim->verdict = SRV_CLAIM_TAKEN;
        claim->rival = holder;
    } else if (holder && (claim->yields || !joined_later(claim->record, holder->record))) {
        supersede(claim);
    } else if (first && strcmp(host->fingerprint, first->record->host->fingerprint) != 0) {
        claim->verdict = SRV_CLAIM_FINGERPRINT;
        claim->rival = first;
    } else {
        claim->verdict = SRV_CLAIM_STANDS;
        if (holder)
            supersede(holder);
    }
    return claim->verdict == SRV_CLAIM_STANDS;
}

/* Hosts that the job does not list meet in `unseated`, by name. Fails for want of memory. */
static bool judge(srv_roster *roster, srv_claim *claim, topo_map *unseated) {
    const char *name = claim->record->host->name;
    srv_seat *seat = claim->seat == SRV_NO_SEAT ? NULL : &roster->seats[claim->seat];
    if (!contest(claim, seat ? seat->claim : topo_hostmap_get(unseated, name), roster->found.first))
        return true;
    if (!roster->found.first)
        roster->found.first = claim;
    if (!seat)
        return topo_hostmap_put(unseated, name, claim, &roster->review_arena);
    seat->claim = claim;
    return true;
}

static bool judge_claims(srv_roster *roster) {
    for (uint32_t i = 0; i < roster->job->devices.host_count; i++)
        roster->seats[i].claim = NULL;
    TOPO_LIST_FOREACH (link, &roster->claims) {
        srv_claim *claim = TOPO_CONTAINER_OF(link, srv_claim, link);
        if (!claim->resolved)
            srv_claim_resolve(roster, claim);
        if (claim->record->head_version < roster->deleted_version)
            claim->verdict = SRV_CLAIM_SUPERSEDED;
        else
            claim->verdict = claim->fit ? SRV_CLAIM_NEW : SRV_CLAIM_UNFIT;
    }
    topo_map unseated = {0};
    bool ok = true;
    for (int turn = 0; turn < TURN_COUNT; turn++) {
        TOPO_LIST_FOREACH (link, &roster->claims) {
            srv_claim *claim = TOPO_CONTAINER_OF(link, srv_claim, link);
            if (claim->verdict == SRV_CLAIM_NEW && turn_of(roster, claim) == turn)
                ok &= judge(roster, claim, &unseated);
        }
    }
    topo_map_fini(&unseated);
    return ok;
}

/* Finds the spares. Returns whether any host has come for a run after the last. */
static bool count_claims(srv_roster *roster) {
    srv_findings *found = &roster->found;
    bool newcomers = false;
    uint64_t devices = 0;
    TOPO_LIST_FOREACH (link, &roster->claims) {
        srv_claim *claim = TOPO_CONTAINER_OF(link, srv_claim, link);
        if (claim->verdict != SRV_CLAIM_STANDS)
            continue;
        found->standing++;
        newcomers |= !srv_run_includes(roster->run, claim->record->report);
        devices += TOPO_MAX(claim->record->host->devices, 1);
        if (!srv_roster_holds_ranks(roster, claim))
            found->spares[found->spare_count++] = claim;
    }
    if (!srv_roster_assigned(roster))
        found->present_ranks = (uint32_t)TOPO_MIN(devices, roster->job->layout.rank_count);
    return newcomers;
}

/* ---- Seats against the clock ---- */

static void classify_seats(srv_roster *roster, bool newcomers, uint64_t now_ms) {
    const topo_devices *devices = &roster->job->devices;
    srv_findings *found = &roster->found;
    Topod__V1__RunState state = roster->run->run->state;
    bool running = state == SRV_RUN(RUNNING);
    bool done_counts = (running || (state == SRV_RUN(SUCCEEDED) && !newcomers)) &&
                       roster->run->done.len && srv_roster_matches_run(roster);
    for (uint32_t i = 0; i < devices->node_count; i++) {
        srv_seat *seat = &roster->seats[i];
        if (seat->claim)
            seat->state = SRV_SEAT_PRESENT;
        else if (done_counts && srv_run_has_done(roster->run, i))
            seat->state = SRV_SEAT_DONE;
        else if (!seat->loss && now_ms < roster->unknown_until_ms)
            seat->state = SRV_SEAT_UNKNOWN;
        else
            seat->state = SRV_SEAT_MISSING;
        if (!srv_seat_is_empty(seat)) {
            srv_loss_free(seat->loss);
            seat->loss = NULL;
        }
        if (seat->claim || (running && seat->state == SRV_SEAT_DONE))
            found->present_ranks += topo_devices_ranks_on(devices, i);
        found->seats[seat->state]++;
    }
    found->ready = srv_roster_assigned(roster) && found->present_ranks == devices->rank_count;
}

/* Starts `*since_ms` when `holds` becomes true, and stops it when it no longer is. */
static void track(uint64_t *since_ms, bool holds, uint64_t now_ms) {
    *since_ms = holds ? TOPO_MIN(*since_ms, now_ms) : SRV_NEVER;
}

/* Whether a grace period that began at `since_ms` is over. If not, its end is a deadline. */
static bool has_expired(srv_roster *roster, uint64_t since_ms, uint64_t known_ms) {
    if (since_ms == SRV_NEVER)
        return false;
    uint64_t end_ms = TOPO_MAX(since_ms, roster->forgiven_ms) + roster->grace_ms;
    if (end_ms > known_ms)
        roster->found.deadline_ms = TOPO_MIN(roster->found.deadline_ms, end_ms);
    return end_ms <= known_ms;
}

/* Since when an empty seat has been waited for, or SRV_NEVER. A listed host that has never come is
 * named, not replaced: it may just be slow. Dealt hosts may belong to yesterday's allocation, so
 * they give way once there have been enough others for a grace period. */
static uint64_t wanted_since(const srv_roster *roster, const srv_seat *seat) {
    if (seat->loss)
        return seat->loss->since_ms;
    if (srv_run_in_progress(roster->run))
        return roster->expected_ms;
    if (topo_spec_is_dealt(roster->job->spec))
        return TOPO_MAX(roster->expected_ms, roster->enough_since_ms);
    return SRV_NEVER;
}

static void judge_seats(srv_roster *roster, uint64_t now_ms, uint64_t known_ms) {
    srv_findings *found = &roster->found;
    uint32_t empty = found->seats[SRV_SEAT_MISSING] + found->seats[SRV_SEAT_UNKNOWN];
    track(&roster->enough_since_ms, empty && found->spare_count >= empty, now_ms);
    track(&roster->empty_since_ms, !found->standing, now_ms);
    bool in_progress = srv_run_in_progress(roster->run);
    found->abandoned = (in_progress || !topo_list_empty(&roster->losses)) &&
                       has_expired(roster, roster->empty_since_ms, known_ms);
    for (uint32_t i = 0; i < roster->job->devices.node_count; i++) {
        srv_seat *seat = &roster->seats[i];
        /* A loss is not held against a host at a later launch. */
        if (found->abandoned && !in_progress) {
            srv_loss_free(seat->loss);
            seat->loss = NULL;
        }
        seat->overdue =
            srv_seat_is_empty(seat) && has_expired(roster, wanted_since(roster, seat), known_ms);
        found->overdue += seat->overdue;
    }
    if (found->seats[SRV_SEAT_UNKNOWN])
        found->deadline_ms = TOPO_MIN(found->deadline_ms, roster->unknown_until_ms);
}

bool srv_roster_review(srv_roster *roster, uint64_t now_ms, uint64_t known_ms) {
    roster->stale = true;
    topo_arena_fini(&roster->review_arena);
    roster->found = (srv_findings){
        .spares = TOPO_ARENA_NEW(&roster->review_arena, srv_claim *, roster->claim_count),
        .deadline_ms = SRV_NEVER,
    };
    if (!roster->found.spares || !judge_claims(roster))
        return false;
    classify_seats(roster, count_claims(roster), now_ms);
    judge_seats(roster, now_ms, known_ms);
    roster->stale = false;
    return true;
}
