#include "server/store/etcd/mirror.h"

#include <stdlib.h>

#include "server/store/backend.h"

typedef struct {
    store_blob_id id;
    topo_buf bytes; /* until its record takes them */
    uint64_t chunk_count;
    bool used, marked;
} blob;

typedef struct {
    uint64_t lease;
    store_session state;
} session;

/* The value under `key`, or else a new, zeroed one of `size` bytes that begins with that key. */
static void *find_or_add(topo_map *map, const void *key, size_t key_size, size_t size) {
    void *value = topo_map_get(map, key, key_size);
    if (value || !(value = calloc(1, size)))
        return value;
    memcpy(value, key, key_size);
    if (topo_map_put(map, value, key_size, value))
        return value;
    free(value);
    return NULL;
}

/* ---- Chunks and sessions ---- */

static blob *find_blob(const store_mirror *mirror, store_blob_id id) {
    return topo_map_get(&mirror->blobs, &id, sizeof id);
}

static void free_blob(blob *gone) {
    if (gone)
        topo_buf_fini(&gone->bytes);
    free(gone);
}

static bool put_chunk(store_mirror *mirror, const store_key *key, store_bytes value,
                      topo_error *error) {
    blob *whole = find_or_add(&mirror->blobs, &key->blob, sizeof key->blob, sizeof *whole);
    if (!whole)
        return topo_fail_memory(error);
    /* Chunks are written in order. A stray one matters only if a record then fails its checks. */
    if (!whole->used && key->number == whole->chunk_count && value.len > 0 &&
        whole->bytes.size < STORE_VALUE_MAX) {
        topo_buf_append(&whole->bytes, value.data, value.len);
        whole->chunk_count++;
    }
    return !whole->bytes.failed || topo_fail_memory(error);
}

/* A blob's chunks are deleted together. */
static bool delete_chunk(store_mirror *mirror, store_blob_id id, topo_error *error) {
    blob *gone = topo_map_remove(&mirror->blobs, &id, sizeof id);
    bool used = gone && gone->used;
    free_blob(gone);
    return !used || topo_fail(error, TOPO_DATA_LOSS, "it was deleted while a record needs it");
}

static bool put_session(store_mirror *mirror, uint64_t lease, store_bytes value,
                        topo_error *error) {
    session *writer = find_or_add(&mirror->sessions, &lease, sizeof lease, sizeof *writer);
    return writer ? store_session_parse(value, &writer->state, error) : topo_fail_memory(error);
}

static bool is_garbage(const store_mirror *mirror, const blob *chunks) {
    const session *writer = topo_map_get(&mirror->sessions, &chunks->id.lease, sizeof(uint64_t));
    return mirror->loaded && !chunks->used &&
           (!writer || writer->state.attempt >= chunks->id.attempt);
}

void store_mirror_mark(store_mirror *mirror) {
    TOPO_MAP_FOREACH (slot, &mirror->blobs) {
        blob *chunks = slot->value;
        chunks->marked = is_garbage(mirror, chunks);
    }
}

size_t store_mirror_sweep(const store_mirror *mirror, store_blob_id *out, size_t most) {
    size_t count = 0;
    TOPO_MAP_FOREACH (slot, &mirror->blobs) {
        const blob *chunks = slot->value;
        if (count < most && chunks->marked && is_garbage(mirror, chunks))
            out[count++] = chunks->id;
    }
    return count;
}

/* ---- Records ---- */

/* Fills in the value of `change`, and names the chunks that it came from. */
static bool read_value(store_mirror *mirror, store_bytes bytes, store_change *change,
                       store_blob_id *source, topo_error *error) {
    store_record record;
    if (!store_record_parse(bytes, &record, error))
        return false;
    blob *chunks = record.blob.lease ? find_blob(mirror, record.blob) : NULL;
    if (record.blob.lease && (!chunks || chunks->bytes.size != record.size))
        return topo_fail(error, TOPO_DATA_LOSS, "it is damaged: some of its chunks are missing");
    change->size = (size_t)record.size;
    change->value =
        topo_arena_copy(&mirror->arena, chunks ? chunks->bytes.data : record.value, change->size);
    if (!change->value)
        return topo_fail_memory(error);
    if (store_checksum(change->key, change->value, change->size) != record.checksum)
        return topo_fail(error, TOPO_DATA_LOSS, "it is damaged: it fails its checksum");
    if (chunks) {
        topo_buf_fini(&chunks->bytes);
        chunks->used = true;
    }
    *source = record.blob;
    return true;
}

