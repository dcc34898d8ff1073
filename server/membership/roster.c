/* What the roster is told. review.c works out what follows from it. */
#include "server/membership/roster.h"

#include <stdlib.h>

#include "server/membership/attempt.h"
#include "server/membership/copy.h"
#include "server/membership/intake.h"
#include "server/membership/review.h"
#include "topology/hostmap.h"

static Topod__V1__Run never_run = TOPOD__V1__RUN__INIT;
static const srv_run_record no_run = {.run = &never_run};

void srv_roster_init(srv_roster *roster, uint64_t grace_ms, uint64_t now_ms) {
    *roster = (srv_roster){
        .grace_ms = grace_ms,
        .run = &no_run,
        .expected_ms = now_ms,
        .empty_since_ms = now_ms,
        .enough_since_ms = SRV_NEVER,
        .stale = true,
        .found.deadline_ms = SRV_NEVER,
    };
    topo_list_init(&roster->claims);
    topo_list_init(&roster->losses);
}

static void free_part(srv_part *part) {
    for (uint32_t slot = 0; slot < SRV_PART_SLOTS; slot++)
        free(part->claims[slot]);
    topo_arena_fini(&part->arena);
    free(part);
}

void srv_roster_fini(srv_roster *roster) {
    TOPO_MAP_FOREACH (entry, &roster->parts)
        free_part(entry->value);
    TOPO_LIST_FOREACH (link, &roster->losses)
        srv_loss_free(TOPO_CONTAINER_OF(link, srv_loss, link));
    free(roster->trouble);
    topo_map_fini(&roster->parts);
    topo_map_fini(&roster->barred);
    topo_arena_fini(&roster->job_arena);
    topo_arena_fini(&roster->review_arena);
}

/* ---- Losses ---- */

void srv_loss_free(srv_loss *loss) {
    if (!loss)
        return;
    topo_list_remove(&loss->link);
    srv_copy_free(loss->host);
    free(loss);
}

static srv_loss *new_loss(const Topod__V1__Host *host, uint64_t now_ms) {
    srv_loss *loss = calloc(1, sizeof *loss);
    if (!loss)
        return NULL;
    topo_list_init(&loss->link);
    loss->since_ms = now_ms;
    loss->host = srv_copy_new(&host->base);
    if (loss->host)
        return loss;
    srv_loss_free(loss);
    return NULL;
}

static bool has_finished(const srv_roster *roster, const srv_claim *claim) {
    const Topod__V1__WorkerReport *report = claim->record->report;
    if (srv_run_ended(roster->run))
        return srv_run_includes(roster->run, report);
    return srv_run_is_running(roster->run, report) && srv_run_has_done(roster->run, claim->seat);
}

static void vacate(srv_roster *roster, const srv_claim *claim, uint64_t now_ms) {
    srv_seat *seat = &roster->seats[claim->seat];
    seat->claim = NULL;
    if (!srv_roster_holds_ranks(roster, claim) || has_finished(roster, claim))
        return;
    srv_loss_free(seat->loss);
    seat->loss = new_loss(claim->record->host, now_ms);
    if (seat->loss)
        topo_list_append(&roster->losses, &seat->loss->link);
    else
        roster->expected_ms = now_ms; /* It still gets its whole grace period. */
}

/* ---- The job and its run ---- */

static void reseat(srv_roster *roster) {
    const topo_devices *devices = &roster->job->devices;
    TOPO_LIST_FOREACH (link, &roster->losses) {
        srv_loss *loss = TOPO_CONTAINER_OF(link, srv_loss, link);
        uint32_t seat;
        if (topo_devices_find_host(devices, loss->host->name, &seat, NULL) &&
            seat < devices->node_count && !roster->seats[seat].loss)
            roster->seats[seat].loss = loss;
        else
            srv_loss_free(loss);
    }
    /* A host that goes before the next review must be found in its seat, to count as lost. */
    TOPO_LIST_FOREACH (link, &roster->claims) {
        srv_claim *claim = TOPO_CONTAINER_OF(link, srv_claim, link);
        srv_claim_resolve(roster, claim);
        if (claim->verdict == SRV_CLAIM_STANDS && claim->fit && claim->seat != SRV_NO_SEAT)
            roster->seats[claim->seat].claim = claim;
    }
}

