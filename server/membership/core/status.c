#include "server/membership/core/status.h"

#include <inttypes.h>
#include <stdlib.h>

#include "rpc/copy.h"
#include "server/membership/core/hangs.h"
#include "server/membership/core/hostset.h"
#include "server/membership/core/refusals.h"
#include "server/membership/core/reports.h"
#include "server/membership/core/trouble.h"
#include "server/membership/core/worlds.h"
#include "topology/assign.h"
#include "topology/hostmap.h"
#include "topology/hostname.h"

/* ---- Who is where ---- */

#define STATE(name) (1u << SRV_HOST_##name)

static Topod__V1__HostSet *set_of_states(const srv_members *members, unsigned states,
                                         topo_arena *arena) {
    const topo_devices *devices = &members->job->devices;
    uint32_t *hosts = TOPO_ARENA_NEW(arena, uint32_t, devices->node_count);
    size_t count = 0;
    for (uint32_t i = 0; hosts && i < devices->node_count; i++) {
        if (states >> members->hosts[i].state & 1)
            hosts[count++] = i;
    }
    return srv_hostset_of_hosts(devices, hosts, count, arena);
}

static const char *name_of(const srv_members *members, const srv_claim *claim, topo_arena *arena) {
    return claim->host == SRV_NO_HOST ? claim->record->host->name
                                      : srv_host_name(&members->job->devices, claim->host, arena);
}

static Topod__V1__HostSet *set_of_claims(const srv_members *members, bool only_spares,
                                         topo_arena *arena) {
    const char **names = TOPO_ARENA_NEW(arena, const char *, members->found.standing);
    size_t count = 0;
    TOPO_LIST_FOREACH (link, &members->claims) {
        const srv_claim *claim = SRV_CLAIM_AT(link);
        if (names && claim->verdict == SRV_CLAIM_STANDS &&
            !(only_spares && (srv_has_ranks(members, claim) || srv_unfitness(claim->record))))
            names[count++] = name_of(members, claim, arena);
    }
    return srv_hostset_of_names(names, count, arena);
}

srv_host_counts srv_members_count(const srv_members *members) {
    const srv_findings *found = &members->found;
    uint32_t spare = srv_is_assigned(members) ? (uint32_t)found->spare_count : 0;
    return (srv_host_counts){
        .present = (uint32_t)found->standing - spare,
        .missing = found->hosts[SRV_HOST_MISSING],
        .unknown = found->hosts[SRV_HOST_UNKNOWN],
        .done = found->hosts[SRV_HOST_DONE],
        .spare = spare,
        .ready = found->ready,
        .run = &found->run,
        .replicas = found->replicas,
        .replica_count = found->replica_count,
    };
}

/* ---- Readiness ---- */

static void append_unfit(topo_buf *out, const srv_members *members, topo_arena *arena) {
    TOPO_LIST_FOREACH (link, &members->claims) {
        const srv_claim *claim = SRV_CLAIM_AT(link);
        const char *why = claim->verdict == SRV_CLAIM_STANDS ? srv_unfitness(claim->record) : NULL;
        const char *name = why && (srv_has_ranks(members, claim) || !srv_is_assigned(members))
                               ? name_of(members, claim, arena)
                               : NULL;
        if (name) {
            topo_buf_printf(out, "; %s is unfit: %s", name, why);
            return;
        }
    }
}

static void append_wait(topo_buf *out, const srv_members *members, topo_arena *arena) {
    const srv_findings *found = &members->found;
    uint32_t lacking = members->job->layout.rank_count - found->present_ranks;
    const char *obstacle = members->troubles[SRV_TROUBLE_PLACEMENT];
    const Topod__V1__HostSet *absent =
        set_of_states(members, STATE(MISSING) | STATE(UNKNOWN), arena);
    if (members->worlds[0]->detached)
        topo_buf_puts(out, "; the run goes on in a revision that the store has lost");
    else if (absent && absent->count)
        topo_buf_printf(
            out, "; missing %s (rank%s %s)%s", srv_hostset_abridge(absent->names, arena),
            strpbrk(absent->ranks, ",-") ? "s" : "", srv_hostset_abridge(absent->ranks, arena),
            found->held ? "; so many are silent that they may only be cut off" : "");
    else if (srv_is_assigned(members))
        topo_buf_puts(out,
                      lacking && found->hosts[SRV_HOST_DONE] ? "; the last run has finished" : "");
    else if (!topo_spec_is_dealt(members->job->spec))
        topo_buf_puts(out, "; its devices have no hosts");
    else if (lacking)
        topo_buf_printf(out, "; waiting for hosts with %u more device%s", lacking,
                        lacking == 1 ? "" : "s");
    else if (!obstacle)
        topo_buf_puts(out, "; about to be dealt");
    if (lacking)
        append_unfit(out, members, arena);
    if (obstacle && !found->ready)
        topo_buf_printf(out, "; %s", obstacle);
}

