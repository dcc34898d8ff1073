/* Queries: calls that a worker loop answers from snapshots, without a lock.
 *
 * A method says which revision a request is about, and answers from its snapshot.
 */
#pragma once

#include "server/calls/lookup.h"

typedef struct {
    const void *request; /* of the method's input type */
    const srv_snapshot *snapshot;
    const srv_snapshot *base, *newest; /* both NULL without a base_revision */
    topo_arena *arena; /* for the reply, which may also point into all of the above */
    /* `answer` sets it when it fails for want of hosts. With `wait`, and not `slow`, the query is
     * then asked again of the next revision. */
    bool needs_hosts;
    /* `answer` sets it, and returns NULL with no error, on finding that it is slow after all. It is
     * then asked again off the loop, where it finds this already set. */
    bool slow;
} srv_query;

/* These depend on their arguments alone, as they may run more than once and on any thread. */
struct srv_query_method {
    /* Fills in `target`, which is zeroed. */
    bool (*target)(const void *request, srv_target *target, topo_error *error);
    /* Returns the reply, or NULL with an error. */
    const ProtobufCMessage *(*answer)(srv_query *query, topo_error *error);
    /* NULL, or a quicker rpc_encode for its usual replies. Returns their size, and 0 for others. */
    size_t (*pack)(const ProtobufCMessage *reply, uint8_t *out, size_t room);
};

/* For dispatch: the handler of every `.query` method. */
extern const srv_handler srv_query_handler;
