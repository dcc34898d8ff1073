#include "server/membership/membership.h"

#include <stdlib.h>

#include "base/clock.h"
#include "server/jobs/registry.h"
#include "server/membership/driver.h"
#include "server/membership/watch.h"

srv_membership *srv_membership_new(srv_jobs *jobs, const srv_membership_options *options,
                                   topo_error *error) {
    srv_membership *membership = calloc(1, sizeof *membership);
    topo_map *boards = calloc(jobs->runtime->loop_count, sizeof *boards);
    if (!membership || !boards) {
        free(membership);
        free(boards);
        topo_fail_memory(error);
        return NULL;
    }
    *membership = (srv_membership){
        .jobs = jobs, .options = *options, .boards = boards, .start_unix_ms = topo_unix_ms()};
    return membership;
}

void srv_membership_drain(srv_membership *membership) {
    membership->draining = true;
}

void srv_membership_free(srv_membership *membership) {
    if (!membership)
        return;
    TOPO_MAP_FOREACH (entry, &membership->drivers)
        srv_driver_free(entry->value);
    topo_map_fini(&membership->drivers);
    for (size_t i = 0; i < membership->jobs->runtime->loop_count; i++)
        srv_watch_boards_fini(&membership->boards[i]);
    free(membership->boards);
    free(membership);
}

/* The jobs of the first batch may not be compiled yet, and so may have no drivers. Their machines
 * must know that the store was away, for hosts could not have joined until now. */
static void open_all(srv_membership *membership) {
    topo_arena arena = {0};
    size_t count = 0;
    const srv_job **jobs = srv_registry_list(membership->jobs->registry, false, &arena, &count);
    for (size_t i = 0; jobs && i < count; i++) {
        srv_driver *driver = topo_map_gets(&membership->drivers, jobs[i]->name);
        if (!driver && (driver = srv_driver_open(membership, jobs[i]->name)))
            srv_driver_tell_health(driver, &(store_health){.reason = ""});
    }
    topo_arena_fini(&arena);
}

void srv_membership_store_health(srv_membership *membership, const store_health *health) {
    open_all(membership);
    TOPO_MAP_FOREACH (entry, &membership->drivers)
        srv_driver_tell_health(entry->value, health);
}

/* ---- For jobs/ ---- */

static void on_job_changed(void *membership, const char *job) {
    srv_driver *driver = srv_driver_open(membership, job);
    if (driver) {
        srv_driver_begin(driver);
        srv_driver_end(driver);
    }
}

static bool describe_present(void *membership, const char *job, const topo_job *next,
                             topo_buf *out) {
    srv_driver *driver = topo_map_gets(&((srv_membership *)membership)->drivers, job);
    if (!driver)
        return false;
    bool any = srv_members_describe_present(driver->members, next, srv_driver_begin(driver), out);
    srv_driver_end(driver);
    return any;
}

static bool pins(void *membership, const char *job, uint64_t revision) {
    const srv_driver *driver = topo_map_gets(&((srv_membership *)membership)->drivers, job);
    return driver && srv_members_pin(driver->members, revision);
}

srv_job_hooks srv_membership_hooks(srv_membership *membership) {
    return (srv_job_hooks){on_job_changed, describe_present, pins, membership};
}

/* ---- Questions ---- */

srv_host_counts srv_membership_counts(srv_membership *membership, const char *job) {
    const srv_driver *driver = srv_driver_current(membership, job, NULL);
    return driver ? srv_members_count(driver->members) : (srv_host_counts){0};
}

Topod__V1__GetStatusResponse *srv_membership_status(srv_membership *membership, const char *job,
                                                    topo_arena *arena, topo_error *error) {
    const srv_driver *driver = srv_driver_current(membership, job, error);
    Topod__V1__GetStatusResponse *status =
        driver ? srv_members_status(driver->members, arena) : NULL;
    if (driver && !status)
        topo_fail_memory(error);
    return status;
}

Topod__V1__ListRunsResponse *srv_membership_runs(srv_membership *membership, const char *job,
                                                 topo_arena *arena, topo_error *error) {
    const srv_driver *driver = srv_driver_current(membership, job, error);
    Topod__V1__ListRunsResponse *runs = driver ? srv_members_runs(driver->members, arena) : NULL;
    if (driver && !runs)
        topo_fail_memory(error);
    return runs;
}
