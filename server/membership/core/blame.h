/* Why a running attempt has failed, and who is at fault.
 *
 * When a rank or a host dies, the first to say anything are often its peers, whose collectives
 * break. So what is blamed is the earliest cause, and not the first report.
 */
#pragma once

#include "server/membership/core/state.h"

typedef struct {
    Topod__V1__Outcome outcome;
    const char *host;  /* "" if it is not known */
    const char *cause; /* with the host */
    uint32_t *ranks;
    size_t rank_count;
    uint32_t exit_code;
    Topod__V1__Hang *hang; /* or NULL */
    int64_t unix_ms;       /* when the attempt ended */
} srv_blame;

/* Returns false if the attempt has not failed, or it is too early to say why. `*out` lies in
 * `arena`, which may have failed, and points into the claims. */
bool srv_find_blame(srv_members *members, srv_world *world, topo_arena *arena, srv_blame *out);

/* The name of a slot's host, in `arena`; "" if that is not known. */
const char *srv_slot_name(const srv_members *members, const srv_slot *slot, topo_arena *arena);