static bool change_record(store_mirror *mirror, store_bytes name, const Etcdserverpb__KeyValue *kv,
                          bool deleted, topo_error *error) {
    if (name.len == 0 || name.len > STORE_KEY_MAX || memchr(name.data, 0, name.len))
        return topo_fail(error, TOPO_DATA_LOSS, "it was not written by topod");
    store_change change = {topo_arena_copy(&mirror->arena, name.data, name.len),
                           .version = (uint64_t)kv->mod_revision};
    store_entry *entry = change.key ? store_index_add(&mirror->records, change.key) : NULL;
    if (!entry)
        return topo_fail_memory(error);
    blob *replaced = entry->blob.lease ? find_blob(mirror, entry->blob) : NULL;
    if (replaced)
        replaced->used = false;

    if (deleted)
        store_index_remove(&mirror->records, change.key);
    else if (!read_value(mirror, kv->value, &change, &entry->blob, error))
        return false;
    topo_buf_append(&mirror->changes, &change, sizeof change);
    return !mirror->changes.failed || topo_fail_memory(error);
}

/* ---- Batches ---- */

static bool change_key(store_mirror *mirror, const Etcdserverpb__KeyValue *kv, bool deleted,
                       topo_error *error) {
    store_key key = store_key_parse(mirror->root, kv->key);
    switch (key.kind) {
    case STORE_KEY_RECORD:
        return change_record(mirror, key.name, kv, deleted, error);
    case STORE_KEY_CHUNK:
        return deleted ? delete_chunk(mirror, key.blob, error)
                       : put_chunk(mirror, &key, kv->value, error);
    case STORE_KEY_SESSION:
        if (!deleted)
            return put_session(mirror, key.blob.lease, kv->value, error);
        free(topo_map_remove(&mirror->sessions, &key.blob.lease, sizeof key.blob.lease));
        return true;
    case STORE_KEY_CLOCK:
        if (mirror->loaded &&
            (deleted || kv->version <= 0 || kv->version - 1 != mirror->clock_puts))
            return topo_fail(error, TOPO_ABORTED, "it shows that the watch has missed a commit");
        mirror->clock = kv->mod_revision;
        mirror->clock_puts = kv->version;
        return true;
    default:
        return true;
    }
}

static bool take(store_mirror *mirror, const Etcdserverpb__KeyValue *kv, bool deleted,
                 topo_error *error) {
    if (kv->mod_revision > 0 ? change_key(mirror, kv, deleted, error)
                             : topo_fail(error, TOPO_DATA_LOSS, "it has no revision"))
        return true;
    topo_error_prefix(error, "cannot read %.*s in etcd", (int)TOPO_MIN(kv->key.len, STORE_KEY_MAX),
                      kv->key.len ? (const char *)kv->key.data : "");
    return false;
}

static bool deliver(store_mirror *mirror, int64_t revision, topo_error *error) {
    store_change *changes = (store_change *)(void *)mirror->changes.data;
    size_t count = store_sort_changes(changes, mirror->changes.size / sizeof *changes);
    bool ok = mirror->deliver(mirror->arg, &(store_batch){changes, count, !mirror->loaded}, error);
    topo_buf_fini(&mirror->changes);
    topo_arena_fini(&mirror->arena);
    mirror->revision = revision;
    mirror->loaded = true;
    return ok;
}

static bool give_up(store_mirror *mirror) {
    store_mirror_reset(mirror);
    return false;
}

void store_mirror_reset(store_mirror *mirror) {
    TOPO_MAP_FOREACH (slot, &mirror->blobs)
        free_blob(slot->value);
    TOPO_MAP_FOREACH (slot, &mirror->sessions)
        free(slot->value);
    topo_map_fini(&mirror->blobs);
    topo_map_fini(&mirror->sessions);
    store_index_fini(&mirror->records);
    topo_buf_fini(&mirror->changes);
    topo_arena_fini(&mirror->arena);
    *mirror = (store_mirror){mirror->root, mirror->deliver, mirror->arg};
}

bool store_mirror_list(store_mirror *mirror, const Etcdserverpb__RangeResponse *page,
                       int64_t revision, topo_error *error) {
    for (size_t i = 0; i < page->n_kvs; i++)
        if (!take(mirror, page->kvs[i], false, error))
            return give_up(mirror);
    return page->more || deliver(mirror, revision, error) || give_up(mirror);
}

static int64_t revision_of(const Etcdserverpb__Event *event) {
    return event->kv ? event->kv->mod_revision : 0;
}

bool store_mirror_apply(store_mirror *mirror, Etcdserverpb__Event *const *events, size_t count,
                        topo_error *error) {
    for (size_t i = 0; i < count; i++) {
        int64_t revision = revision_of(events[i]);
        if (!events[i]->kv || revision <= mirror->revision)
            continue;
        bool deleted = events[i]->type == ETCDSERVERPB__EVENT__EVENT_TYPE__DELETE;
        bool last = i + 1 == count || revision_of(events[i + 1]) != revision;
        if (!take(mirror, events[i]->kv, deleted, error) ||
            (last && !deliver(mirror, revision, error)))
            return give_up(mirror);
    }
    return true;
}
