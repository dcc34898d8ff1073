#include "server/membership/replace.h"

#include <inttypes.h>

#include "server/jobs/change.h"
#include "server/membership/core/hostset.h"
#include "server/membership/core/requests.h"
#include "server/membership/driver.h"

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
    uint32_t host;
    if (!last || !topo_devices_find_host(&made->job->devices, last->new_host, &host, NULL))
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "request_id made revision %" PRIu64
                         ", which replaced no host; use a new one",
                         made->number);
    const Topod__V1__HostSet *set = srv_hostset_of_hosts(&made->job->devices, &host, 1, arena);
    if (arena->failed)
        return topo_fail_memory(error);
    reply->revision = made->number;
    reply->old_host = last->old_host;
    reply->new_host = last->new_host;
    reply->ranks = set->ranks;
    reply->warnings = made->job->warnings;
    reply->n_warnings = made->job->warning_count;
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

static bool submit(srv_replacing *replacing, const srv_driver *driver, topo_error *error) {
    const Topod__V1__ReplaceHostRequest *asked = replacing->asked;
    const srv_replace_request *request = replacing->request;
    uint64_t newest = driver->snapshot->number;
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
    change.assignment = srv_members_plan_replacement(driver->members, asked, request->arena,
                                                     &change.comment, error);
    if (!change.assignment ||
        !srv_change_submit(replacing->membership->jobs, &change, on_changed, replacing, error))
        return false;
    replacing->base = srv_snapshot_ref(driver->snapshot);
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
    const srv_driver *driver = srv_driver_current(replacing->membership, snapshot->name, &error);
    if (!(driver ? submit(replacing, driver, &error) : try_again(replacing)))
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
           srv_check_name("old_host", asked->old_host, error) &&
           (!*asked->new_host || srv_check_name("new_host", asked->new_host, error));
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
