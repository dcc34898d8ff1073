/* A hash map from bytes to pointers. All zeros is an empty one.
 *
 * Keys are not copied: each must stay as it is while its entry exists, so it usually lies inside
 * its value. The hash is seeded for each process, so the order of entries means nothing.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/macros.h"

typedef struct {
    const void *key;
    void *value; /* NULL in a free slot */
    uint32_t key_size;
    uint32_t hash;
} topo_map_entry;

typedef struct {
    topo_map_entry *slots;
    size_t capacity; /* 0 or a power of two */
    size_t count;
} topo_map;

/* Frees the table, but no key or value, and leaves the map empty and usable. */
void topo_map_fini(topo_map *map);

/* The value of `key`, or NULL. */
void *topo_map_get(const topo_map *map, const void *key, size_t key_size);

/* Adds an entry, or replaces both key and value of an equal one. `value` is not NULL.
 * Only adding can run out of memory. */
TOPO_MUST_USE bool topo_map_put(topo_map *map, const void *key, size_t key_size, void *value);

/* Removes `key` and returns its value, or NULL. */
void *topo_map_remove(topo_map *map, const void *key, size_t key_size);

/* The same three, with strings as keys. */
static inline void *topo_map_gets(const topo_map *map, const char *key) {
    return topo_map_get(map, key, strlen(key));
}

TOPO_MUST_USE static inline bool topo_map_puts(topo_map *map, const char *key, void *value) {
    return topo_map_put(map, key, strlen(key), value);
}

static inline void *topo_map_removes(topo_map *map, const char *key) {
    return topo_map_remove(map, key, strlen(key));
}

/* The entry after `entry`; the first for NULL, and NULL after the last. */
topo_map_entry *topo_map_next(const topo_map *map, const topo_map_entry *entry);

/* The body may not add or remove entries. */
// NOLINTBEGIN(bugprone-macro-parentheses): `entry` is a declarator
#define TOPO_MAP_FOREACH(entry, map)                                                               \
    for (topo_map_entry *entry = topo_map_next(map, NULL); entry; entry = topo_map_next(map, entry))
// NOLINTEND(bugprone-macro-parentheses)

/* A 64-bit hash that is the same in every process and on every machine. Not cryptographic.
 * Stored checksums are
 * made with it, so it may never change. To hash several pieces, pass each result as the next seed.
 */
uint64_t topo_hash(uint64_t seed, const void *bytes, size_t size);
