#include "server/membership/driver.h"

#include <stdlib.h>

#include "base/clock.h"
#include "rpc/copy.h"
#include "server/jobs/change.h"
#include "server/membership/stream.h"
#include "server/membership/watch.h"

/* Who a revision is from, where no caller asked for it. */
#define AUTHOR "topod"

static srv_storage *storage_of(const srv_driver *driver) {
    return driver->membership->jobs->storage;
}

/* ---- Effects ---- */

static void to_ops(const srv_record *records, size_t count, store_op_kind put, store_op *ops) {
    for (size_t i = 0; i < count; i++)
        ops[i] = (store_op){records[i].value ? put : STORE_DELETE, records[i].key, records[i].value,
                            records[i].size};
}

static void on_published(srv_commit *commit, const topo_error *error) {
    srv_driver *driver = TOPO_CONTAINER_OF(commit, srv_driver, publishing);
    srv_members_published(driver->members, error, srv_driver_begin(driver));
    srv_driver_end(driver);
}

static bool publish(void *user, const srv_record *records, size_t count) {
    srv_driver *driver = user;
    store_op ops[SRV_MAX_WRITES];
    to_ops(records, count, STORE_PUT_EPHEMERAL, ops);
    return srv_commit_try(&driver->publishing, storage_of(driver),
                          &(store_txn){.ops = ops, .op_count = count}, on_published, NULL);
}

typedef struct {
    srv_driver *driver;
    srv_commit commit;
    topo_arena arena;
} decision;

static void conclude(decision *self, const topo_error *error) {
    srv_members_decided(self->driver->members, error, srv_driver_begin(self->driver));
    srv_driver_end(self->driver);
    topo_arena_fini(&self->arena);
    free(self);
}

static void on_runs_written(srv_commit *commit, const topo_error *error) {
    conclude(TOPO_CONTAINER_OF(commit, decision, commit), error);
}

/* The compare on the job's head keeps a run from starting on a revision that is no longer the
 * newest, and its record from outliving a delete. */
static bool write_runs(void *user, const srv_record *records, size_t count) {
    srv_driver *driver = user;
    const srv_job *job = srv_registry_find(driver->membership->jobs->registry, driver->job);
    char head_key[SRV_KEY_SIZE];
    store_op ops[SRV_MAX_WRITES];
    store_compare compares[SRV_MAX_WRITES + 1];
    to_ops(records, count, STORE_PUT, ops);
    for (size_t i = 0; i < count; i++)
        compares[i] = (store_compare){records[i].key, records[i].version};
    compares[count] = (store_compare){srv_head_key(driver->job, head_key), job->head_version};
    decision *self = calloc(1, sizeof *self);
    if (!self ||
        !srv_commit_try(&self->commit, storage_of(driver),
                        &(store_txn){compares, count + 1, ops, count}, on_runs_written, NULL)) {
        free(self);
        return false;
    }
    self->driver = driver;
    return true;
}

static void on_assigned(void *arg, const srv_change_result *result, const topo_error *error) {
    (void)result;
    conclude(arg, error);
}

static bool assign(void *user, const srv_assignment *assignment, const char *comment) {
    srv_driver *driver = user;
    decision *self = calloc(1, sizeof *self);
    if (!self)
        return false;
    self->driver = driver;
    srv_change change = {
        .kind = SRV_CHANGE_ASSIGN,
        .job = driver->job,
        .assignment = rpc_copy_into(&assignment->base, &self->arena),
        .expected_revision = driver->snapshot->number,
        .comment = topo_arena_strdup(&self->arena, comment),
        .updated_by = AUTHOR,
    };
    topo_error error;
    if (!self->arena.failed &&
        srv_change_submit(driver->membership->jobs, &change, on_assigned, self, &error))
        return true;
    topo_arena_fini(&self->arena);
    free(self);
    return false;
}

static void on_synced(srv_sync *sync, const topo_error *error) {
    srv_driver *driver = TOPO_CONTAINER_OF(sync, srv_driver, sync);
    srv_driver_begin(driver);
    srv_members_synced(driver->members, error);
    srv_driver_end(driver);
}

static void sync_store(void *user) {
    srv_driver *driver = user;
    srv_sync_start(&driver->sync, storage_of(driver), on_synced);
}

static bool announce(void *user, uint64_t revision, uint64_t digest,
                     const Topod__V1__WatchResponse *state) {
    const srv_driver *driver = user;
    return srv_watch_announce(driver->membership, driver->job, revision, digest, state);
}

static void log_event(void *user, topo_log_level level, const char *message,
                      const topo_log_field *fields, size_t count) {
    (void)user;
    topo_log_fields(level, message, fields, count);
}

static const srv_members_effects effects = {
    .send = srv_stream_send,
    .end = srv_stream_end,
    .heard_ms = srv_stream_heard_ms,
    .publish = publish,
    .write_runs = write_runs,
    .assign = assign,
    .sync = sync_store,
    .announce = announce,
    .log = log_event,
};

