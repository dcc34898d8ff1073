/* ReplaceHost, on the coordinator. */
#pragma once

#include "server/membership/membership.h"

/* All that it points to must last until `done`. */
typedef struct {
    const Topod__V1__ReplaceHostRequest *asked;
    const char *caller, *peer; /* for the revision and the audit log */
    topo_arena *arena;
    /* Called once, perhaps at once. One of `reply` and `error` is NULL. Both are borrowed. */
    void (*done)(void *arg, const Topod__V1__ReplaceHostResponse *reply, const topo_error *error);
    void *arg;
} srv_replace_request;

TOPO_MUST_USE bool srv_replace_check(const Topod__V1__ReplaceHostRequest *asked, topo_error *error);

/* For a request that has passed that check, after a sync with the store. */
void srv_replace_host(srv_membership *membership, const srv_replace_request *request);
