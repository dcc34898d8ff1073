#include "server/membership/core/admission.h"

#include "server/membership/core/reports.h"
#include "server/membership/core/worlds.h"
#include "topology/assign.h"
#include "topology/hostmap.h"
#include "topology/hostname.h"

/* ---- A claim against the job ---- */

static bool is_loopback(const char *name) {
    return topo_host_compare(name, "localhost") == TOPO_HOST_SAME ||
           strncmp(name, "127.", 4) == 0 || strcmp(name, "::1") == 0;
}

uint32_t srv_find_host(const topo_job *job, const Topod__V1__Host *host, topo_error *why) {
    const topo_devices *devices = &job->devices;
    topo_error own;
    why = why ? why : &own;
    why->code = TOPO_NOT_FOUND;
    uint32_t number;
    if (!devices->host_count)
        return SRV_NO_HOST;
    if (topo_devices_find_host(devices, host->name, &number, why))
        return number;
    if (why->code != TOPO_NOT_FOUND || topo_spec_is_dealt(job->spec) ||
        topo_assign_barring(job, host->name))
        return SRV_NO_HOST;
    topo_host listed;
    for (size_t i = 0; i <= host->n_aliases; i++) {
        const char *alias = i ? host->aliases[i - 1] : host->address;
        if (!*alias || !topo_devices_find_host(devices, alias, &number, NULL))
            continue;
        topo_devices_host(devices, number, &listed);
        if (topo_host_compare(listed.name, alias) == TOPO_HOST_SAME)
            return number;
    }
    topo_devices_host(devices, 0, &listed);
    return devices->host_count == 1 && is_loopback(listed.name) ? 0 : SRV_NO_HOST;
}

/* Whether an operator has left the host a place in the job. */
static bool check_wanted(const topo_job *job, const char *name, bool listed, topo_error *error) {
    const srv_replacement *barring = topo_assign_barring(job, name);
    if (barring && (!listed || topo_host_compare(barring->old_host, name) == TOPO_HOST_SAME))
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "host %s was replaced by %s in job %s; `topoctl replace %s OLD %s` admits "
                         "it again",
                         barring->old_host, barring->new_host, job->spec->name, job->spec->name,
                         barring->old_host);
    if (listed || topo_spec_is_dealt(job->spec))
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
                     name, job->devices.host_count, job->spec->name, first.name);
}

