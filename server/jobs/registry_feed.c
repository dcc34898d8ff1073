/* Taking the store's feed into the registry.
 *
 * A batch is in key order, so each job's changes are one run: its head, then its revisions. A job
 * is updated whole or not at all, so after a failure each is still a state that the store once had,
 * and the resync that follows repairs the rest.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "server/jobs/records.h"
#include "server/jobs/registry_entry.h"

static srv_entry *entry_for(srv_registry *registry, const char *name) {
    srv_entry *entry = topo_map_gets(&registry->entries, name);
    if (entry)
        return entry;
    size_t size = strlen(name) + 1;
    entry = calloc(1, sizeof *entry + size);
    if (!entry)
        return NULL;
    entry->job.name = memcpy(entry->name, name, size);
    if (topo_map_puts(&registry->entries, entry->name, entry))
        return entry;
    free(entry);
    return NULL;
}

/* The revision that these bytes are: one already in memory, if there is one. */
static srv_revision *revision_from(const srv_registry *registry, const srv_entry *entry,
                                   uint64_t number, const store_change *change, topo_error *error) {
    const srv_snapshot *expected = topo_map_gets(&registry->expected, entry->name);
    srv_revision *known[] = {topo_map_get(&entry->stored, &number, sizeof number),
                             expected ? expected->revision : NULL};
    uint64_t digest = topo_hash(0, change->value, change->size);
    for (size_t i = 0; i < TOPO_COUNT(known); i++)
        if (known[i] && known[i]->number == number && known[i]->digest == digest)
            return srv_revision_ref(known[i]);
    return srv_revision_decode(entry->name, number, change->value, change->size, error);
}

static bool take_revision(srv_registry *registry, srv_entry *entry, uint64_t number,
                          const store_change *change, topo_error *error) {
    srv_revision *revision = NULL;
    if (change->value && !(revision = revision_from(registry, entry, number, change, error)))
        return false;
    srv_revision_unref(topo_map_remove(&entry->stored, &number, sizeof number));
    if (!revision || topo_map_put(&entry->stored, &revision->number, sizeof number, revision))
        return true;
    srv_revision_unref(revision);
    return topo_fail_memory(error);
}

/* Fills in `job` from a head and the revisions that it lists. It takes no references. */
static bool read_head(const srv_entry *entry, const store_change *change, topo_arena *arena,
                      srv_job *job, topo_error *error) {
    job->head = srv_head_decode(change->value, change->size, arena, error);
    if (!job->head) {
        topo_error_prefix(error, "job %s", entry->name);
        return false;
    }
    job->head_version = change->version;
    job->revision_count = job->head->n_revisions;
    job->revisions = TOPO_ARENA_NEW(arena, srv_revision *, job->revision_count);
    if (!job->revisions)
        return topo_fail_memory(error);
    for (size_t i = 0; i < job->revision_count; i++) {
        uint64_t number = job->head->revisions[i];
        job->revisions[i] = topo_map_get(&entry->stored, &number, sizeof number);
        if (!job->revisions[i])
            return topo_fail(error, TOPO_DATA_LOSS,
                             "the store has lost revision %" PRIu64 " of job %s; restore a backup",
                             number, entry->name);
    }
    return true;
}

/* `change` is NULL, or a delete, for a head that is gone. */
static bool take_head(srv_registry *registry, srv_entry *entry, const store_change *change,
                      topo_error *error) {
    uint64_t version = change && change->value ? change->version : 0;
    if (version == entry->job.head_version)
        return true;
    srv_job job = {.name = entry->name};
    topo_arena arena = {0};
    srv_view *view = srv_view_new(entry->name);
    if (!view)
        return topo_fail_memory(error);
    if (version && !read_head(entry, change, &arena, &job, error)) {
        topo_arena_fini(&arena);
        srv_view_unref(view);
        return false;
    }
    for (size_t i = 0; i < job.revision_count; i++)
        srv_revision_ref(job.revisions[i]);
    for (size_t i = 0; i < entry->job.revision_count; i++)
        srv_revision_unref(entry->job.revisions[i]);
    topo_arena_fini(&entry->head_arena);
    entry->head_arena = arena;
    registry->counts.live += (size_t)(job.revision_count > 0) - (entry->job.revision_count > 0);
    registry->counts.deleted += (size_t)srv_job_is_deleted(&job) - srv_job_is_deleted(&entry->job);
    entry->job = job;
    srv_entry_changed(registry, entry, view);
    return true;
}

