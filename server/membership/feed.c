/* The store's feed, to the jobs' machines. */
#include <stdlib.h>

#include "server/membership/driver.h"

static const char *after(const char *text, const char *prefix) {
    size_t size = strlen(prefix);
    return strncmp(text, prefix, size) == 0 ? text + size : NULL;
}

/* Whether `key` is a job's run or presence, and whether it is this daemon's `own` presence. */
static bool parse_key(const srv_membership *membership, const char *key,
                      char job[SRV_JOB_NAME_MAX + 1], bool *own) {
    const char *presence = after(key, SRV_PRESENCE_PREFIX);
    const char *name = presence ? presence : after(key, SRV_RUN_PREFIX);
    size_t size = name ? strcspn(name, "/") : 0;
    if (!size || size > SRV_JOB_NAME_MAX || (presence && name[size] != '/'))
        return false;
    memcpy(job, name, size);
    job[size] = '\0';
    *own = presence && after(name + size + 1, store_replica_id(membership->jobs->storage->store));
    return true;
}

/* Takes the changes to this daemon's presence, or all the others. */
static bool take_changes(srv_membership *membership, const store_batch *batch, bool own,
                         topo_error *error) {
    for (const store_change *change = batch->changes; change < batch->changes + batch->count;
         change++) {
        char job[SRV_JOB_NAME_MAX + 1];
        bool is_own;
        if (!parse_key(membership, change->key, job, &is_own) || is_own != own)
            continue;
        srv_driver *driver = srv_driver_open(membership, job);
        if (!driver)
            return topo_fail_memory(error);
        srv_record record = {change->key, change->value, change->size, change->version};
        bool taken = srv_members_take(driver->members, &record, srv_driver_begin(driver), error);
        srv_driver_end(driver);
        if (!taken) {
            topo_error_prefix(error, "record %s", change->key);
            return false;
        }
    }
    return true;
}

static int compare_to_change(const void *key, const void *change) {
    return strcmp(key, ((const store_change *)change)->key);
}

static bool lists(const void *arg, const char *key) {
    const store_batch *batch = arg;
    return batch->count &&
           bsearch(key, batch->changes, batch->count, sizeof *batch->changes, compare_to_change);
}

bool srv_membership_feed(srv_membership *membership, const store_batch *batch, topo_error *error) {
    if (batch->count && (!take_changes(membership, batch, false, error) ||
                         !take_changes(membership, batch, true, error)))
        return false;
    if (!batch->resync)
        return true;
    TOPO_MAP_FOREACH (entry, &membership->drivers) {
        srv_driver *driver = entry->value;
        srv_members_prune(driver->members, lists, batch, srv_driver_begin(driver));
        srv_driver_end(driver);
    }
    return true;
}
