/* The store's feed, into the rooms. */
#include <stdlib.h>

#include "base/clock.h"
#include "server/membership/room.h"

typedef struct {
    char job[SRV_JOB_NAME_MAX + 1];
    bool presence;
    bool own; /* this replica's presence */
} srv_key;

static const char *after(const char *text, const char *prefix) {
    size_t size = strlen(prefix);
    return strncmp(text, prefix, size) == 0 ? text + size : NULL;
}

static bool parse_key(const srv_membership *membership, const char *text, srv_key *key) {
    const char *presence = after(text, SRV_PRESENCE_PREFIX);
    const char *job = presence ? presence : after(text, SRV_RUN_PREFIX);
    size_t size = job ? strcspn(job, "/") : 0;
    if (!size || size > SRV_JOB_NAME_MAX || job[size] != (presence ? '/' : '\0'))
        return false;
    memcpy(key->job, job, size);
    key->job[size] = '\0';
    key->presence = presence != NULL;
    key->own =
        presence && after(job + size + 1, store_replica_id(membership->jobs->storage->store));
    return true;
}

static void drop_run(srv_room *room, uint64_t now_ms) {
    srv_roster_set_run(&room->roster, NULL, now_ms);
    topo_arena_fini(&room->run_arena);
    room->run_version = 0;
}

static bool check_run(const srv_run_record *record, topo_error *error) {
    if (!srv_check_format(record->format, error))
        return false;
    if (!record->run || record->run->state < SRV_RUN(RUNNING) ||
        record->run->state > SRV_RUN(FAILED))
        return topo_fail(error, TOPO_DATA_LOSS, "it has no run in a known state");
    return true;
}

static bool take_run(srv_room *room, const store_change *change, uint64_t now_ms,
                     topo_error *error) {
    topo_arena arena = {0};
    const srv_run_record *record = srv_record_decode(&topod__store__v1__run_record__descriptor,
                                                     change->value, change->size, &arena, error);
    if (!record || !check_run(record, error)) {
        topo_arena_fini(&arena);
        return false;
    }
    srv_roster_set_run(&room->roster, record, now_ms);
    topo_arena_fini(&room->run_arena);
    room->run_arena = arena;
    room->run_version = change->version;
    return true;
}

static bool take_presence(srv_room *room, const store_change *change, uint64_t now_ms,
                          topo_error *error) {
    topo_arena arena = {0};
    const srv_presence_record *record = srv_record_decode(
        &topod__store__v1__presence__descriptor, change->value, change->size, &arena, error);
    bool ok =
        record && srv_check_format(record->format, error) &&
        srv_roster_put(&room->roster, change->key, change->version, record, &arena, now_ms, error);
    topo_arena_fini(&arena);
    return ok;
}

static bool take_change(srv_room *room, const srv_key *key, const store_change *change,
                        uint64_t now_ms, topo_error *error) {
    const srv_part *part = topo_map_gets(&room->roster.parts, change->key);
    uint64_t version = !key->presence ? room->run_version : part ? part->version : 0;
    if (change->value && version == change->version)
        return true;
    srv_room_wake(room);
    if (change->value)
        return (key->presence ? take_presence : take_run)(room, change, now_ms, error);
    if (key->presence)
        srv_roster_remove(&room->roster, change->key, now_ms);
    else
        drop_run(room, now_ms);
    return true;
}

/* Takes the changes to this replica's presence, or all the others. */
static bool take_changes(srv_membership *membership, const store_batch *batch, bool own,
                         uint64_t now_ms, topo_error *error) {
    for (size_t i = 0; i < batch->count; i++) {
        srv_key key;
        if (!parse_key(membership, batch->changes[i].key, &key) || key.own != own)
            continue;
        srv_room *room = srv_room_open(membership, key.job);
        if (!room)
            return topo_fail_memory(error);
        if (!take_change(room, &key, &batch->changes[i], now_ms, error)) {
            topo_error_prefix(error, "record %s", batch->changes[i].key);
            return false;
        }
    }
    return true;
}

static int compare_to_change(const void *key, const void *change) {
    return strcmp(key, ((const store_change *)change)->key);
}

static bool lists(const store_batch *batch, const char *key) {
    return batch->count &&
           bsearch(key, batch->changes, batch->count, sizeof *batch->changes, compare_to_change);
}

static const srv_part *first_unlisted(const srv_room *room, const store_batch *batch) {
    TOPO_MAP_FOREACH (entry, &room->roster.parts) {
        const srv_part *part = entry->value;
        if (!lists(batch, part->key))
            return part;
    }
    return NULL;
}

static void drop_unlisted(srv_room *room, const store_batch *batch, uint64_t now_ms) {
    for (const srv_part *part; (part = first_unlisted(room, batch));)
        srv_roster_remove(&room->roster, part->key, now_ms);
    if (room->run_version && !lists(batch, room->run_key))
        drop_run(room, now_ms);
    if (room->roster.stale)
        srv_room_wake(room);
}

/* A resync does not say which claim reached the store first. This replica's own are taken last, so
 * that two replicas may both refuse a host, but never both admit it. */
bool srv_membership_feed(srv_membership *membership, const store_batch *batch, topo_error *error) {
    uint64_t now_ms = topo_monotonic_ms();
    if (!take_changes(membership, batch, false, now_ms, error) ||
        !take_changes(membership, batch, true, now_ms, error))
        return false;
    if (batch->resync) {
        TOPO_MAP_FOREACH (entry, &membership->rooms)
            drop_unlisted(entry->value, batch, now_ms);
    }
    return true;
}
