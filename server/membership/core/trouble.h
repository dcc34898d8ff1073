/* What holds hosts up, for them and for the log. */
#pragma once

#include "server/membership/core/state.h"

/* `reason` is NULL once it is over. */
void srv_set_trouble(srv_members *members, srv_trouble kind, const char *reason);

/* Why the store takes nothing, or NULL. */
const char *srv_store_trouble(const srv_members *members);

/* Drops the status that is kept. */
static inline void srv_forget_status(srv_members *members) {
    topo_arena_fini(&members->status_arena);
    members->status = NULL;
}
