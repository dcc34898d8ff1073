#include "server/store/index.h"

#include <stdlib.h>

void store_index_fini(store_index *index) {
    TOPO_MAP_FOREACH (slot, &index->entries)
        free(slot->value);
    topo_map_fini(&index->entries);
}

store_entry *store_index_find(const store_index *index, const char *key) {
    return topo_map_gets(&index->entries, key);
}

store_entry *store_index_add(store_index *index, const char *key) {
    store_entry *entry = store_index_find(index, key);
    if (entry)
        return entry;
    size_t size = strlen(key) + 1;
    entry = calloc(1, sizeof *entry + size);
    if (!entry)
        return NULL;
    memcpy(entry->key, key, size);
    if (topo_map_puts(&index->entries, entry->key, entry))
        return entry;
    free(entry);
    return NULL;
}

void store_index_remove(store_index *index, const char *key) {
    free(topo_map_removes(&index->entries, key));
}
