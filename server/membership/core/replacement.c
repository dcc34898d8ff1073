/* An operator's replacement: who takes whose ranks. */
#include "server/membership/core/hostset.h"
#include "server/membership/core/launches.h"
#include "server/membership/core/vacancies.h"
#include "topology/hostname.h"

static bool find_old(const srv_members *members, const char *name, uint32_t *host,
                     topo_error *error) {
    const topo_job *job = members->job;
    if (!srv_is_assigned(members))
        return topo_fail(error, TOPO_FAILED_PRECONDITION, "no host of job %s has ranks yet",
                         job->spec->name);
    bool found = topo_devices_find_host(&job->devices, name, host, error);
    const srv_replacement *earlier = found ? NULL : topo_assign_barring(job, name);
    if (earlier)
        return topo_fail(error, TOPO_FAILED_PRECONDITION, "host %s was already replaced by %s",
                         earlier->old_host, earlier->new_host);
    if (found && *host >= job->devices.node_count)
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "host %s is a spare of job %s, and has no ranks to give up", name,
                         job->spec->name);
    return found;
}

static bool choose_spare(const srv_members *members, uint32_t host, const topo_candidate *spares,
                         size_t count, topo_candidate *out, topo_error *error) {
    topo_vacancy vacancy = srv_vacancy_of(members, host, "");
    const topo_candidate *spare = topo_assign_nearest(members->job, &vacancy, spares, count);
    topo_host old;
    topo_devices_host(&members->job->devices, host, &old);
    if (!spare)
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "job %s has no spare present with the %u device%s that the ranks of %s "
                         "need; start one, or name the new host",
                         members->config.job, old.rank_count, old.rank_count == 1 ? "" : "s",
                         old.name);
    *out = *spare;
    return true;
}

/* The spare that is present as `name`; failing that, the only one whose short name matches. */
static const topo_candidate *find_present(const topo_candidate *spares, size_t count,
                                          const char *name) {
    const topo_candidate *match = NULL;
    size_t matches = 0;
    for (size_t i = 0; i < count; i++) {
        topo_host_match how = topo_host_compare(spares[i].name, name);
        if (how == TOPO_HOST_SAME)
            return &spares[i];
        if (how == TOPO_HOST_SHORT && !matches++)
            match = &spares[i];
    }
    return matches == 1 ? match : NULL;
}

/* What the job, or an old replacement, has of a host that the caller named. */
static bool find_named(const topo_job *job, const char *name, uint32_t old_host, topo_arena *arena,
                       topo_candidate *out, topo_error *error) {
    const srv_replacement *barring = topo_assign_barring(job, name);
    *out = (topo_candidate){.name = barring ? barring->old_host : name};
    uint32_t host;
    if (!topo_devices_find_host(&job->devices, name, &host, error))
        return error->code == TOPO_NOT_FOUND;
    topo_host listed;
    topo_devices_host(&job->devices, host, &listed);
    if (listed.rank_count && !(barring && host == old_host))
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "host %s has ranks of its own; name a host that has none", listed.name);
    *out = (topo_candidate){topo_arena_strdup(arena, listed.name), listed.device_count,
                            listed.location, listed.location_count};
    return out->name || topo_fail_memory(error);
}

const srv_assignment *srv_members_plan_replacement(const srv_members *members,
                                                   const Topod__V1__ReplaceHostRequest *asked,
                                                   topo_arena *arena, const char **comment,
                                                   topo_error *error) {
    const srv_findings *found = &members->found;
    uint32_t old;
    if (!find_old(members, asked->old_host, &old, error))
        return NULL;
    topo_candidate *spares = TOPO_ARENA_NEW(arena, topo_candidate, found->spare_count), host;
    size_t count = 0;
    for (size_t i = 0; spares && i < found->spare_count; i++) {
        if (*asked->new_host || srv_spare_is_fit(members, found->spares[i]))
            spares[count++] = srv_candidate_of(members, found->spares[i], arena);
    }
    const char *old_name = srv_host_name(&members->job->devices, old, arena);
    if (arena->failed) {
        topo_fail_memory(error);
        return NULL;
    }
    if (!(*asked->new_host ? find_named(members->job, asked->new_host, old, arena, &host, error)
                           : choose_spare(members, old, spares, count, &host, error)))
        return NULL;
    const topo_candidate *present = find_present(spares, count, host.name);
    host = present ? *present : host;
    *comment = *asked->comment
                   ? asked->comment
                   : topo_arena_printf(arena, "%s takes the ranks of %s", host.name, old_name);
    return topo_assign_replace(members->job, old, &host, arena, error);
}
