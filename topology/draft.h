/* An assignment in a form that can be changed, and turned back into a record. Private to assign*.c.
 *
 * It is a list of entries, each a run of devices and the host that has them. Ranks follow from the
 * entries, so giving one to another host moves no other rank.
 *
 *   8 ranks, 4 devices each     | gpu1 0-3 | gpu2 4-7 | gpu3 spare |
 *   gpu3 replaces gpu1          | gpu3 0-3 | gpu2 4-7 |
 *
 * Running out of memory is remembered, and reported by topo_draft_finish.
 */
#pragma once

#include "base/error.h"
#include "topology/candidate.h"
#include "topology/history.h"

typedef struct topo_draft_entry topo_draft_entry;
typedef struct topo_draft_device topo_draft_device;

struct topo_draft_entry {
    topo_draft_entry *next;
    size_t index;
    topo_candidate host; /* its `devices` are the entry's */
    uint32_t ranks;
    topo_draft_device *named, **named_end;
    bool dropped;
};

typedef struct {
    topo_arena *arena;
    const Topod__V1__JobSpec *spec;
    uint32_t rank_count;
    topo_draft_entry *first, **end;
    size_t entry_count;
    uint32_t device_count;
    topo_map by_name;
    topo_map passed_over;                  /* hosts that get no entry while a list is being read */
    topo_draft_device *named, **named_end; /* where the job lists devices one by one */
    topo_assignment record;                /* what is known of the result so far */
    size_t replacement_room;
    uint64_t first_serial, serial;
    bool failed;
} topo_draft;

/* Starts with no hosts, and the replacements of `history` (or NULL). The draft, and the record that
 * it gives, lie in `arena` and point into the arguments and every candidate that it is given. */
void topo_draft_init(topo_draft *draft, const Topod__V1__JobSpec *spec,
                     const topo_assignment *history, uint32_t rank_count, topo_arena *arena);

/* For a draft that is not finished. */
void topo_draft_fini(topo_draft *draft);

void topo_draft_add(topo_draft *draft, topo_candidate host);

/* Adds the hosts of `assignment` or, if that is NULL or has none, of the spec. Those that have an
 * entry already are passed over. */
void topo_draft_load(topo_draft *draft, const topo_assignment *assignment);

/* Adds the spec's hosts that have no entry. Barred ones come last, and only to cover the ranks. */
void topo_draft_top_up(topo_draft *draft);

/* Gives the entry of `old_host` to `host`. Where that has a later entry with ranks, the two swap.
 * Where it has an earlier one, the list has been brought up to date by its author, and is left
 * alone. */
void topo_draft_move(topo_draft *draft, const char *old_host, topo_candidate host);

/* Adds to the history. `why` is NULL for an operator's replacement. */
void topo_draft_record(topo_draft *draft, const char *old_host, const char *new_host,
                       const char *why);

/* Ends the draft, and returns its record. */
TOPO_MUST_USE topo_assignment *topo_draft_finish(topo_draft *draft, topo_error *error);
