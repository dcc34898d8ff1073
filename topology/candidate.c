#include "topology/candidate.h"

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "topology/hostname.h"

size_t topo_shared_levels(const topo_candidate *a, const topo_candidate *b) {
    size_t most = TOPO_MIN(a->location_count, b->location_count);
    size_t level = a->location == b->location ? most : 0;
    for (; level < most; level++) {
        size_t size = strlen(a->location[level]);
        if (strlen(b->location[level]) != size ||
            !topo_host_same(a->location[level], b->location[level], size))
            break;
    }
    return level;
}

bool topo_same_domain(const topo_candidate *a, const topo_candidate *b) {
    return a->location_count && a->location_count == b->location_count &&
           topo_shared_levels(a, b) == a->location_count;
}

static int compare_locations(const topo_candidate *a, const topo_candidate *b) {
    size_t level = topo_shared_levels(a, b);
    if (level < a->location_count && level < b->location_count)
        return topo_natural_compare(a->location[level], b->location[level]);
    return (a->location_count < b->location_count) - (a->location_count > b->location_count);
}

static int by_ordinal(const void *left, const void *right) {
    const topo_candidate *a = left, *b = right;
    return (a->ordinal > b->ordinal) - (a->ordinal < b->ordinal);
}

static int by_location_and_ordinal(const void *left, const void *right) {
    int order = compare_locations(left, right);
    return order ? order : by_ordinal(left, right);
}

static int by_location_and_name(const void *left, const void *right) {
    const topo_candidate *a = left, *b = right;
    int order = compare_locations(a, b);
    return order ? order : topo_natural_compare(a->name, b->name);
}

static bool ordinals_differ(topo_candidate *hosts, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!hosts[i].ordinal)
            return false;
    qsort(hosts, count, sizeof *hosts, by_ordinal);
    for (size_t i = 1; i < count; i++)
        if (hosts[i].ordinal == hosts[i - 1].ordinal)
            return false;
    return true;
}

void topo_candidates_sort(topo_candidate *hosts, size_t count) {
    if (count)
        qsort(hosts, count, sizeof *hosts,
              ordinals_differ(hosts, count) ? by_location_and_ordinal : by_location_and_name);
}
