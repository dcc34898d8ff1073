/* What workers and hosts say of their progress: its limits, and the ranks of an operation. */
#pragma once

#include "base/error.h"
#include "topod/v1/progress.pb-c.h"
#include "topology/span.h"

#define TOPO_MAX_PROGRESS 4096u /* bytes of a Progress or a ProgressSample */
#define TOPO_MAX_PENDING 4u
#define TOPO_MAX_COUNTED_GROUPS 16u
#define TOPO_MAX_FIRSTS 64u
#define TOPO_MAX_OPERATION_NAME 64u

/* How long after the time-out a host speaks of a stall for the last time. By then, a rank that no
 * host has listed as stalled is taken to be advancing. */
#define TOPO_STALL_SETTLE_MS 3000u

/* Both are INVALID_ARGUMENT past a limit of progress.proto. Neither looks at the ranks. */
TOPO_MUST_USE bool topo_collectives_check(const Topod__V1__Collectives *collectives,
                                          topo_error *error);
TOPO_MUST_USE bool topo_progress_check(const Topod__V1__Progress *progress, topo_error *error);

/* The ranks that an operation needs. */
typedef struct {
    uint32_t count; /* 0 if they are not known */
    const uint32_t *firsts;
    topo_span span;
} topo_members;

/* Of an operation that has been checked. Those that do not lie among `rank_count` ranks are not
 * known. The result points into the operation. */
topo_members topo_members_of(const Topod__V1__PendingOperation *operation, uint32_t rank_count);

static inline uint32_t topo_member(const topo_members *members, uint32_t index) {
    return members->firsts[index / members->span.size] +
           topo_span_offset(&members->span, index % members->span.size);
}
