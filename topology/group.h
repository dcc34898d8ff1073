/* Collective groups as the wire has them: the ranks that differ from one another only on a span.
 *
 *   dp=2, tp=4      0 1 2 3      a tp group is a row
 *                   4 5 6 7      a dp group is a column
 */
#pragma once

#include "base/arena.h"
#include "topod/v1/layout.pb-c.h"
#include "topology/layout.h"

/* Initialises `group` with what all groups of the axis have in common: name, size and strides. */
TOPO_MUST_USE bool topo_group_init(Topod__V1__Group *group, const topo_axis *axis,
                                   topo_arena *arena);

/* Makes it the group of `rank`. */
static inline void topo_group_place(Topod__V1__Group *group, const topo_axis *axis, uint32_t rank) {
    group->id = topo_span_index(&axis->rest, rank);
    group->index = topo_span_index(&axis->span, rank);
    group->first_rank = rank - topo_span_offset(&axis->span, group->index);
}

/* How many bytes a reply grows by when this group in it, which is placed, lists its ranks. */
size_t topo_group_list_growth(const Topod__V1__Group *group, const topo_axis *axis);

TOPO_MUST_USE bool topo_group_list(Topod__V1__Group *group, const topo_axis *axis,
                                   topo_arena *arena);

/* All groups of the axis, in their iota form. NULL if out of memory. */
TOPO_MUST_USE Topod__V1__CollectiveDeviceListProto *topo_groups_new(const topo_axis *axis,
                                                                    topo_arena *arena);

/* The same pair as above, for the explicit form of all groups. */
size_t topo_groups_list_growth(const Topod__V1__CollectiveDeviceListProto *groups,
                               const topo_axis *axis);

TOPO_MUST_USE bool topo_groups_list(Topod__V1__CollectiveDeviceListProto *groups,
                                    const topo_axis *axis, topo_arena *arena);
