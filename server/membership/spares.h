/* Choosing hosts for ranks, from a roster that is not stale. No I/O. */
#pragma once

#include "base/buf.h"
#include "server/membership/roster.h"
#include "topology/assign.h"

/* The spares, in the order of roster->found.spares, as an array in `arena`; or NULL. */
topo_candidate *srv_spares_list(const srv_roster *roster, topo_arena *arena);

/* Of the `spares` with enough devices for `seat`, the one that shares most levels of its location,
 * and of those the first in natural order. Those with a NULL name are passed over. NULL if there
 * is none. */
const topo_candidate *srv_spares_nearest(const srv_roster *roster, uint32_t seat,
                                         topo_candidate *spares, size_t count);

/* The assignment that the roster calls for: ranks dealt, or spares in the places of overdue hosts.
 * It lies in `arena`, and may point into the roster; `comment` gets a line that says what it does.
 * NULL if none is called for, or memory has run out, which `arena` then says. */
srv_assignment *srv_spares_assign(const srv_roster *roster, topo_arena *arena, topo_buf *comment);