/* After a resync: drops the revisions that it did not have. A removal can move other entries, so
 * the walk then starts again; there are seldom any. */
static void drop_unseen_revisions(srv_entry *entry, const store_change *changes, size_t count) {
    for (topo_map_entry *at = topo_map_next(&entry->stored, NULL); at;) {
        srv_revision *revision = at->value;
        char key[SRV_KEY_SIZE];
        srv_revision_key(entry->name, revision->number, key);
        size_t low = 0, high = count;
        while (low < high) {
            size_t middle = (low + high) / 2;
            if (strcmp(changes[middle].key, key) < 0)
                low = middle + 1;
            else
                high = middle;
        }
        if (low == count || strcmp(changes[low].key, key) != 0) {
            srv_revision_unref(topo_map_remove(&entry->stored, at->key, at->key_size));
            at = NULL;
        }
        at = topo_map_next(&entry->stored, at);
    }
}

/* Takes the changes at the front of `changes` that are to `entry`, and says how many they were. */
static bool take_run(srv_registry *registry, srv_entry *entry, const store_change *changes,
                     size_t *count, bool resync, topo_error *error) {
    const store_change *head = NULL;
    size_t taken = 0;
    for (; taken < *count; taken++) {
        char name[SRV_JOB_NAME_MAX + 1];
        uint64_t number;
        if (!srv_parse_key(changes[taken].key, name, &number))
            continue;
        if (strcmp(name, entry->name) != 0)
            break;
        if (!number)
            head = &changes[taken];
        else if (!take_revision(registry, entry, number, &changes[taken], error))
            return false;
    }
    *count = taken;
    if (resync) {
        entry->seen_in = registry->resyncs;
        drop_unseen_revisions(entry, changes, taken);
    }
    return head || resync ? take_head(registry, entry, head, error) : true;
}

static bool drop_if_empty(srv_registry *registry, srv_entry *entry) {
    if (entry->job.head || entry->stored.count)
        return false;
    topo_map_removes(&registry->entries, entry->name);
    srv_entry_free(entry);
    return true;
}

/* A removal can move an entry to where the walk has been, so it is repeated until it removes none.
 */
static bool drop_unseen_entries(srv_registry *registry, topo_error *error) {
    for (bool removed = true; removed;) {
        removed = false;
        for (topo_map_entry *at = topo_map_next(&registry->entries, NULL); at;
             at = topo_map_next(&registry->entries, at)) {
            srv_entry *entry = at->value;
            size_t none = 0;
            if (entry->seen_in != registry->resyncs &&
                !take_run(registry, entry, NULL, &none, true, error))
                return false;
            removed |= drop_if_empty(registry, entry);
        }
    }
    return true;
}

bool srv_registry_feed(srv_registry *registry, const store_batch *batch, topo_error *error) {
    registry->resyncs += batch->resync;
    for (size_t at = 0; at < batch->count;) {
        char name[SRV_JOB_NAME_MAX + 1];
        uint64_t number;
        size_t count = 1;
        if (srv_parse_key(batch->changes[at].key, name, &number)) {
            srv_entry *entry = entry_for(registry, name);
            if (!entry)
                return topo_fail_memory(error);
            count = batch->count - at;
            if (!take_run(registry, entry, batch->changes + at, &count, batch->resync, error))
                return false;
            drop_if_empty(registry, entry);
        }
        at += count;
    }
    return !batch->resync || drop_unseen_entries(registry, error);
}
