/* Finding the snapshots that a call is about, from its loop.
 *
 * Nearly always the loop's own view has them. Otherwise the call asks the coordinator, which checks
 * with the store before it calls anything unknown, and compiles an old revision if it must.
 */
#pragma once

#include "server/calls/service.h"
#include "server/jobs/snapshot.h"
#include "topod/v1/topology_service.pb-c.h"

typedef struct {
    const char *job;
    uint64_t revision;                     /* 0: the newest */
    uint64_t base_revision;                /* not 0: this one is needed too */
    const Topod__V1__Freshness *freshness; /* may be NULL */
    bool wait;                             /* for the job to exist, instead of NOT_FOUND */
    bool slow; /* the answer may take seconds: work it out off the loop, one at a time */
} srv_target;

/* Without a base_revision, `base` and `newest` are NULL. */
typedef struct {
    srv_snapshot *snapshot, *base, *newest;
} srv_found;

/* The snapshots last until it returns. To keep one, take a reference. */
typedef void (*srv_found_fn)(srv_call *call, const srv_target *target, const srv_found *found);

/* Calls `on_found`, perhaps at once; or fails the call. What `target` points to must last as long
 * as the call. A call has one lookup at a time. */
void srv_find(srv_call *call, const srv_target *target, srv_found_fn on_found);

/* The same, but first it waits for news of the job, unless the loop has a revision past `seen`. */
void srv_find_later(srv_call *call, const srv_target *target, uint64_t seen, srv_found_fn on_found);

bool srv_lookup_is_waiting(const srv_call *call);

/* Stops a call's waiting, if it is. Dispatch calls it for every call that ends. */
void srv_lookup_end(srv_call *call);

void srv_found_ref(const srv_found *found);
void srv_found_unref(const srv_found *found);
