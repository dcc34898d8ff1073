#include "server/membership/core/claims.h"

#include <stdlib.h>

#include "rpc/copy.h"
#include "server/membership/core/admission.h"
#include "server/membership/core/reports.h"
#include "server/membership/core/requests.h"
#include "server/membership/core/worlds.h"

/* ---- Losses ---- */

static void free_loss(srv_loss *loss) {
    if (!loss)
        return;
    topo_list_remove(&loss->link);
    rpc_copy_free(loss->last);
    free(loss);
}

void srv_host_forget_loss(srv_host *host) {
    free_loss(host->loss);
    host->loss = NULL;
}

/* Whether the host has seen its part in each of its runs to the end. */
static bool has_finished(const srv_members *members, const srv_claim *claim, bool *in_run) {
    size_t finished = 0;
    const srv_report *report;
    uint32_t number;
    for (size_t i = 0; (report = srv_report_at(claim->record, i, &number)); i++) {
        const srv_run_record *record = srv_record_of(members, number);
        if (!srv_report_is_of_run(record->run, report))
            continue;
        if (!srv_run_in_progress(record->run) ||
            (srv_report_is_running(record->run, report) &&
             srv_run_has_done(record, srv_world_position(members->worlds[number], claim->host))))
            finished++;
        else
            *in_run = true;
    }
    return finished && !*in_run;
}

static void vacate(srv_members *members, const srv_claim *claim) {
    srv_host *host = claim->host == SRV_NO_HOST ? NULL : &members->hosts[claim->host];
    if (!host || host->claim != claim)
        return;
    host->claim = NULL;
    bool in_run = false;
    if (!srv_has_ranks(members, claim) || has_finished(members, claim, &in_run))
        return;
    srv_host_forget_loss(host);
    if (!(host->loss = malloc(sizeof *host->loss))) {
        members->job_changed_ms = members->now.ms; /* It still gets its whole grace period. */
        return;
    }
    *host->loss = (srv_loss){.since_ms = members->now.ms,
                             .last = rpc_copy_new(&claim->record->base),
                             .silent = !claim->record->left,
                             .in_run = in_run};
    topo_list_append(&members->losses, &host->loss->link);
    if (!host->loss->last) {
        srv_host_forget_loss(host);
        members->job_changed_ms = members->now.ms;
    }
}

/* ---- The job ---- */

void srv_claims_relocate(srv_members *members) {
    const topo_devices *devices = &members->job->devices;
    TOPO_LIST_FOREACH (link, &members->losses) {
        srv_loss *loss = TOPO_CONTAINER_OF(link, srv_loss, link);
        uint32_t host = srv_find_host(members->job, loss->last->host, NULL);
        if (host < devices->node_count && !members->hosts[host].loss)
            members->hosts[host].loss = loss;
        else
            free_loss(loss);
    }
    /* A host that goes before the next review must be found here, to count as lost. */
    TOPO_LIST_FOREACH (link, &members->claims) {
        srv_claim *claim = SRV_CLAIM_AT(link);
        srv_claim_resolve(members, claim);
        if (claim->verdict == SRV_CLAIM_STANDS && claim->fits && claim->host != SRV_NO_HOST)
            members->hosts[claim->host].claim = claim;
    }
}

void srv_claims_void(srv_members *members) {
    TOPO_LIST_FOREACH (link, &members->claims)
        SRV_CLAIM_AT(link)->verdict = SRV_CLAIM_NEW;
    for (uint32_t i = 0; members->job && i < members->job->devices.host_count; i++) {
        srv_host_forget_loss(&members->hosts[i]);
        members->hosts[i].claim = NULL;
    }
}

/* ---- Records ---- */

static void free_part(srv_part *part) {
    for (uint32_t slot = 0; slot < SRV_PART_SLOTS; slot++)
        free(part->claims[slot]);
    topo_arena_fini(&part->arena);
    free(part);
}

