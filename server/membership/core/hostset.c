#include "server/membership/core/hostset.h"

#include <stdlib.h>
#include <string.h>

#include "topology/hostlist.h"
#include "topology/hostname.h"

#define MAX_LIST_BYTES ((size_t)256 << 10)
#define MAX_LINE_LIST_BYTES 120

/* The most of a list with commas that fits `room` and is still a list, but for a bracket. */
static size_t fitting_size(const char *list, size_t size, size_t room) {
    const char *comma = size > room ? memrchr(list, ',', room) : NULL;
    return comma ? (size_t)(comma - list) : size;
}

static bool bracket_is_open(const char *list, size_t size) {
    const char *open = memrchr(list, '[', size);
    return open && !memchr(open, ']', size - (size_t)(open - list));
}

/* Moves `list` into `arena`. One that is too long is cut between two of its items. */
static char *take_list(topo_buf *list, bool *truncated, topo_arena *arena) {
    const char *text = topo_buf_text(list);
    size_t size = fitting_size(text, list->size, MAX_LIST_BYTES);
    const char *open = bracket_is_open(text, size) ? memrchr(text, '[', size) : NULL;
    /* The bracket is closed as it would have been, with the rest of its name. */
    const char *close = open ? strchrnul(open, ']') : "";
    char *copy =
        topo_arena_printf(arena, "%.*s%.*s", (int)size, text, (int)strcspn(close, ",["), close);
    *truncated |= size < list->size;
    arena->failed |= list->failed;
    topo_buf_fini(list);
    return copy ? copy : "";
}

const char *srv_hostset_abridge(const char *list, topo_arena *arena) {
    size_t size = fitting_size(list, strlen(list), MAX_LINE_LIST_BYTES);
    const char *cut = !list[size] ? list
                                  : topo_arena_printf(arena, "%.*s,...%s", (int)size, list,
                                                      bracket_is_open(list, size) ? "]" : "");
    return cut ? cut : "";
}

/* Hosts and ranks mostly come in order already. */
static void sort(void *items, size_t count, size_t size,
                 int (*compare)(const void *, const void *)) {
    const char *bytes = items;
    size_t next = 1;
    while (next < count && compare(bytes + (next - 1) * size, bytes + next * size) <= 0)
        next++;
    if (next < count)
        qsort(items, count, size, compare);
}

static int compare_names(const void *a, const void *b) {
    return topo_natural_compare(*(const char *const *)a, *(const char *const *)b);
}

Topod__V1__HostSet *srv_hostset_of_names(const char **names, size_t count, topo_arena *arena) {
    Topod__V1__HostSet *set = TOPO_ARENA_NEW(arena, Topod__V1__HostSet, 1);
    if (arena->failed)
        return NULL;
    topod__v1__host_set__init(set);
    sort(names, count, sizeof *names, compare_names);
    topo_buf list = {0};
    topo_hostlist_compress(&list, names, count);
    bool truncated = false;
    set->count = (uint32_t)count;
    set->names = take_list(&list, &truncated, arena);
    set->truncated = truncated;
    return set;
}

const char *srv_host_name(const topo_devices *devices, uint32_t number, topo_arena *arena) {
    topo_host host;
    topo_devices_host(devices, number, &host);
    return topo_arena_strdup(arena, host.name);
}

static int compare_ranks(const void *a, const void *b) {
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

static void append_ranks(topo_buf *out, const topo_devices *devices, const uint32_t *hosts,
                         size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += topo_devices_ranks_on(devices, hosts[i]);
    uint32_t *ranks = malloc((total + 1) * sizeof *ranks);
    if (!ranks) {
        out->failed = true;
        return;
    }

    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t locals = topo_devices_ranks_on(devices, hosts[i]);
        for (uint32_t local = 0; local < locals; local++)
            ranks[size++] = topo_devices_at(devices, (topo_seat){hosts[i], local});
    }
    sort(ranks, size, sizeof *ranks, compare_ranks);
    topo_append_ranges(out, ranks, size);
    free(ranks);
}

Topod__V1__HostSet *srv_hostset_of_hosts(const topo_devices *devices, const uint32_t *hosts,
                                         size_t count, topo_arena *arena) {
    const char **names = TOPO_ARENA_NEW(arena, const char *, count);
    for (size_t i = 0; names && i < count; i++)
        names[i] = srv_host_name(devices, hosts[i], arena);
    Topod__V1__HostSet *set = srv_hostset_of_names(names, count, arena);
    if (!set)
        return NULL;
    topo_buf ranks = {0};
    append_ranks(&ranks, devices, hosts, count);
    bool truncated = set->truncated;
    set->ranks = take_list(&ranks, &truncated, arena);
    set->truncated = truncated;
    return set;
}
