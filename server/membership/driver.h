/* A driver runs one job's machine (core/members.h) on the coordinator: it passes on the time, the
 * job and the store's answers, and carries out the effects. It decides nothing.
 *
 *     srv_time now = srv_driver_begin(driver);
 *     srv_members_...(driver->members, ..., now);
 *     srv_driver_end(driver);
 */
#pragma once

#include "server/jobs/snapshot.h"
#include "server/membership/membership.h"

struct srv_membership {
    srv_jobs *jobs;
    srv_membership_options options; /* any thread may read these two */
    topo_map *boards;               /* watch.c's: one for each loop, and that loop's alone */
    topo_map drivers;               /* by job name */
    int64_t start_unix_ms;
    bool draining;
};

typedef struct srv_driver {
    srv_membership *membership;
    srv_members *members;
    srv_snapshot *snapshot; /* that the machine has */
    uv_timer_t timer;
    uint64_t planned_ms; /* when that should fire, or SRV_NEVER */
    srv_commit publishing;
    srv_sync sync;
    char job[];
} srv_driver;

/* Finds the driver of `job`, a name of at most SRV_JOB_NAME_MAX bytes, or makes one. NULL without
 * memory or a store. A driver frees itself once its machine is vacant. */
srv_driver *srv_driver_open(srv_membership *membership, const char *job);

/* For a driver that is in no map, and waits for nothing from the store. */
void srv_driver_free(srv_driver *driver);

/* Tells the machine what the registry has of its job, and returns the time. */
srv_time srv_driver_begin(srv_driver *driver);

/* Sets the timer for whatever is due next. */
void srv_driver_end(srv_driver *driver);

/* Tells the machine how the store is. */
void srv_driver_tell_health(srv_driver *driver, const store_health *health);

/* The driver of `job`, with its machine refreshed. NULL with NOT_FOUND, or with UNAVAILABLE while
 * the job is being loaded. */
srv_driver *srv_driver_current(srv_membership *membership, const char *job, topo_error *error);
