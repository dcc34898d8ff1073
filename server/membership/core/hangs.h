/* What hang/ makes of the progress that a world's hosts report. Results lie in `arena`, which may
 * have failed. */
#pragma once

#include "server/membership/core/state.h"

/* NULL unless its running attempt hangs. `failed` is as for srv_hang_find(). */
Topod__V1__Hang *srv_world_hang(const srv_members *members, const srv_world *world, bool failed,
                                topo_arena *arena);

void srv_describe_stragglers(Topod__V1__GetStatusResponse *status, const srv_members *members,
                             topo_arena *arena);
