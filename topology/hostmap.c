#include "topology/hostmap.h"

#include "topology/bounds.h"

static size_t fold(const char *name, char key[TOPO_MAX_HOST_NAME]) {
    size_t size = strnlen(name, TOPO_MAX_HOST_NAME);
    for (size_t i = 0; i < size; i++)
        key[i] = (char)(name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i]);
    return size;
}

void *topo_hostmap_get(const topo_map *map, const char *name) {
    char key[TOPO_MAX_HOST_NAME];
    return topo_map_get(map, key, fold(name, key));
}

void *topo_hostmap_remove(topo_map *map, const char *name) {
    char key[TOPO_MAX_HOST_NAME];
    return topo_map_remove(map, key, fold(name, key));
}

bool topo_hostmap_put(topo_map *map, const char *name, void *value, topo_arena *arena) {
    char key[TOPO_MAX_HOST_NAME];
    size_t size = fold(name, key);
    const char *copy = topo_arena_copy(arena, key, size);
    return copy && topo_map_put(map, copy, size, value);
}
