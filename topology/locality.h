/* Where the groups of an axis lie: in one host, in one domain, or across more of the network. */
#pragma once

#include "base/buf.h"
#include "topology/candidate.h"
#include "topology/job.h"

/* The host of each rank. */
typedef struct {
    const topo_candidate *hosts;
    const uint32_t *host_of;
    uint32_t rank_count;
} topo_placement;

/* Of `hosts` in rank order, which have devices enough. It points into them and into `arena`. */
TOPO_MUST_USE bool topo_placement_init(topo_placement *placement, const topo_candidate *hosts,
                                       uint32_t rank_count, topo_arena *arena);

/* Of devices whose hosts are known. Each host's `devices` are its ranks. */
TOPO_MUST_USE bool topo_placement_of_devices(topo_placement *placement, const topo_devices *devices,
                                             topo_arena *arena);

/* The first rank of a group, and one that is elsewhere. */
typedef struct {
    uint32_t first, stray;
} topo_rank_pair;

#define TOPO_NAMED_CUTS 3

typedef struct {
    uint32_t across_hosts;   /* groups that are on several hosts */
    uint32_t across_domains; /* those of them that are not known to be in one domain */
    uint32_t located;        /* those of them that are known to be in several */
    /* Of the groups across hosts, the fewest levels that all hosts of one have in common. */
    size_t shared_levels;
    topo_rank_pair widest;                    /* in a group that has so few */
    topo_rank_pair first;                     /* in the first group across hosts */
    topo_rank_pair examples[TOPO_NAMED_CUTS]; /* in the first of the located groups */
} topo_locality;

topo_locality topo_locality_of(const topo_placement *placement, const topo_span *span);

/* Appends a line, with its newline, for each way in which tensor or expert groups are cut. */
void topo_locality_warn(const topo_placement *placement, const topo_layout *layout, topo_buf *out);

/* FAILED_PRECONDITION if the job's hosts are known, and cut a group of keep_together. */
TOPO_MUST_USE bool topo_locality_check(const topo_job *job, topo_error *error);