/* ---- Events ---- */

static srv_time time_now(void) {
    return (srv_time){topo_monotonic_ms(), topo_unix_ms()};
}

srv_time srv_driver_begin(srv_driver *driver) {
    const srv_registry *registry = driver->membership->jobs->registry;
    const srv_job *job = srv_registry_find_name(registry, driver->job);
    srv_snapshot *newest = srv_registry_newest(registry, driver->job);
    srv_job_view view = {.state = SRV_JOB_UNKNOWN};
    if (job) {
        size_t count = job->revision_count;
        view.state = !count ? SRV_JOB_DELETED : newest ? SRV_JOB_READY : SRV_JOB_LOADING;
        view.head_version = job->head_version;
        view.revision = count ? job->revisions[count - 1]->number : job->head->last_revision;
        view.oldest_revision = count ? job->revisions[0]->number : 0;
    }
    if (newest) {
        view.compiled = newest->job;
        view.comment = newest->revision->record->job->comment;
        view.digest = newest->revision->digest;
        view.inherited =
            newest->revision->record->job->update_unix_ms < driver->membership->start_unix_ms;
    }
    srv_time now = time_now();
    if (srv_members_set_job(driver->members, &view, now) && newest && newest != driver->snapshot) {
        srv_snapshot_unref(driver->snapshot);
        driver->snapshot = srv_snapshot_ref(newest);
    }
    return now;
}

static void on_timer(uv_timer_t *timer) {
    srv_driver *driver = TOPO_CONTAINER_OF(timer, srv_driver, timer);
    driver->planned_ms = SRV_NEVER;
    if (driver->membership->draining)
        return;
    srv_members_step(driver->members, srv_driver_begin(driver));
    if (!srv_members_is_vacant(driver->members)) {
        srv_driver_end(driver);
        return;
    }
    topo_map_removes(&driver->membership->drivers, driver->job);
    srv_driver_free(driver);
}

void srv_driver_end(srv_driver *driver) {
    uint64_t due_ms =
        srv_members_is_vacant(driver->members) ? 0 : srv_members_due_ms(driver->members);
    if (driver->membership->draining || due_ms >= driver->planned_ms)
        return;
    uint64_t now_ms = topo_monotonic_ms();
    driver->planned_ms = due_ms;
    /* libuv would run a timer of 0 that is started from a timer before it polls again. */
    uv_timer_start(&driver->timer, on_timer, due_ms > now_ms ? due_ms - now_ms : 1, 0);
}

void srv_driver_tell_health(srv_driver *driver, const store_health *health) {
    bool online = health->ready && health->reachable && health->lease;
    srv_members_set_store(driver->members, online ? NULL : health->reason, health->lease,
                          srv_driver_begin(driver));
    srv_driver_end(driver);
}

/* ---- Life ---- */

srv_driver *srv_driver_open(srv_membership *membership, const char *job) {
    srv_driver *driver = topo_map_gets(&membership->drivers, job);
    const store_handle *store = membership->jobs->storage->store;
    size_t size = strlen(job) + 1;
    if (driver || !store || !(driver = calloc(1, sizeof *driver + size)))
        return driver;
    memcpy(driver->job, job, size);
    srv_members_config config = {
        .effects = &effects,
        .user = driver,
        .job = driver->job,
        .daemon_id = store_replica_id(store),
        .shared_store = store_is_shared(store),
        .host_timeout_ms = membership->options.host_timeout_ms,
        .grace_period_ms = membership->options.grace_period_ms,
        .lease_ms = membership->options.lease_ms,
    };
    driver->members = srv_members_new(&config, time_now());
    if (!driver->members || !topo_map_puts(&membership->drivers, driver->job, driver)) {
        srv_members_free(driver->members);
        free(driver);
        return NULL;
    }
    driver->membership = membership;
    driver->planned_ms = SRV_NEVER;
    uv_timer_init(&membership->jobs->runtime->uv, &driver->timer);
    uv_unref((uv_handle_t *)&driver->timer);
    srv_driver_tell_health(driver, store_get_health(store));
    return driver;
}

static void on_closed(uv_handle_t *timer) {
    free(TOPO_CONTAINER_OF(timer, srv_driver, timer));
}

void srv_driver_free(srv_driver *driver) {
    srv_members_free(driver->members);
    srv_snapshot_unref(driver->snapshot);
    uv_close((uv_handle_t *)&driver->timer, on_closed);
}

srv_driver *srv_driver_current(srv_membership *membership, const char *job, topo_error *error) {
    if (!srv_registry_revision(membership->jobs->registry, job, 0, error))
        return NULL;
    srv_driver *driver = srv_driver_open(membership, job);
    bool current = driver && srv_members_refresh(driver->members, srv_driver_begin(driver));
    if (driver)
        srv_driver_end(driver);
    if (!current)
        topo_error_set(error, TOPO_UNAVAILABLE, "job %s is being loaded; try again", job);
    return current ? driver : NULL;
}