Topod__V1__Readiness *srv_describe_readiness(const srv_members *members, topo_arena *arena) {
    Topod__V1__Readiness readiness = TOPOD__V1__READINESS__INIT;
    readiness.ready = members->found.ready;
    readiness.present_ranks = members->found.present_ranks;
    const char *trouble = srv_store_trouble(members);
    topo_buf line = {0};
    topo_buf_printf(&line, "%u/%u ranks", readiness.present_ranks, members->job->layout.rank_count);
    if (trouble)
        topo_buf_printf(&line, "; held up, as %s", trouble);
    else
        append_wait(&line, members, arena);
    readiness.summary = topo_arena_strdup(arena, topo_buf_text(&line));
    arena->failed |= line.failed;
    topo_buf_fini(&line);
    return topo_arena_copy(arena, &readiness, sizeof readiness);
}

/* ---- Refusals ---- */

static Topod__V1__Refusal *make_refusal(const char *host, const char *reason, int64_t unix_ms,
                                        topo_arena *arena) {
    Topod__V1__Refusal refusal = TOPOD__V1__REFUSAL__INIT;
    refusal.host = (char *)host;
    refusal.reason = (char *)reason;
    refusal.unix_ms = unix_ms;
    return arena->failed ? NULL : topo_arena_copy(arena, &refusal, sizeof refusal);
}

static Topod__V1__Refusal *refusal_of(const srv_replacement *replacement, topo_arena *arena) {
    const char *outcome = *replacement->new_host
                              ? topo_arena_printf(arena, "replaced by %s", replacement->new_host)
                              : "the run went on without it";
    const char *reason = outcome && *replacement->why
                             ? topo_arena_printf(arena, "%s; %s", replacement->why, outcome)
                             : outcome;
    return make_refusal(replacement->old_host, reason, 0, arena);
}

static int compare_refusals(const void *left, const void *right) {
    const Topod__V1__Refusal *a = *(Topod__V1__Refusal *const *)left;
    const Topod__V1__Refusal *b = *(Topod__V1__Refusal *const *)right;
    if (a->unix_ms != b->unix_ms)
        return a->unix_ms > b->unix_ms ? -1 : 1;
    return topo_natural_compare(a->host, b->host);
}

static void collect_refusals(const srv_members *members, topo_map *latest, topo_arena *arena) {
    const topo_history *history = &members->job->history;
    Topod__V1__Refusal *made;
    srv_refusals_collect(members, latest, arena);
    for (size_t i = 0; i < history->barred_count; i++) {
        if ((made = refusal_of(history->barred[i], arena)))
            srv_refusals_note(latest, made, arena);
    }
    TOPO_LIST_FOREACH (link, &members->claims) {
        const srv_claim *claim = SRV_CLAIM_AT(link);
        const char *why = claim->verdict == SRV_CLAIM_STANDS ? srv_unfitness(claim->record) : NULL;
        if (why && (made = make_refusal(name_of(members, claim, arena), why,
                                        claim->record->join_unix_ms, arena)))
            srv_refusals_note(latest, made, arena);
    }
}

static void describe_refusals(Topod__V1__GetStatusResponse *status, const srv_members *members,
                              topo_map *latest, topo_arena *arena) {
    status->refusals = TOPO_ARENA_NEW(arena, Topod__V1__Refusal *, latest->count);
    const char **names = TOPO_ARENA_NEW(arena, const char *, latest->count);
    if (arena->failed)
        return;
    TOPO_MAP_FOREACH (entry, latest)
        status->refusals[status->n_refusals++] = entry->value;
    qsort(status->refusals, status->n_refusals, sizeof *status->refusals, compare_refusals);
    status->n_refusals = TOPO_MIN(status->n_refusals, SRV_MAX_REFUSALS);

    TOPO_LIST_FOREACH (link, &members->claims) {
        const srv_claim *claim = SRV_CLAIM_AT(link);
        if (claim->verdict == SRV_CLAIM_STANDS && !srv_unfitness(claim->record))
            topo_hostmap_remove(latest, claim->record->host->name);
    }
    size_t count = 0;
    TOPO_MAP_FOREACH (entry, latest) {
        const Topod__V1__Refusal *refusal = entry->value;
        if (!refusal->second_claimant || topo_assign_barring(members->job, refusal->host))
            names[count++] = refusal->host;
    }
    status->refused = srv_hostset_of_names(names, count, arena);
}

