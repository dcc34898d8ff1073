#include "server/membership/names.h"

static size_t fold(const char *name, char key[TOPO_MAX_HOST_NAME]) {
    size_t size = strnlen(name, TOPO_MAX_HOST_NAME);
    for (size_t i = 0; i < size; i++)
        key[i] = (char)(name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i]);
    return size;
}

void *srv_names_get(const topo_map *map, const char *name) {
    char key[TOPO_MAX_HOST_NAME];
    return topo_map_get(map, key, fold(name, key));
}

void *srv_names_remove(topo_map *map, const char *name) {
    char key[TOPO_MAX_HOST_NAME];
    return topo_map_remove(map, key, fold(name, key));
}

bool srv_names_put(topo_map *map, const char *name, void *value, topo_arena *arena) {
    char key[TOPO_MAX_HOST_NAME];
    size_t size = fold(name, key);
    const char *copy = topo_arena_copy(arena, key, size);
    return copy && topo_map_put(map, copy, size, value);
}

bool srv_names_of_barred(topo_map *map, const srv_assignment *assignment, topo_arena *arena) {
    for (size_t i = 0; assignment && i < assignment->n_replacements; i++) {
        srv_replacement *replacement = assignment->replacements[i];
        if (!srv_names_put(map, replacement->old_host, replacement, arena))
            return false;
        srv_names_remove(map, replacement->new_host);
    }
    return true;
}