bool srv_roster_set_job(srv_roster *roster, const topo_job *job, uint64_t now_ms) {
    topo_arena arena = {0};
    topo_map barred = {0};
    srv_seat *seats = TOPO_ARENA_NEW(&arena, srv_seat, job->devices.host_count);
    if (!seats || !topo_history_barred(&barred, job->assignment, &arena)) {
        topo_map_fini(&barred);
        topo_arena_fini(&arena);
        return false;
    }
    topo_map_fini(&roster->barred);
    topo_arena_fini(&roster->job_arena);
    roster->job = job;
    roster->job_arena = arena;
    roster->barred = barred;
    roster->seats = seats;
    roster->digested = false;
    roster->expected_ms = now_ms;
    roster->stale = true;
    reseat(roster);
    return true;
}

void srv_roster_set_run(srv_roster *roster, const srv_run_record *run, uint64_t now_ms) {
    if (!run)
        run = &no_run;
    if (run->run->attempt != roster->run->run->attempt)
        roster->expected_ms = now_ms;
    roster->run = run;
    roster->stale = true;
}

void srv_roster_clear(srv_roster *roster, uint64_t head_version) {
    roster->deleted_version = head_version;
    TOPO_LIST_FOREACH (link, &roster->claims)
        TOPO_CONTAINER_OF(link, srv_claim, link)->verdict = SRV_CLAIM_NEW;
    for (uint32_t i = 0; roster->job && i < roster->job->devices.host_count; i++) {
        srv_loss_free(roster->seats[i].loss);
        roster->seats[i] = (srv_seat){0};
    }
    roster->stale = true;
}

void srv_roster_forgive(srv_roster *roster, uint64_t now_ms) {
    roster->forgiven_ms = now_ms;
    /* Where claims are known, those who are not among them are known to be missing. */
    if (!roster->claim_count)
        roster->unknown_until_ms = now_ms + roster->grace_ms;
    roster->stale = true;
}

static uint64_t digest_layout(const topo_layout *layout) {
    uint64_t digest = topo_hash(0, &layout->rank_count, sizeof layout->rank_count);
    for (uint32_t i = 0; i < layout->axis_count; i++) {
        const topo_axis *axis = &layout->axes[i];
        digest = topo_hash(digest, axis->name, strlen(axis->name) + 1);
        digest = topo_hash(digest, &axis->kind, sizeof axis->kind);
        for (uint32_t j = 0; j < axis->span.count; j++)
            digest = topo_hash(digest, &axis->span.digits[j], sizeof axis->span.digits[j]);
    }
    return digest;
}

static uint64_t digest_assignment(const topo_devices *devices) {
    uint64_t digest = 0;
    for (uint32_t rank = 0; rank < devices->rank_count; rank++) {
        char name[TOPO_MAX_NAME + 1];
        digest = topo_hash(digest, name, topo_devices_name(devices, rank, name) + 1);
    }
    return digest;
}

void srv_roster_digest(srv_roster *roster) {
    if (roster->digested)
        return;
    roster->layout_digest = digest_layout(&roster->job->layout);
    roster->assignment_digest = digest_assignment(&roster->job->devices);
    roster->digested = true;
}

bool srv_roster_matches_run(srv_roster *roster) {
    srv_roster_digest(roster);
    return roster->run->layout == roster->layout_digest &&
           roster->run->assignment == roster->assignment_digest;
}

/* ---- Presence ---- */

