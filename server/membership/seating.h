/* A seating plan: an assignment in a form that can be changed, and turned back into a record.
 *
 * It is a row of places, each with a run of devices and the host that sits there. Ranks follow from
 * the places, so giving a place to another host moves no other rank.
 *
 *   8 ranks, 4 devices each     | gpu1 0-3 | gpu2 4-7 | gpu3 spare |
 *   gpu3 replaces gpu1          | gpu3 0-3 | gpu2 4-7 |              and gpu1 is refused
 *
 * No I/O and no clock. Running out of memory is remembered, and reported by srv_seating_finish.
 */
#pragma once

#include "base/error.h"
#include "server/membership/types.h"

typedef struct srv_place srv_place;
typedef struct srv_named_device srv_named_device;

typedef struct {
    topo_arena *arena;
    const Topod__V1__JobSpec *spec;
    uint32_t rank_count;
    srv_place *first, **end;
    size_t place_count;
    uint32_t device_count;
    topo_map by_name;
    topo_map passed_over; /* hosts that get no place while a list is being read */
    srv_named_device *named,
        **named_end; /* where the job lists devices one by one; otherwise NULL */
    srv_replacement **replacements;
    size_t replacement_count, replacement_room;
    bool failed;
} srv_seating;

/* Whether hosts get their ranks by joining, because `spec` names no host or device. */
bool srv_spec_is_dealt(const Topod__V1__JobSpec *spec);

/* Starts from a valid revision's spec and assignment (or NULL). The plan, and the record that it
 * gives, lie in `arena` and point into those two and into every candidate that it is given. */
void srv_seating_init(srv_seating *seating, const Topod__V1__JobSpec *spec,
                      const srv_assignment *assignment, uint32_t rank_count, topo_arena *arena);

/* Seats `hosts` after those that have a place already, by location and then natural name order,
 * until every rank has a device. Sorts `hosts`. */
void srv_seating_deal(srv_seating *seating, srv_candidate *hosts, size_t count);

/* Gives the place of `old_host` to `host`, which has none with ranks. */
void srv_seating_replace(srv_seating *seating, const char *old_host, const srv_candidate *host);

/* Ends the plan, and returns its record. */
TOPO_MUST_USE srv_assignment *srv_seating_finish(srv_seating *seating, topo_error *error);

/* The assignment for a new revision with `spec`, which is valid and has `rank_count` ranks, after
 * one with `old_spec` and `old_assignment` (NULL: it has none). Hosts stay in place where they can,
 * and replaced ones stay replaced. `*out` is NULL if the spec says it all; otherwise it lies in
 * `arena` and may point into the arguments. Any thread may call it. */
TOPO_MUST_USE bool srv_assignment_carry(const Topod__V1__JobSpec *old_spec,
                                        const srv_assignment *old_assignment,
                                        const Topod__V1__JobSpec *spec, uint32_t rank_count,
                                        topo_arena *arena, srv_assignment **out, topo_error *error);
