/* A room: all that the coordinator has of one job's membership, and the timer that drives it.
 *
 * Events only wake the room. At its next turn it reviews the roster once, however many there were,
 * and then commits a decision, answers its sessions and tells the watchers. A turn takes time in
 * proportion to the job's hosts, and the next waits for a multiple of that time, so a job takes a
 * bounded share of the coordinator and the work of a launch grows linearly.
 */
#pragma once

#include "server/jobs/records.h"
#include "server/jobs/snapshot.h"
#include "server/membership/membership.h"
#include "server/membership/presence.h"
#include "server/membership/roster.h"

#define SRV_RUN_KEY_SIZE (sizeof SRV_RUN_PREFIX + SRV_JOB_NAME_MAX)

struct srv_membership {
    srv_jobs *jobs;
    srv_membership_options options; /* any thread may read these two */
    topo_map *boards;               /* watch.c's: one for each worker loop, and that loop's alone */
    topo_map rooms;                 /* by job name */
    bool draining;
    bool online;               /* the store is reachable, and this replica has a lease */
    uint64_t offline_since_ms; /* when it last stopped being so */
    uint64_t lease;
    uint64_t last_serial;
    int64_t last_join_unix_ms;
};

typedef struct srv_room {
    srv_membership *membership;
    const char *name;
    srv_snapshot *snapshot; /* of the roster's job */
    srv_roster roster;
    srv_presence presence;

    topo_arena run_arena;
    uint64_t run_version; /* in the store; 0 without a record */

    /* A large job's status is costly, so it is kept until something changes. */
    Topod__V1__GetStatusResponse *status;
    topo_arena status_arena;

    uv_timer_t timer;
    uint64_t planned_ms; /* when the timer should fire, or SRV_NEVER */
    bool woken;
    uint64_t next_turn_ms;
    uint64_t next_news_ms; /* before this, waiting hosts are not told who else has come */
    uint64_t retry_ms;     /* something is left to do then, or SRV_NEVER */

    store_waiter waiter;
    uint64_t sync_started_ms; /* SRV_NEVER unless `waiter` waits */
    uint64_t known_ms;        /* the roster has had all that the store had at this time */

    bool deciding;             /* a decision is on its way to the store */
    uint64_t next_decision_ms; /* after one that the store would not take */
    uint64_t announced;        /* a digest of what the watchers were last told; 0 for nothing */

    char run_key[SRV_RUN_KEY_SIZE]; /* `name` is its end */
} srv_room;

/* Finds the room of `job`, a name of at most SRV_JOB_NAME_MAX bytes, or makes one. NULL without
 * memory. A room frees itself at a turn when it has no job and nothing left in it. */
srv_room *srv_room_open(srv_membership *membership, const char *job);

/* For a room that is in no map, and waits for nothing from the store. */
void srv_room_free(srv_room *room);

/* Sets the timer for whatever is due next. */
void srv_room_schedule(srv_room *room);

/* Something has changed, and needs a turn. */
void srv_room_wake(srv_room *room);

/* Asks for a turn at `when_ms` at the latest. */
void srv_room_retry_at(srv_room *room, uint64_t when_ms);

/* Sends away the hosts and watchers of a job that is deleted. */
void srv_room_clear(srv_room *room);

/* Drops the status that is kept. */
void srv_room_forget_status(srv_room *room);

/* Brings the roster up to date with the newest revision, and reviews it if need be. False if the
 * job does not exist, its newest revision is not compiled yet, or memory has run out. */
TOPO_MUST_USE bool srv_room_refresh(srv_room *room);

/* The room of `job`, refreshed. NULL with NOT_FOUND, or UNAVAILABLE for the other two cases. */
srv_room *srv_room_current(srv_membership *membership, const char *job, topo_error *error);

/* How long to wait after the store or malloc has failed. */
#define SRV_RETRY_MS 500
