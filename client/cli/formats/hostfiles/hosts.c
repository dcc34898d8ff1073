#include "client/cli/formats/hostfiles/hosts.h"

#include <ctype.h>

#include "client/cli/support/alloc.h"
#include "topology/hostlist.h"

static bool alike(const cli_listed_host *a, const cli_listed_host *b) {
    return a->devices == b->devices && a->location == b->location;
}

static Topod__V1__HostGroup *group_of(topo_arena *arena, const cli_listed_host *hosts,
                                      size_t count) {
    const char **names = CLI_ARENA_NEW(arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        names[i] = hosts[i].name;
    topo_buf list = {0};
    topo_hostlist_compress(&list, names, count);

    Topod__V1__HostGroup *group = CLI_ARENA_NEW(arena, Topod__V1__HostGroup, 1);
    topod__v1__host_group__init(group);
    group->names = cli_arena_keep(arena, &list);
    group->devices_per_host = hosts->devices;
    group->location = hosts->location;
    group->n_location = hosts->location_count;
    return group;
}

void cli_set_hosts(topo_arena *arena, Topod__V1__JobSpec *spec, const cli_listed_host *hosts,
                   size_t count) {
    spec->hosts = CLI_ARENA_NEW(arena, Topod__V1__HostGroup *, count);
    spec->n_hosts = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && alike(&hosts[first], &hosts[end]))
            end++;
        spec->hosts[spec->n_hosts++] = group_of(arena, hosts + first, end - first);
    }
    if (spec->devices) {
        spec->devices->num_devices = 0;
        spec->devices->n_device = 0;
    }
}

static void fold_case(char *out, const char *name, size_t size) {
    for (size_t i = 0; i < size; i++)
        out[i] = (char)tolower((unsigned char)name[i]);
}

void *cli_host_map_get(const topo_map *map, const char *name, size_t size) {
    char key[TOPO_MAX_HOST_NAME] = "";
    fold_case(key, name, size);
    return topo_map_get(map, key, size);
}

void cli_host_map_put(topo_arena *arena, topo_map *map, const char *name, size_t size,
                      void *value) {
    char *key = CLI_ARENA_NEW(arena, char, size);
    fold_case(key, name, size);
    if (!topo_map_put(map, key, size, value))
        cli_need(NULL);
}