void srv_claims_free(srv_members *members) {
    TOPO_MAP_FOREACH (entry, &members->parts)
        free_part(entry->value);
    topo_map_fini(&members->parts);
    TOPO_LIST_FOREACH (link, &members->losses)
        free_loss(TOPO_CONTAINER_OF(link, srv_loss, link));
}

/* Lays the claims of a stored record out by slot. */
static const srv_presence_record *decode(const srv_record *stored, topo_arena *arena,
                                         const srv_claim_record *by_slot[SRV_PART_SLOTS],
                                         topo_error *error) {
    const srv_presence_record *record = srv_record_decode(
        &topod__store__v1__presence__descriptor, stored->value, stored->size, arena, error);
    if (!record || !srv_check_format(record->format, error))
        return NULL;
    for (size_t i = 0; i < record->n_claims; i++) {
        const srv_claim_record *claim = record->claims[i];
        if (claim->slot >= SRV_PART_SLOTS || by_slot[claim->slot] || !srv_check_claim(claim)) {
            topo_error_set(error, TOPO_DATA_LOSS, "claim %zu is malformed", i);
            return NULL;
        }
        by_slot[claim->slot] = claim;
    }
    return record;
}

/* Allocates a claim for each stream that `part` does not have yet, or none at all. */
static bool allocate_claims(const srv_members *members, const srv_part *part,
                            const srv_claim_record *const *by_slot,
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
        *added[slot] = (srv_claim){.host = SRV_NO_HOST, .seen_ms = members->now.ms};
    }
    return true;
}

static srv_part *add_part(srv_members *members, const char *key) {
    size_t size = strlen(key) + 1;
    srv_part *part = calloc(1, sizeof *part + size);
    if (!part)
        return NULL;
    memcpy(part->key, key, size);
    if (topo_map_puts(&members->parts, part->key, part))
        return part;
    free(part);
    return NULL;
}

static void update_claims(srv_members *members, srv_part *part,
                          const srv_claim_record *const *by_slot, srv_claim *const *added) {
    for (uint32_t slot = 0; slot < SRV_PART_SLOTS; slot++) {
        srv_claim **claim = &part->claims[slot];
        if (*claim && (added[slot] || !by_slot[slot])) {
            vacate(members, *claim);
            topo_list_remove(&(*claim)->link);
            members->claim_count--;
            free(*claim);
            *claim = NULL;
        }
        if (added[slot]) {
            *claim = added[slot];
            topo_list_append(&members->claims, &added[slot]->link);
            members->claim_count++;
        }
        if (*claim && by_slot[slot]) {
            (*claim)->record = by_slot[slot];
            (*claim)->yields |= by_slot[slot]->left;
            if (by_slot[slot]->left && !srv_has_last_word(members, by_slot[slot]))
                vacate(members, *claim);
        }
    }
}

bool srv_claims_take(srv_members *members, const srv_record *stored, topo_error *error) {
    srv_part *part = topo_map_gets(&members->parts, stored->key);
    if (stored->value ? part && part->version == stored->version : !part)
        return true;
    topo_arena arena = {0};
    const srv_claim_record *by_slot[SRV_PART_SLOTS] = {0};
    srv_claim *added[SRV_PART_SLOTS] = {0};
    const srv_presence_record *record = NULL;
    bool ok = !stored->value || (record = decode(stored, &arena, by_slot, error));
    ok = ok && (part || (part = add_part(members, stored->key)) || topo_fail_memory(error)) &&
         (allocate_claims(members, part, by_slot, added) || topo_fail_memory(error));
    if (ok) {
        update_claims(members, part, by_slot, added);
        topo_arena_fini(&part->arena);
        part->arena = arena;
        part->record = record;
        part->version = stored->version;
        srv_stir(members);
    } else {
        topo_arena_fini(&arena);
    }
    if (part && !part->record)
        free_part(topo_map_removes(&members->parts, part->key));
    return ok;
}
