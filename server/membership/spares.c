#include "server/membership/spares.h"

#include "server/membership/seating.h"
#include "topology/hostname.h"

/* Choosing is quadratic, so a mass loss is made good over several revisions. */
#define MAX_REPLACEMENTS 256
#define MAX_NAMED_IN_COMMENT 3

/* A standing claim's host, with what it left unsaid taken from the job. Its name lies in `arena`,
 * and is NULL without memory. */
static srv_candidate candidate_of_claim(const srv_roster *roster, const srv_claim *claim,
                                        topo_arena *arena) {
    const Topod__V1__Host *host = claim->record->host;
    srv_candidate candidate = {host->name, TOPO_MAX(host->devices, 1), host->location,
                               host->n_location};
    topo_host listed;
    if (claim->seat != SRV_NO_SEAT) {
        topo_devices_host(&roster->job->devices, claim->seat, &listed);
        candidate.name = listed.name;
        if (!host->devices || host->devices > listed.device_count)
            candidate.devices = listed.device_count;
        if (!host->n_location) {
            candidate.location = listed.location;
            candidate.location_count = listed.location_count;
        }
    }
    candidate.name = topo_arena_strdup(arena, candidate.name);
    return candidate;
}

/* The result outlives the claims, which the next batch of the feed may free. */
static char *const *copy_location(const srv_candidate *host, topo_arena *arena) {
    char **copy = TOPO_ARENA_NEW(arena, char *, host->location_count);
    for (size_t i = 0; copy && i < host->location_count; i++)
        copy[i] = topo_arena_strdup(arena, host->location[i]);
    return copy;
}

srv_candidate *srv_spares_list(const srv_roster *roster, topo_arena *arena) {
    srv_candidate *spares = TOPO_ARENA_NEW(arena, srv_candidate, roster->found.spare_count);
    for (size_t i = 0; spares && i < roster->found.spare_count; i++) {
        spares[i] = candidate_of_claim(roster, roster->found.spares[i], arena);
        spares[i].location = copy_location(&spares[i], arena);
    }
    return arena->failed ? NULL : spares;
}

/* Where the host at `seat` said that it is, or else where the job has it. */
static void locate(const srv_roster *roster, uint32_t seat, topo_host *host) {
    topo_devices_host(&roster->job->devices, seat, host);
    const srv_seat *at = &roster->seats[seat];
    const Topod__V1__Host *said = at->claim  ? at->claim->record->host
                                  : at->loss ? at->loss->host
                                             : NULL;
    if (said && said->n_location) {
        host->location = said->location;
        host->location_count = said->n_location;
    }
}

static size_t shared_levels(const topo_host *host, const srv_candidate *spare) {
    size_t level = 0;
    while (level < host->location_count && level < spare->location_count &&
           topo_natural_compare(host->location[level], spare->location[level]) == 0)
        level++;
    return level;
}

srv_candidate *srv_spares_nearest(const srv_roster *roster, uint32_t seat, srv_candidate *spares,
                                  size_t count) {
    topo_host host;
    locate(roster, seat, &host);
    srv_candidate *best = NULL;
    size_t best_levels = 0;
    for (srv_candidate *spare = spares; spare < spares + count; spare++) {
        if (!spare->name || spare->devices < host.rank_count)
            continue;
        size_t levels = shared_levels(&host, spare);
        if (!best || levels > best_levels ||
            (levels == best_levels && topo_natural_compare(spare->name, best->name) < 0)) {
            best = spare;
            best_levels = levels;
        }
    }
    return best;
}

static void open_plan(srv_seating *seating, const topo_job *job, topo_arena *arena) {
    srv_seating_init(seating, job->spec, job->assignment, job->layout.rank_count, arena);
}

static srv_assignment *close_plan(srv_seating *seating) {
    srv_assignment *assignment = srv_seating_finish(seating, NULL);
    seating->arena->failed |= !assignment;
    return assignment;
}

static srv_assignment *deal(const srv_roster *roster, srv_candidate *hosts, topo_arena *arena,
                            topo_buf *comment) {
    srv_seating seating;
    open_plan(&seating, roster->job, arena);
    size_t kept = seating.place_count;
    srv_seating_deal(&seating, hosts, roster->found.spare_count);
    size_t dealt = seating.place_count - kept;
    topo_buf_printf(comment, "dealt ranks to %zu %shost%s", dealt, kept ? "more " : "",
                    dealt == 1 ? "" : "s");
    /* Hosts that keep their places may have brought more devices than those places have. */
    bool enough = seating.device_count >= seating.rank_count;
    srv_assignment *assignment = close_plan(&seating);
    return enough ? assignment : NULL;
}

static uint32_t most_devices(const srv_candidate *spares, size_t count) {
    uint32_t most = 0;
    for (size_t i = 0; i < count; i++)
        most = TOPO_MAX(most, spares[i].name ? spares[i].devices : 0);
    return most;
}

static srv_assignment *replace_overdue(const srv_roster *roster, srv_candidate *spares,
                                       topo_arena *arena, topo_buf *comment) {
    const topo_devices *devices = &roster->job->devices;
    size_t count = roster->found.spare_count, replaced = 0;
    uint32_t most = most_devices(spares, count);
    srv_seating seating;
    for (uint32_t seat = 0; seat < devices->node_count && replaced < MAX_REPLACEMENTS; seat++) {
        if (!roster->seats[seat].overdue || topo_devices_ranks_on(devices, seat) > most)
            continue;
        topo_host host;
        topo_devices_host(devices, seat, &host);
        const char *name = topo_arena_strdup(arena, host.name);
        srv_candidate *spare = srv_spares_nearest(roster, seat, spares, count);
        if (!name || !spare)
            break;
        if (!replaced++)
            open_plan(&seating, roster->job, arena);
        srv_seating_replace(&seating, name, spare);
        if (replaced <= MAX_NAMED_IN_COMMENT)
            topo_buf_printf(comment, "%s%s was lost, and %s takes its ranks",
                            replaced > 1 ? "; " : "", name, spare->name);
        spare->name = NULL;
        most = most_devices(spares, count);
    }
    if (replaced > MAX_NAMED_IN_COMMENT)
        topo_buf_printf(comment, "; so were %zu more", replaced - MAX_NAMED_IN_COMMENT);
    return replaced ? close_plan(&seating) : NULL;
}

srv_assignment *srv_spares_assign(const srv_roster *roster, topo_arena *arena, topo_buf *comment) {
    const srv_findings *found = &roster->found;
    bool assigned = srv_roster_assigned(roster);
    if (assigned ? !found->overdue || !found->spare_count
                 : found->present_ranks < roster->job->layout.rank_count)
        return NULL;
    srv_candidate *spares = srv_spares_list(roster, arena);
    if (!spares)
        return NULL;
    srv_assignment *assignment = assigned ? replace_overdue(roster, spares, arena, comment)
                                          : deal(roster, spares, arena, comment);
    return arena->failed ? NULL : assignment;
}
