/* A roster in words and wire messages. It must not be stale. No I/O. */
#pragma once

#include "server/membership/roster.h"

/* These lie in `arena`, and mean nothing if that has `failed`. */

/* The hosts at `count` seats. */
Topod__V1__HostSet *srv_describe_seats(const topo_devices *devices, const uint32_t *seats,
                                       size_t count, topo_arena *arena);

/* With the line "16/24 ranks; missing gpu10 (ranks 16-23)". */
Topod__V1__Readiness *srv_describe_readiness(const srv_roster *roster, topo_arena *arena);

/* The hosts that are present, with ranks or not, as a host list that is cut short to fit a line. */
const char *srv_describe_present(const srv_roster *roster, topo_arena *arena);

/* All but the revision. `own` are this replica's refusals, which the roster may not have yet. */
Topod__V1__GetStatusResponse *srv_describe_status(const srv_roster *roster,
                                                  Topod__V1__Refusal *const *own, size_t own_count,
                                                  topo_arena *arena);

#define SRV_MAX_REFUSALS 100
