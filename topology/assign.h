/* Which host gets which ranks: dealing, replacing, shrinking and growing. No I/O and no clock.
 *
 * Each function turns a job into the Assignment of its next revision. Where it has a choice, it
 * keeps groups together (see arrange.h), and then moves as few ranks as it can. Time is about
 * linear in the ranks and the hosts.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "topology/candidate.h"
#include "topology/job.h"

/* A host that has ranks, and should give them up. */
typedef struct {
    uint32_t host;         /* its number in the job */
    char *const *location; /* as it said; one in the spec comes first */
    size_t location_count;
    const char *why; /* "was lost" */
} topo_vacancy;

typedef struct {
    const topo_vacancy *vacancies; /* each of another host */
    size_t vacancy_count;
    /* The hosts that are present, not barred and without ranks, each once. What one leaves unsaid
     * is taken from the job's list; failing that, it has one device. */
    const topo_candidate *spares;
    size_t spare_count;
    bool may_shrink; /* to the spec's min_dp, if it has one; a deal, to topo_replicas_least */
    bool may_grow;   /* to the spec's dp */
    /* NULL, or for each host with ranks the devices that it says it has (0: unknown). A dealt host
     * may have got fewer, to keep groups whole, and a change of dp may need the rest. */
    const uint32_t *devices;
    bool may_deal; /* nothing runs, so spares need not match the vacancies in size or number */
} topo_assign_request;

typedef struct {
    Topod__Store__V1__Assignment *assignment; /* NULL: nothing can be done */
    const char *comment;                      /* for the revision */
    const char *obstacle; /* why the spares do not serve, such as "rack2 lacks 2 hosts"; or NULL */
    const char *warning;  /* the groups that had to be cut, or NULL */
} topo_assign_result;

/* Gives every rank a host, at the largest dp that the request allows and the hosts suffice for:
 * it deals the ranks of a job that has no hosts yet, and otherwise fills the vacancies. Failing
 * that, it fills those that it can. The result lies in `arena` or points into `job`.
 * Returns false only without memory. */
TOPO_MUST_USE bool topo_assign(const topo_job *job, const topo_assign_request *request,
                               topo_arena *arena, topo_assign_result *out);

/* An operator's replacement: `host`, which has no ranks, gets those of host number `old_host`, and
 * that one is barred. FAILED_PRECONDITION if it has too few devices, or breaks keep_together.
 * The result lies in `arena` or points into `job`. */
TOPO_MUST_USE Topod__Store__V1__Assignment *
topo_assign_replace(const topo_job *job, uint32_t old_host, const topo_candidate *host,
                    topo_arena *arena, topo_error *error);

/* Of the `spares` with enough devices for `vacancy`, the one that shares most levels of its
 * location, and of those the first in natural order. NULL if there is none. */
const topo_candidate *topo_assign_nearest(const topo_job *job, const topo_vacancy *vacancy,
                                          const topo_candidate *spares, size_t count);

/* The assignment for a new revision with `spec`, which is valid and has `rank_count` ranks, after
 * one with `old_spec` and `old_assignment` (NULL: it has none). While the list of hosts only gets
 * longer, they keep their ranks, and a shrunk job stays so if it can. Another list is followed, but
 * for the hosts that an operator has replaced. `*out` is NULL if the spec says it all; otherwise it
 * lies in `arena` and may point into the arguments. */
TOPO_MUST_USE bool topo_assign_carry(const Topod__V1__JobSpec *old_spec,
                                     const Topod__Store__V1__Assignment *old_assignment,
                                     const Topod__V1__JobSpec *spec, uint32_t rank_count,
                                     topo_arena *arena, Topod__Store__V1__Assignment **out,
                                     topo_error *error);

/* Whether hosts get their ranks by joining, because `spec` names no host or device. */
static inline bool topo_spec_is_dealt(const Topod__V1__JobSpec *spec) {
    return !spec->n_hosts && !(spec->devices && spec->devices->n_device);
}

/* The operator's replacement that refuses the host of this name, or NULL. It costs a hash lookup.
 * job->history.barred has them all. */
const topo_replacement *topo_assign_barring(const topo_job *job, const char *name);

/* Whether host number `host` got its ranks by an automatic replacement. */
bool topo_assign_is_stand_in(const topo_job *job, uint32_t host);
