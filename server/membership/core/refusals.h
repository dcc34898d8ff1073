/* The latest refusals of hosts. A daemon knows its own at once. It publishes them ever more rarely
 * while they keep coming, so that hosts which are refused cost the store next to nothing. */
#pragma once

#include "server/membership/core/state.h"

/* Remembers a refusal, if there is memory for it. */
void srv_refusals_add(srv_members *members, const char *host, const char *reason,
                      bool second_claimant);

/* Forgets those of hosts that have been admitted since, by any daemon. */
void srv_refusals_forget_admitted(srv_members *members);
void srv_refusals_forget_all(srv_members *members);

/* Adds a refusal to `latest`, a map by host, unless that has a later one. */
void srv_refusals_note(topo_map *latest, Topod__V1__Refusal *refusal, topo_arena *arena);

/* The same for those of every daemon. */
void srv_refusals_collect(const srv_members *members, topo_map *latest, topo_arena *arena);