static void drop_claim(srv_roster *roster, srv_claim *claim, uint64_t now_ms) {
    if (claim->seat != SRV_NO_SEAT && roster->seats[claim->seat].claim == claim)
        vacate(roster, claim, now_ms);
    topo_list_remove(&claim->link);
    roster->claim_count--;
    free(claim);
}

/* Lays the claims of `record` out by slot. */
static bool index_claims(const srv_presence_record *record,
                         const srv_claim_record *by_slot[SRV_PART_SLOTS], topo_error *error) {
    for (size_t i = 0; i < record->n_claims; i++) {
        const srv_claim_record *claim = record->claims[i];
        if (claim->slot >= SRV_PART_SLOTS || by_slot[claim->slot] || !claim->report ||
            !srv_intake_check_host(claim->host, NULL))
            return topo_fail(error, TOPO_DATA_LOSS, "claim %zu is malformed", i);
        by_slot[claim->slot] = claim;
    }
    return true;
}

/* Allocates a claim for each stream that `part` does not have yet, or none at all. */
static bool allocate_claims(const srv_part *part, const srv_claim_record *const *by_slot,
                            srv_claim *added[SRV_PART_SLOTS]) {
    for (uint32_t slot = 0; slot < SRV_PART_SLOTS; slot++) {
        const srv_claim *old = part->claims[slot];
        if (!by_slot[slot] || (old && old->record->serial == by_slot[slot]->serial))
            continue;
        if (!(added[slot] = malloc(sizeof(srv_claim)))) {
            while (slot--)
                free(added[slot]);
            return false;
        }
        *added[slot] = (srv_claim){.seat = SRV_NO_SEAT};
    }
    return true;
}

static srv_part *find_or_add_part(srv_roster *roster, const char *key) {
    srv_part *part = topo_map_gets(&roster->parts, key);
    size_t size = strlen(key) + 1;
    if (part || !(part = calloc(1, sizeof *part + size)))
        return part;
    memcpy(part->key, key, size);
    if (topo_map_puts(&roster->parts, part->key, part))
        return part;
    free(part);
    return NULL;
}

bool srv_roster_put(srv_roster *roster, const char *key, uint64_t version,
                    const srv_presence_record *record, topo_arena *arena, uint64_t now_ms,
                    topo_error *error) {
    const srv_claim_record *by_slot[SRV_PART_SLOTS] = {0};
    srv_claim *added[SRV_PART_SLOTS] = {0};
    if (!index_claims(record, by_slot, error))
        return false;
    srv_part *part = find_or_add_part(roster, key);
    if (!part || !allocate_claims(part, by_slot, added)) {
        if (part && !part->record)
            srv_roster_remove(roster, key, now_ms);
        return topo_fail_memory(error);
    }
    for (uint32_t slot = 0; slot < SRV_PART_SLOTS; slot++) {
        srv_claim **claim = &part->claims[slot];
        if (*claim && (added[slot] || !by_slot[slot])) {
            drop_claim(roster, *claim, now_ms);
            *claim = NULL;
        }
        if (added[slot]) {
            *claim = added[slot];
            topo_list_append(&roster->claims, &added[slot]->link);
            roster->claim_count++;
        }
        if (*claim && by_slot[slot]) {
            (*claim)->record = by_slot[slot];
            (*claim)->yields |= by_slot[slot]->left;
        }
    }
    topo_arena_fini(&part->arena);
    part->arena = *arena;
    *arena = (topo_arena){0};
    part->record = record;
    part->version = version;
    roster->stale = true;
    return true;
}

void srv_roster_remove(srv_roster *roster, const char *key, uint64_t now_ms) {
    srv_part *part = topo_map_removes(&roster->parts, key);
    if (!part)
        return;
    for (uint32_t slot = 0; slot < SRV_PART_SLOTS; slot++) {
        if (part->claims[slot])
            drop_claim(roster, part->claims[slot], now_ms);
        part->claims[slot] = NULL;
    }
    free_part(part);
    roster->stale = true;
}
