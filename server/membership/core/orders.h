/* Orders: what a host should do now, in each world that it has a part in, or as a spare. */
#pragma once

#include "server/membership/core/state.h"

/* Fills in `order` for a standing claim, all but its ranks and devices, after a review. It lies in
 * `arena`, which may have failed, and points into the machine. Returns false if nothing should be
 * said yet, since the world's record is about to change. */
bool srv_order_in(srv_members *members, srv_world *world, const srv_claim *claim, topo_arena *arena,
                  srv_order *order);

/* The same for a host that has no ranks. */
bool srv_order_spare(srv_members *members, const srv_claim *claim, topo_arena *arena,
                     srv_order *order);

/* Whether the world's record is about to change, for what a claim reports or for the job. */
bool srv_world_is_in_flux(const srv_members *members, srv_world *world);
