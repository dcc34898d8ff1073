/* Open addressing with linear probing. Removal shifts entries back, so there are no tombstones. */
#include "base/map.h"

#include <assert.h>
#include <endian.h>
#include <stdlib.h>
#include <sys/auxv.h>

#define FIRST_CAPACITY 8

/* The finaliser of SplitMix64. */
static uint64_t mix(uint64_t value) {
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9;
    value = (value ^ value >> 27) * 0x94D049BB133111EB;
    return value ^ value >> 31;
}

uint64_t topo_hash(uint64_t seed, const void *bytes, size_t size) {
    const unsigned char *at = bytes;
    uint64_t hash = mix(seed + size + 1), word;
    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = mix(hash ^ le64toh(word));
    }
    for (word = 0; size; size--)
        word = word << 8 | at[size - 1];
    return mix(hash ^ word);
}

/* Clients choose the keys, so they must not be able to work out which ones collide. */
static uint64_t process_seed;

__attribute__((constructor)) static void choose_seed(void) {
    const void *random = (const void *)getauxval(AT_RANDOM); // NOLINT(performance-no-int-to-ptr)
    process_seed = topo_hash(0, random, random ? 16 : 0);
}

static uint32_t hash_of(const void *key, size_t key_size) {
    return (uint32_t)topo_hash(process_seed, key, key_size);
}

/* The slot that has `key`, or the free one where it would go. */
static topo_map_entry *find(const topo_map *map, const void *key, size_t key_size, uint32_t hash) {
    size_t mask = map->capacity - 1;
    for (size_t i = hash & mask;; i = (i + 1) & mask) {
        topo_map_entry *slot = &map->slots[i];
        if (!slot->value || (slot->hash == hash && slot->key_size == key_size &&
                             memcmp(slot->key, key, key_size) == 0))
            return slot;
    }
}

static bool grow(topo_map *map) {
    topo_map larger = {.capacity = map->capacity ? map->capacity * 2 : FIRST_CAPACITY,
                       .count = map->count};
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    TOPO_MAP_FOREACH (entry, map)
        *find(&larger, entry->key, entry->key_size, entry->hash) = *entry;
    free(map->slots);
    *map = larger;
    return true;
}

void topo_map_fini(topo_map *map) {
    free(map->slots);
    *map = (topo_map){0};
}

void *topo_map_get(const topo_map *map, const void *key, size_t key_size) {
    return map->count ? find(map, key, key_size, hash_of(key, key_size))->value : NULL;
}

bool topo_map_put(topo_map *map, const void *key, size_t key_size, void *value) {
    assert(value && key_size <= UINT32_MAX);
    uint32_t hash = hash_of(key, key_size);
    bool adding = !map->count || !find(map, key, key_size, hash)->value;
    if (adding && (map->count + 1) * 4 > map->capacity * 3 && !grow(map))
        return false;
    *find(map, key, key_size, hash) = (topo_map_entry){key, value, (uint32_t)key_size, hash};
    map->count += adding;
    return true;
}

void *topo_map_remove(topo_map *map, const void *key, size_t key_size) {
    if (!map->count)
        return NULL;
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(find(map, key, key_size, hash_of(key, key_size)) - map->slots);
    void *value = map->slots[hole].value;
    if (!value)
        return NULL;
    for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        /* An entry may move back only as far as the slot that its hash names. */
        if (((i - map->slots[i].hash) & mask) >= ((i - hole) & mask)) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    }
    map->slots[hole] = (topo_map_entry){0};
    map->count--;
    return value;
}

topo_map_entry *topo_map_next(const topo_map *map, const topo_map_entry *entry) {
    for (size_t i = entry ? (size_t)(entry - map->slots) + 1 : 0; i < map->capacity; i++)
        if (map->slots[i].value)
            return &map->slots[i];
    return NULL;
}
