#include "server/membership/replace.h"

#include <inttypes.h>

#include "server/jobs/change.h"
#include "server/membership/intake.h"
#include "server/membership/review.h"
#include "server/membership/room.h"
#include "server/membership/spares.h"
#include "topology/assign.h"
#include "topology/hostname.h"

/* How often it starts again because another change came first. */
#define MAX_TRIES 8

/* It lies in its request's arena. */
typedef struct {
    srv_membership *membership;
    const srv_replace_request *request;
    const Topod__V1__ReplaceHostRequest *asked;
    srv_load load;
    srv_snapshot *base; /* the assignment under way points into it */
    int tries;
} srv_replacing;

static void begin(srv_replacing *replacing);

/* ---- The reply ---- */

static bool describe(const srv_snapshot *made, Topod__V1__ReplaceHostResponse *reply,
                     topo_arena *arena, topo_error *error) {
    const srv_assignment *assignment = made->assignment;
    const srv_replacement *last = assignment && assignment->n_replacements
                                      ? assignment->replacements[assignment->n_replacements - 1]
                                      : NULL;
    uint32_t seat;
    if (!last || !topo_devices_find_host(&made->job->devices, last->new_host, &seat, NULL))
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "request_id made revision %" PRIu64
                         ", which replaced no host; use a new one",
                         made->number);
    const Topod__V1__HostSet *set = srv_describe_seats(&made->job->devices, &seat, 1, arena);
    if (arena->failed)
        return topo_fail_memory(error);
    reply->revision = made->number;
    reply->old_host = last->old_host;
    reply->new_host = last->new_host;
    reply->ranks = set->ranks;
    return true;
}

static void finish(const srv_replace_request *request, const srv_snapshot *made,
                   const topo_error *failure) {
    Topod__V1__ReplaceHostResponse reply = TOPOD__V1__REPLACE_HOST_RESPONSE__INIT;
    topo_error error;
    if (made && describe(made, &reply, request->arena, &error))
        request->done(request->arg, &reply, NULL);
    else
        request->done(request->arg, NULL, made ? &error : failure);
}

/* ---- Who takes whose place ---- */

static bool find_old(const srv_roster *roster, const char *name, uint32_t *seat,
                     topo_error *error) {
    const topo_job *job = roster->job;
    if (!srv_roster_assigned(roster))
        return topo_fail(error, TOPO_FAILED_PRECONDITION, "no host of job %s has ranks yet",
                         job->spec->name);
    bool found = topo_devices_find_host(&job->devices, name, seat, error);
    const srv_replacement *earlier = found ? NULL : srv_roster_barring(roster, name);
    if (earlier)
        return topo_fail(error, TOPO_FAILED_PRECONDITION, "host %s was already replaced by %s",
                         earlier->old_host, earlier->new_host);
    if (found && *seat >= job->devices.node_count)
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "host %s is a spare of job %s, and has no ranks to give up", name,
                         job->spec->name);
    return found;
}

static bool choose_spare(const srv_roster *roster, uint32_t seat, const topo_host *old,
                         topo_arena *arena, topo_candidate *out, topo_error *error) {
    topo_candidate *spares = srv_spares_list(roster, arena);
    if (!spares)
        return topo_fail_memory(error);
    const topo_candidate *spare =
        srv_spares_nearest(roster, seat, spares, roster->found.spare_count);
    if (!spare)
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "job %s has no spare present with the %u device%s that the ranks of %s "
                         "need; start one, or name the new host",
                         roster->job->spec->name, old->rank_count, old->rank_count == 1 ? "" : "s",
                         old->name);
    *out = *spare;
    return true;
}

/* The spare that is present as `name`; failing that, the only one whose short name matches. */
static const topo_candidate *find_present(const srv_roster *roster, const topo_candidate *spares,
                                          const char *name) {
    const topo_candidate *match = NULL;
    size_t matches = 0;
    for (size_t i = 0; i < roster->found.spare_count; i++) {
        topo_host_match how = topo_host_compare(spares[i].name, name);
        if (how == TOPO_HOST_SAME)
            return &spares[i];
        if (how == TOPO_HOST_SHORT && !matches++)
            match = &spares[i];
    }
    return matches == 1 ? match : NULL;
}

/* What is known of a host that the caller named: from its claim, the job, or an old replacement. */
static bool find_named(const srv_roster *roster, const char *name, uint32_t old_seat,
                       topo_arena *arena, topo_candidate *out, topo_error *error) {
    const topo_devices *devices = &roster->job->devices;
    const srv_replacement *barring = srv_roster_barring(roster, name);
    *out = (topo_candidate){.name = barring ? barring->old_host : name};
    uint32_t seat;
    if (topo_devices_find_host(devices, name, &seat, error)) {
        topo_host listed;
        topo_devices_host(devices, seat, &listed);
        if (listed.rank_count && !(barring && seat == old_seat))
            return topo_fail(error, TOPO_FAILED_PRECONDITION,
                             "host %s has ranks of its own; name a host that has none",
                             listed.name);
        *out = (topo_candidate){topo_arena_strdup(arena, listed.name), listed.device_count,
                                listed.location, listed.location_count};
    } else if (error->code != TOPO_NOT_FOUND) {
        return false;
    }
    const topo_candidate *spares = srv_spares_list(roster, arena);
    if (!spares)
        return topo_fail_memory(error);
    const topo_candidate *present = find_present(roster, spares, out->name);
    if (present)
        *out = *present;
    return true;
}

