/* Turns etcd's keys and events into the feed's batches. It does no I/O.
 *
 * Chunks are held until their record comes. The clock's count of puts shows whether a commit has
 * been skipped. After any failure the mirror is not `loaded`, and must be given a new listing.
 */
#pragma once

#include "base/buf.h"
#include "etcd/etcd.pb-c.h"
#include "server/store/etcd/layout.h"
#include "server/store/store.h"

typedef struct {
    const char *root;
    bool (*deliver)(void *arg, const store_batch *batch, topo_error *error);
    void *arg;

    bool loaded;
    int64_t revision;   /* of etcd, up to which it is complete */
    int64_t clock;      /* the revision of the last commit; 0 for none */
    int64_t clock_puts; /* how many there have been */
    store_index records;
    topo_map blobs, sessions;

    /* The batch that is being put together. */
    topo_buf changes;
    topo_arena arena;
} store_mirror;

/* Forgets everything but the first three fields, and frees it. A listing may then begin. */
void store_mirror_reset(store_mirror *mirror);

/* Takes the next page of a listing, in key order. The last one is delivered as a resync. */
TOPO_MUST_USE bool store_mirror_list(store_mirror *mirror, const Etcdserverpb__RangeResponse *page,
                                     int64_t revision, topo_error *error);

/* Delivers a batch for each new revision among `events`. */
TOPO_MUST_USE bool store_mirror_apply(store_mirror *mirror, Etcdserverpb__Event *const *events,
                                      size_t count, topo_error *error);

/* Chunks are garbage once no record names them and their attempt can no longer happen. A lost event
 * could make them look so, which is why it takes two steps: mark, then prove the mirror complete
 * by a read of the clock, and then sweep, which lists at most `most` that are garbage still. */
void store_mirror_mark(store_mirror *mirror);
size_t store_mirror_sweep(const store_mirror *mirror, store_blob_id *out, size_t most);
