/* Slurm host lists: "gpu[01-08,12],rack[0-1]-n[1-4].ib login1".
 *
 * A parsed list is not expanded. Its size follows its text, and any name is made on demand.
 */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/buf.h"
#include "base/error.h"
#include "topology/bounds.h"

typedef struct topo_hostlist_item topo_hostlist_item;

typedef struct {
    uint32_t count; /* of names: 1 to TOPO_MAX_RANKS. They need not differ */
    uint32_t item_count;
    topo_hostlist_item *items;
} topo_hostlist;

/* Parses `text`. The list points into it and into `arena`. INVALID_ARGUMENT for an empty or
 * malformed list, too many names, or a name that topo_host_name_check would refuse. */
TOPO_MUST_USE bool topo_hostlist_parse(topo_hostlist *list, const char *text, topo_arena *arena,
                                       topo_error *error);

/* Writes the name at `index`, which is below list->count, and returns its length. */
size_t topo_hostlist_name(const topo_hostlist *list, uint32_t index,
                          char name[TOPO_MAX_HOST_NAME + 1]);

/* Whether a host list can hold `name` as it is: 1 to 253 bytes, with no space, control character,
 * comma, bracket or slash. Else INVALID_ARGUMENT. */
TOPO_MUST_USE bool topo_host_name_check(const char *name, topo_error *error);

/* Appends a host list that expands to exactly these names, in this order: "gpu[01-03,07],login1".
 * Sort them first (topo_natural_compare) for the shortest text. */
void topo_hostlist_compress(topo_buf *out, const char *const *names, size_t count);

/* Appends ascending numbers, such as ranks or layers, as ranges: "0-7,16,18-23". */
void topo_append_ranges(topo_buf *out, const uint32_t *numbers, size_t count);
