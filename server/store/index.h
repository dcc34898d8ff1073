/* What a store remembers of each key that the feed has delivered: not its value, but enough to
 * judge a compare and to know what a change replaces. All zeros is an empty index. */
#pragma once

#include "base/list.h"
#include "base/map.h"

/* Names the chunks that hold one large value in etcd. All zeros: there are none. */
typedef struct {
    uint64_t lease;   /* of the writer */
    uint64_t attempt; /* counted by the writer */
    uint64_t op;      /* the put's place in its transaction */
} store_blob_id;

typedef struct {
    uint64_t version;   /* SQLite only */
    bool ephemeral;     /* SQLite only */
    store_blob_id blob; /* etcd only */
    topo_list family;   /* a ring of the keys that are alike up to their second slash */
    char key[];
} store_entry;

typedef struct {
    topo_map entries;  /* of store_entry */
    topo_map families; /* "job/chat/" -> one of its entries */
} store_index;

/* Leaves the index empty and usable. */
void store_index_fini(store_index *index);

store_entry *store_index_find(const store_index *index, const char *key);

/* The entry of `key`; a zeroed one if it had none. NULL if out of memory. */
TOPO_MUST_USE store_entry *store_index_add(store_index *index, const char *key);

/* Harmless for an absent key. */
void store_index_remove(store_index *index, const char *key);

/* Visits the entries whose keys start with `prefix`. If that has two slashes, it looks at few
 * others.
 */
void store_index_each(const store_index *index, const char *prefix,
                      void (*visit)(const store_entry *entry, void *arg), void *arg);