static void describe_displaced(Topod__V1__GetStatusResponse *status, const topo_job *job,
                               topo_arena *arena) {
    status->displaced = TOPO_ARENA_NEW(arena, Topod__V1__Refusal *, SRV_MAX_REFUSALS);
    for (size_t i = job->assignment ? job->assignment->n_replacements : 0;
         i-- && !arena->failed && status->n_displaced < SRV_MAX_REFUSALS;) {
        const srv_replacement *replacement = job->assignment->replacements[i];
        uint32_t host;
        if (replacement->automatic &&
            (!topo_devices_find_host(&job->devices, replacement->old_host, &host, NULL) ||
             host >= job->devices.node_count))
            status->displaced[status->n_displaced++] = refusal_of(replacement, arena);
    }
}

/* ---- The whole ---- */

static Topod__V1__GetStatusResponse *describe(const srv_members *members, topo_arena *arena) {
    topo_arena scratch = {0};
    Topod__V1__GetStatusResponse status = TOPOD__V1__GET_STATUS_RESPONSE__INIT;
    status.revision = members->view.revision;
    status.rank_count = members->job->layout.rank_count;
    status.assigned = srv_is_assigned(members);
    status.readiness = srv_describe_readiness(members, &scratch);
    Topod__V1__HostSet *without_ranks = set_of_claims(members, true, &scratch);
    Topod__V1__HostSet *with_ranks = set_of_states(members, STATE(PRESENT), &scratch);
    status.present = status.assigned ? with_ranks : without_ranks;
    status.spare = status.assigned ? without_ranks : with_ranks;
    status.missing = set_of_states(members, STATE(MISSING), &scratch);
    status.unknown = set_of_states(members, STATE(UNKNOWN), &scratch);
    status.done = set_of_states(members, STATE(DONE), &scratch);
    status.run = (srv_run *)&members->found.run;
    status.replicas = members->found.replicas;
    status.n_replicas = members->found.replica_count;
    if (members->found.first)
        status.fingerprint = members->found.first->record->host->fingerprint;
    if (members->job->assignment && status.assigned) {
        status.warnings = members->job->warnings;
        status.n_warnings = members->job->warning_count;
    }
    topo_map latest = {0};
    collect_refusals(members, &latest, &scratch);
    describe_refusals(&status, members, &latest, &scratch);
    topo_map_fini(&latest);
    describe_displaced(&status, members->job, &scratch);
    srv_describe_stragglers(&status, members, &scratch);
    Topod__V1__GetStatusResponse *copy = scratch.failed ? NULL : rpc_copy_into(&status.base, arena);
    topo_arena_fini(&scratch);
    return copy;
}

Topod__V1__GetStatusResponse *srv_members_status(srv_members *members, topo_arena *arena) {
    if (!members->status) {
        srv_forget_status(members);
        members->status = describe(members, &members->status_arena);
    }
    return members->status ? rpc_copy_into(&members->status->base, arena) : NULL;
}

/* ---- For changes ---- */

bool srv_members_pin(const srv_members *members, uint64_t revision) {
    SRV_FOREACH_WORLD (world, members) {
        if (srv_run_in_progress(world->record->run) && world->record->run->revision == revision)
            return true;
    }
    return false;
}

static bool adds_replicas(const srv_members *members, const topo_job *next) {
    return next && next->spec->independent_replicas && srv_is_independent(members) &&
           topo_replicas_full(next->spec) > topo_replicas_full(members->job->spec);
}

bool srv_members_describe_present(srv_members *members, const topo_job *next, srv_time now,
                                  topo_buf *out) {
    bool current = srv_members_refresh(members, now);
    size_t count = current ? members->found.standing : members->claim_count;
    uint64_t revision = 0;
    uint32_t running = 0, restarting = 0;
    SRV_FOREACH_WORLD (world, members) {
        if (world->record->run->state != SRV_RUN(RUNNING))
            continue;
        running++;
        revision = TOPO_MAX(revision, world->record->run->revision);
        restarting += current && next && srv_world_would_restart(members, world, next);
    }
    if (current && !restarting && adds_replicas(members, next))
        return false;
    if (count) {
        topo_arena arena = {0};
        const Topod__V1__HostSet *set = current ? set_of_claims(members, false, &arena) : NULL;
        topo_buf_printf(out, "%zu host%s present", count, count == 1 ? " is" : "s are");
        if (set)
            topo_buf_printf(out, " (%s)", srv_hostset_abridge(set->names, &arena));
        topo_arena_fini(&arena);
    } else if (running && (!current || members->found.hosts[SRV_HOST_UNKNOWN])) {
        topo_buf_puts(out, "its hosts have yet to reconnect, and may be present");
    } else {
        return false;
    }
    if (running)
        topo_buf_printf(out, ", running revision %" PRIu64, revision);
    if (restarting && srv_is_independent(members))
        topo_buf_printf(out, "; this will stop or restart %u of its %u running replicas",
                        restarting, running);
    else if (restarting)
        topo_buf_puts(out, "; this will restart the run");
    return true;
}
