/* Queries: calls that a worker loop answers from snapshots, without a lock.
 *
 * A method says which revision a request is about, and answers from its snapshot. Finding that is
 * done here: in the loop's own view if it can be, and otherwise by asking the coordinator, which
 * checks with the store before it calls anything unknown.
 */
#pragma once

#include "server/service.h"
#include "server/snapshot.h"
#include "topod/v1/topology_service.pb-c.h"

typedef struct {
    const char *job;
    uint64_t revision;                     /* 0: the newest */
    uint64_t base_revision;                /* not 0: this one is needed too */
    const Topod__V1__Freshness *freshness; /* may be NULL */
    bool wait;                             /* for the job to exist, instead of NOT_FOUND */
    bool slow; /* the answer may take over a millisecond or so: work it out off the loop */
} srv_target;

typedef struct {
    const void *request; /* of the method's input type */
    const srv_snapshot *snapshot;
    const srv_snapshot *base; /* NULL without a base_revision */
    topo_arena *arena;        /* for the reply, which may also point into all of the above */
    /* `answer` sets it when it fails for want of hosts. With `wait`, and not `slow`, the query is
     * then asked again of the next revision. */
    bool needs_hosts;
    /* `answer` sets it, and returns NULL with no error, on finding that it is slow after all. It is
     * then asked again off the loop, where it finds this already set. */
    bool slow;
} srv_query;

/* Both depend on their arguments alone, as they may run more than once and on any thread. */
struct srv_query_method {
    /* Fills in `target`, which is zeroed. */
    bool (*target)(const void *request, srv_target *target, topo_error *error);
    /* Returns the reply, or NULL with an error. */
    const ProtobufCMessage *(*answer)(srv_query *query, topo_error *error);
};

/* The snapshots last until it returns. To keep one, take a reference. */
typedef void (*srv_found_fn)(srv_call *call, srv_snapshot *snapshot, srv_snapshot *base);

/* For a `.handler` method: finds the snapshots as a query would, and calls `found`, perhaps at
 * once; or fails the call. What `target` points to lasts as long as the call. Once for a call. */
void srv_find(srv_call *call, const srv_target *target, srv_found_fn found);

/* For dispatch. */
void srv_query_begin(srv_call *call, ProtobufCMessage *request);
void srv_search_end(srv_call *call);

/* On the loop: has the calls that wait for `job` look again. */
void srv_search_wake(srv_loop *loop, const char *job);
