#include "server/store/index.h"

#include <stdlib.h>

void store_index_fini(store_index *index) {
    TOPO_MAP_FOREACH (slot, &index->entries)
        free(slot->value);
    topo_map_fini(&index->entries);
    topo_map_fini(&index->families);
}

store_entry *store_index_find(const store_index *index, const char *key) {
    return topo_map_gets(&index->entries, key);
}

/* The length of `key` up to its second slash, or 0 if it has no family. */
static size_t family_size(const char *key) {
    const char *first = strchr(key, '/'), *second = first ? strchr(first + 1, '/') : NULL;
    return second ? (size_t)(second + 1 - key) : 0;
}

static bool join_family(store_index *index, store_entry *entry) {
    size_t size = family_size(entry->key);
    store_entry *other = size ? topo_map_get(&index->families, entry->key, size) : NULL;
    topo_list_init(&entry->family);
    if (other)
        topo_list_append(&other->family, &entry->family);
    return other || !size || topo_map_put(&index->families, entry->key, size, entry);
}

static void leave_family(store_index *index, store_entry *entry) {
    size_t size = family_size(entry->key);
    store_entry *next = TOPO_CONTAINER_OF(entry->family.next, store_entry, family);
    topo_list_remove(&entry->family);
    /* The slot just freed is there for the next, so putting that cannot fail. */
    if (size && topo_map_remove(&index->families, entry->key, size) && next != entry &&
        !topo_map_put(&index->families, next->key, size, next))
        abort();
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
    if (join_family(index, entry)) {
        if (topo_map_puts(&index->entries, entry->key, entry))
            return entry;
        leave_family(index, entry);
    }
    free(entry);
    return NULL;
}

void store_index_remove(store_index *index, const char *key) {
    store_entry *entry = topo_map_removes(&index->entries, key);
    if (entry)
        leave_family(index, entry);
    free(entry);
}

void store_index_each(const store_index *index, const char *prefix,
                      void (*visit)(const store_entry *entry, void *arg), void *arg) {
    size_t size = family_size(prefix), length = strlen(prefix);
    if (!size) {
        TOPO_MAP_FOREACH (slot, &index->entries)
            if (strncmp(slot->key, prefix, length) == 0)
                visit(slot->value, arg);
        return;
    }
    const store_entry *first = topo_map_get(&index->families, prefix, size);
    for (const store_entry *entry = first; entry;) {
        if (strncmp(entry->key, prefix, length) == 0)
            visit(entry, arg);
        entry = TOPO_CONTAINER_OF(entry->family.next, const store_entry, family);
        entry = entry == first ? NULL : entry;
    }
}