static bool plan(const srv_roster *roster, srv_replacing *replacing, srv_change *change,
                 topo_error *error) {
    const Topod__V1__ReplaceHostRequest *asked = replacing->asked;
    const topo_job *job = roster->job;
    topo_arena *arena = replacing->request->arena;
    uint32_t seat;
    if (!find_old(roster, asked->old_host, &seat, error))
        return false;
    topo_host *old = TOPO_ARENA_NEW(arena, topo_host, 1);
    if (!old)
        return topo_fail_memory(error);
    topo_devices_host(&job->devices, seat, old);
    topo_candidate host;
    if (!(*asked->new_host ? find_named(roster, asked->new_host, seat, arena, &host, error)
                           : choose_spare(roster, seat, old, arena, &host, error)))
        return false;
    change->comment = *asked->comment ? asked->comment
                                      : topo_arena_printf(arena, "%s takes the ranks of %s",
                                                          host.name, old->name);
    return (change->assignment = topo_assign_replace(job, seat, &host, arena, error)) != NULL;
}

/* ---- The steps ---- */

static bool try_again(srv_replacing *replacing) {
    if (++replacing->tries == MAX_TRIES)
        return false;
    begin(replacing);
    return true;
}

static void on_changed(void *arg, const srv_change_result *result, const topo_error *error) {
    srv_replacing *replacing = arg;
    srv_snapshot_unref(replacing->base);
    if (result)
        finish(replacing->request, result->snapshot, NULL);
    else if (error->code != TOPO_ABORTED || replacing->asked->expected_revision ||
             !try_again(replacing))
        finish(replacing->request, NULL, error);
}

static bool submit(srv_replacing *replacing, const srv_room *room, topo_error *error) {
    const Topod__V1__ReplaceHostRequest *asked = replacing->asked;
    const srv_replace_request *request = replacing->request;
    uint64_t newest = room->snapshot->number;
    if (asked->expected_revision && asked->expected_revision != newest)
        return topo_fail(error, TOPO_ABORTED, "job %s is at revision %" PRIu64 ", not %" PRIu64,
                         asked->job, newest, asked->expected_revision);
    srv_change change = {
        .kind = SRV_CHANGE_ASSIGN,
        .job = asked->job,
        .expected_revision = newest,
        .request_id = asked->request_id,
        .updated_by = request->caller,
        .peer = request->peer,
    };
    if (!plan(&room->roster, replacing, &change, error) ||
        !srv_change_submit(replacing->membership->jobs, &change, on_changed, replacing, error))
        return false;
    replacing->base = srv_snapshot_ref(room->snapshot);
    return true;
}

static void on_newest_loaded(srv_load *load, srv_snapshot *snapshot, const topo_error *failure) {
    srv_replacing *replacing = TOPO_CONTAINER_OF(load, srv_replacing, load);
    const srv_replace_request *request = replacing->request;
    if (!snapshot) {
        finish(request, NULL, failure);
        return;
    }
    topo_error error;
    const srv_room *room = srv_room_current(replacing->membership, snapshot->name, &error);
    if (!(room ? submit(replacing, room, &error) : try_again(replacing)))
        finish(request, NULL, &error);
}

static void on_made_loaded(srv_load *load, srv_snapshot *snapshot, const topo_error *failure) {
    finish(TOPO_CONTAINER_OF(load, srv_replacing, load)->request, snapshot, failure);
}

static void begin(srv_replacing *replacing) {
    const Topod__V1__ReplaceHostRequest *asked = replacing->asked;
    srv_registry *registry = replacing->membership->jobs->registry;
    const srv_job *job = srv_registry_find(registry, asked->job);
    const srv_revision *made =
        job && *asked->request_id ? srv_job_made_by(job, asked->request_id) : NULL;
    srv_registry_load(registry, &replacing->load, asked->job, made ? made->number : 0,
                      made ? on_made_loaded : on_newest_loaded);
}

bool srv_replace_check(const Topod__V1__ReplaceHostRequest *asked, topo_error *error) {
    return topo_job_name_check(asked->job, error) &&
           srv_intake_name("old_host", asked->old_host, error) &&
           (!*asked->new_host || srv_intake_name("new_host", asked->new_host, error));
}

void srv_replace_host(srv_membership *membership, const srv_replace_request *request) {
    const srv_replace_request *kept = topo_arena_copy(request->arena, request, sizeof *request);
    srv_replacing *replacing = TOPO_ARENA_NEW(request->arena, srv_replacing, 1);
    if (kept && replacing) {
        *replacing =
            (srv_replacing){.membership = membership, .request = kept, .asked = kept->asked};
        begin(replacing);
        return;
    }
    topo_error error;
    topo_fail_memory(&error);
    request->done(request->arg, NULL, &error);
}
