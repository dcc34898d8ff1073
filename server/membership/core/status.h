/* The machine in words and wire messages. */
#pragma once

#include "server/membership/core/state.h"

/* After a review. It has the line "16/24 ranks; missing gpu10 (ranks 16-23)", lies in `arena`, and
 * means nothing if that has failed. */
Topod__V1__Readiness *srv_describe_readiness(const srv_members *members, topo_arena *arena);