static bool check_sizes(const topo_job *job, const Topod__V1__Host *host, uint32_t rank_count,
                        topo_error *error) {
    if (host->devices && host->devices < rank_count)
        return topo_fail(
            error, TOPO_FAILED_PRECONDITION,
            "host %s has %u device%s, but its ranks in job %s need %u; give it those, or "
            "`topoctl replace` it",
            host->name, host->devices, host->devices == 1 ? "" : "s", job->spec->name, rank_count);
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

static bool check_fit(const topo_job *job, const Topod__V1__Host *host, uint32_t *number,
                      bool *wanted, topo_error *error) {
    topo_error why;
    topo_host listed = {0};
    *wanted = true;
    if ((*number = srv_find_host(job, host, &why)) != SRV_NO_HOST)
        topo_devices_host(&job->devices, *number, &listed);
    else if (why.code != TOPO_NOT_FOUND)
        return topo_fail(error, why.code, "%s", why.message);
    bool is_listed = *number != SRV_NO_HOST;
    *wanted = check_wanted(job, is_listed ? listed.name : host->name, is_listed, error);
    return *wanted && check_sizes(job, host, listed.rank_count, error);
}

void srv_claim_resolve(const srv_members *members, srv_claim *claim) {
    bool wanted;
    claim->fits = check_fit(members->job, claim->record->host, &claim->host, &wanted, NULL);
    claim->resolved = true;
}

/* ---- Claims against one another ---- */

typedef enum {
    VOUCHED_FOR, /* by a ticket, whatever the job says */
    RUNNING,
    WAITING,
    YIELDING,
    PRECEDENCE_COUNT
} precedence;

static precedence precedence_of(const srv_members *members, const srv_claim *claim) {
    precedence best = WAITING;
    const srv_report *report;
    uint32_t number;
    for (size_t i = 0; (report = srv_report_at(claim->record, i, &number)); i++) {
        const srv_run *run = srv_record_of(members, number)->run;
        bool running = srv_report_is_running(run, report);
        if (srv_report_is_ahead(members, run, report) ||
            (running && report->ticket && srv_world_is_detached(members, members->worlds[number])))
            return VOUCHED_FOR;
        best = running ? RUNNING : best;
    }
    return best;
}

static bool joined_later(const srv_claim_record *a, const srv_claim_record *b) {
    return a->join_unix_ms != b->join_unix_ms ? a->join_unix_ms > b->join_unix_ms
                                              : a->serial > b->serial;
}

static srv_claim *holder_of(const srv_members *members, const srv_claim *claim) {
    return claim->host != SRV_NO_HOST
               ? members->hosts[claim->host].claim
               : topo_hostmap_get(&members->found.unlisted, claim->record->host->name);
}

/* Gives `claim` its verdict, given the `holder` of its host, if any, which went first. */
static void contest(srv_claim *claim, const srv_claim *holder, const srv_claim *first) {
    const Topod__V1__Host *host = claim->record->host;
    if (holder && !claim->yields &&
        strcmp(host->process_id, holder->record->host->process_id) != 0) {
        claim->verdict = SRV_CLAIM_TAKEN;
        claim->rival = holder;
    } else if (holder && (claim->yields || !joined_later(claim->record, holder->record))) {
        claim->verdict = SRV_CLAIM_SUPERSEDED;
    } else if (first && strcmp(host->fingerprint, first->record->host->fingerprint) != 0) {
        claim->verdict = SRV_CLAIM_FINGERPRINT;
        claim->rival = first;
    } else {
        claim->verdict = SRV_CLAIM_STANDS;
    }
}

static uint64_t digest_fingerprint(const Topod__V1__Host *host) {
    return topo_hash(0, host->fingerprint, strlen(host->fingerprint)) | 1;
}

static bool judge(srv_members *members, srv_claim *claim) {
    srv_findings *found = &members->found;
    srv_claim *holder = holder_of(members, claim);
    contest(claim, holder, found->first);
    claim->yields |= claim->verdict == SRV_CLAIM_SUPERSEDED;
    if (claim->verdict != SRV_CLAIM_STANDS)
        return true;
    if (holder) {
        holder->verdict = SRV_CLAIM_SUPERSEDED;
        holder->yields = true;
    }
    if (!found->first) {
        found->first = claim;
        found->fingerprint = digest_fingerprint(claim->record->host);
    }
    if (claim->host == SRV_NO_HOST)
        return topo_hostmap_put(&found->unlisted, claim->record->host->name, claim, &found->arena);
    members->hosts[claim->host].claim = claim;
    return true;
}

bool srv_admit(srv_members *members) {
    uint8_t *order = TOPO_ARENA_NEW(&members->found.arena, uint8_t, members->claim_count);
    if (!order)
        return false;
    size_t index = 0;
    TOPO_LIST_FOREACH (link, &members->claims) {
        srv_claim *claim = SRV_CLAIM_AT(link);
        if (!claim->resolved)
            srv_claim_resolve(members, claim);
        precedence own = precedence_of(members, claim);
        order[index++] = (uint8_t)(claim->yields ? YIELDING : own);
        /* One that has left keeps its host for as long as it has it, so that its going is seen. */
        bool spent = claim->record->left && !srv_has_last_word(members, claim->record) &&
                     (claim->host == SRV_NO_HOST || members->hosts[claim->host].claim != claim);
        if (spent || claim->record->head_version < members->deleted_version)
            claim->verdict = SRV_CLAIM_SUPERSEDED;
        else
            claim->verdict = claim->fits || own == VOUCHED_FOR ? SRV_CLAIM_NEW : SRV_CLAIM_MISFIT;
    }
    for (uint32_t i = 0; i < members->job->devices.host_count; i++)
        members->hosts[i].claim = NULL;
    bool ok = true;
    for (precedence turn = 0; turn < PRECEDENCE_COUNT; turn++) {
        index = 0;
        TOPO_LIST_FOREACH (link, &members->claims) {
            if (order[index++] == turn && SRV_CLAIM_AT(link)->verdict == SRV_CLAIM_NEW)
                ok &= judge(members, SRV_CLAIM_AT(link));
        }
    }
    return ok;
}

/* ---- Before a claim is stored ---- */

bool srv_claim_is_doubtful(const srv_members *members, const srv_claim_record *record) {
    srv_claim claim = {.record = record};
    srv_claim_resolve(members, &claim);
    uint64_t fingerprint = members->found.fingerprint;
    return !claim.fits || holder_of(members, &claim) ||
           (fingerprint && fingerprint != digest_fingerprint(record->host));
}

srv_claim srv_claim_foresee(const srv_members *members, const srv_claim_record *record) {
    srv_claim claim = {.record = record, .verdict = SRV_CLAIM_MISFIT};
    srv_claim_resolve(members, &claim);
    precedence own = precedence_of(members, &claim);
    if (!claim.fits && own != VOUCHED_FOR)
        return claim;
    const srv_claim *rivals[] = {holder_of(members, &claim), members->found.first};
    for (size_t i = 0; i < TOPO_COUNT(rivals); i++) {
        if (rivals[i] && (rivals[i]->yields || precedence_of(members, rivals[i]) > own))
            rivals[i] = NULL;
    }
    contest(&claim, rivals[0], rivals[1]);
    return claim;
}

bool srv_claim_explain(const srv_members *members, const srv_claim *claim, topo_error *error) {
    const Topod__V1__Host *host = claim->record->host;
    const char *job = members->config.job;
    uint32_t number;
    bool wanted = true;
    if (claim->verdict == SRV_CLAIM_MISFIT)
        check_fit(members->job, host, &number, &wanted, error);
    else if (claim->verdict == SRV_CLAIM_FINGERPRINT)
        topo_error_set(
            error, TOPO_FAILED_PRECONDITION,
            "host %s has fingerprint \"%s\", but %s, which joined job %s first, has \"%s\"",
            host->name, host->fingerprint, claim->rival->record->host->name, job,
            claim->rival->record->host->fingerprint);
    else if (claim->verdict == SRV_CLAIM_TAKEN && srv_is_leaving(claim->rival->record))
        topo_error_set(error, TOPO_UNAVAILABLE,
                       "the last process of host %s is still stopping its workers", host->name);
    else if (claim->verdict == SRV_CLAIM_TAKEN)
        topo_error_set(error, TOPO_ALREADY_EXISTS,
                       "host %s is already present in job %s, as another process at %s; stop that "
                       "one, or join under another name",
                       host->name, job, srv_host_address(claim->rival->record->host));
    else
        topo_error_set(error, TOPO_ABORTED, "host %s has a newer stream", host->name);
    return !wanted;
}
