/* The SQLite store. Compares are judged on the loop, against an index; a thread of its own does the
 * writing, one task at a time.
 *
 * Whenever the index and the file may disagree (a write failed and yet is in the file, memory ran
 * out, the listener refused a batch) the way back is the same: reload the file, drop the ephemeral
 * keys as a lost lease would, and resync.
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/mailbox.h"
#include "base/priority.h"
#include "server/store/backend.h"
#include "server/store/database.h"
#include "server/store/index.h"

#define RELOAD_RETRY_MS 1000

typedef struct sqlite_store sqlite_store;
typedef void (*task_fn)(sqlite_store *store);

struct sqlite_store {
    store_handle base;
    store_index index;
    uint64_t version; /* the last that was given out */
    uint64_t leases;
    store_batch batch; /* of the running commit */
    uv_timer_t retry;

    uv_thread_t thread;
    uv_sem_t has_task;
    topo_mailbox mailbox;
    topo_message message;
    task_fn task; /* runs on the thread; NULL ends it */
    task_fn then; /* runs on the loop afterwards; NULL while the thread is idle */

    /* These are the thread's while it has a task. */
    store_database database;
    store_change *writes;
    size_t write_count;
    store_contents contents;
    bool ok;
    bool in_doubt; /* a write failed, and may be in the file */
    topo_error error;
};

static sqlite_store *from_base(store_handle *base) {
    return TOPO_CONTAINER_OF(base, sqlite_store, base);
}

/* ---- The thread ---- */

static void stop(sqlite_store *store);

static void on_task_done(topo_message *message) {
    sqlite_store *store = TOPO_CONTAINER_OF(message, sqlite_store, message);
    task_fn then = store->then;
    store->then = NULL;
    then(store);
    if (store->base.backend_closing && !store->then)
        stop(store);
}

static void work(void *arg) {
    sqlite_store *store = arg;
    /* Above all SIGXFSZ, so that a write past `ulimit -f` fails instead of killing the daemon. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_setname_np(pthread_self(), "topod-store");
    topo_priority_background();
    for (uv_sem_wait(&store->has_task); store->task; uv_sem_wait(&store->has_task)) {
        store->task(store);
        topo_mailbox_post(&store->mailbox, &store->message, on_task_done);
    }
}

static void run(sqlite_store *store, task_fn task, task_fn then) {
    store->task = task;
    store->then = then;
    uv_sem_post(&store->has_task);
}

static void end_thread(sqlite_store *store) {
    run(store, NULL, NULL);
    uv_thread_join(&store->thread);
    uv_sem_destroy(&store->has_task);
}

static void write_task(sqlite_store *store) {
    store->ok = store_database_write(&store->database, store->writes, store->write_count,
                                     store->version, &store->error);
    uint64_t found;
    store->in_doubt = !store->ok && (!store_database_version(&store->database, &found, NULL) ||
                                     found == store->version);
}

static void load_task(sqlite_store *store) {
    store->ok = store_database_load(&store->database, &store->contents, &store->error);
    /* What a failed fsync left in the file counts only once a later commit has been synced. */
    if (store->ok && store->in_doubt) {
        store->ok = store_database_write(&store->database, store->contents.records, 0,
                                         store->contents.version + 1, &store->error);
        store->in_doubt = !store->ok;
    }
}

/* ---- Loading ---- */

static bool resync(sqlite_store *store) {
    const store_contents *contents = &store->contents;
    store_index_fini(&store->index);
    for (size_t i = 0; i < contents->count; i++) {
        store_entry *entry = store_index_add(&store->index, contents->records[i].key);
        if (!entry)
            return topo_fail_memory(&store->error);
        entry->version = contents->records[i].version;
    }
    store_batch batch = {contents->records, contents->count, .resync = true};
    return store_feed(&store->base, &batch, &store->error);
}

static void on_retry(uv_timer_t *timer);

static void on_loaded(sqlite_store *store) {
    bool ok = store->ok && resync(store);
    bool landed = store->contents.version == store->version;
    store->version = TOPO_MAX(store->version, store->contents.version + 1);
    topo_arena_fini(&store->contents.arena);
    store->contents = (store_contents){0};

    if (ok) {
        store_set_health(&store->base, NULL, ++store->leases);
    } else {
        store_set_health(&store->base, store->error.message, 0);
        uv_timer_start(&store->retry, on_retry, RELOAD_RETRY_MS, 0);
    }
    if (!store->base.running)
        return;
    if (ok && landed)
        store_finish_commit(&store->base, STORE_OK, "");
    else
        store_finish_commit(&store->base, ok ? STORE_UNAVAILABLE : STORE_UNKNOWN,
                            store->error.message);
}

static void on_retry(uv_timer_t *timer) {
    run(timer->data, load_task, on_loaded);
}

/* The file was loaded while opening, so that its faults would be the opener's to report. */
static void on_first_turn(uv_timer_t *timer) {
    on_loaded(timer->data);
}

/* ---- Committing ---- */

static bool is_ephemeral(const store_txn *txn, const char *key) {
    for (const store_op *op = txn->ops; op < txn->ops + txn->op_count; op++)
        if (op->kind == STORE_PUT_EPHEMERAL && op->key == key)
            return true;
    return false;
}

static bool deliver(sqlite_store *store) {
    for (size_t i = 0; i < store->batch.count; i++) {
        const store_change *change = &store->batch.changes[i];
        if (!change->value) {
            store_index_remove(&store->index, change->key);
            continue;
        }
        store_entry *entry = store_index_add(&store->index, change->key);
        if (!entry)
            return topo_fail_memory(&store->error);
        entry->version = change->version;
        entry->ephemeral = is_ephemeral(&store->base.running->txn, change->key);
    }
    return store_feed(&store->base, &store->batch, &store->error);
}

static void on_written(sqlite_store *store) {
    if (store->ok && deliver(store)) {
        store_finish_commit(&store->base, STORE_OK, "");
        return;
    }
    topo_log(TOPO_LOG_ERROR, "a commit failed: %s", store->error.message);
    if (store->ok || store->in_doubt)
        run(store, load_task, on_loaded);
    else
        store_finish_commit(&store->base,
                            store->error.code == TOPO_RESOURCE_EXHAUSTED ? STORE_FULL
                                                                         : STORE_UNAVAILABLE,
                            store->error.message);
}

typedef struct {
    const sqlite_store *store;
    store_change *out; /* or NULL */
    size_t count;
} deletions;

static void add_deletion(const store_entry *entry, void *arg) {
    deletions *list = arg;
    const sqlite_store *store = list->store;
    if (list->out)
        list->out[list->count] = (store_change){
            topo_arena_strdup(&store->base.running->arena, entry->key), .version = store->version};
    list->count++;
}

/* Lists the keys that `op` changes, or only counts them if `out` is NULL. */
static size_t expand(const sqlite_store *store, const store_op *op, store_change *out) {
    if (op->kind != STORE_DELETE_PREFIX) {
        if (op->kind == STORE_DELETE && !store_index_find(&store->index, op->key))
            return 0;
        if (out)
            *out = (store_change){op->key, op->value, op->size, store->version};
        return 1;
    }
    deletions list = {store, out};
    store_index_each(&store->index, op->key, add_deletion, &list);
    return list.count;
}

/* Works out the batch for the feed, and the part of it that concerns the file. */
static bool plan(sqlite_store *store) {
    const store_txn *txn = &store->base.running->txn;
    topo_arena *arena = &store->base.running->arena;
    size_t most = 0, count = 0;
    for (size_t i = 0; i < txn->op_count; i++)
        most += expand(store, &txn->ops[i], NULL);
    store_change *changes = TOPO_ARENA_NEW(arena, store_change, most);
    store->writes = TOPO_ARENA_NEW(arena, store_change, most);
    if (!changes || !store->writes)
        return false;
    for (size_t i = 0; i < txn->op_count; i++)
        count += expand(store, &txn->ops[i], changes + count);
    if (arena->failed)
        return false;
    store->batch = (store_batch){changes, store_sort_changes(changes, count)};

    store->write_count = 0;
    for (const store_change *change = changes; change < changes + store->batch.count; change++) {
        const store_entry *old = store_index_find(&store->index, change->key);
        if (change->value && !is_ephemeral(txn, change->key))
            store->writes[store->write_count++] = *change;
        else if (old && !old->ephemeral)
            store->writes[store->write_count++] = (store_change){.key = change->key};
    }
    return true;
}

static bool compares_hold(const sqlite_store *store, const store_txn *txn) {
    for (size_t i = 0; i < txn->compare_count; i++) {
        const store_entry *entry = store_index_find(&store->index, txn->compares[i].key);
        if ((entry ? entry->version : 0) != txn->compares[i].version)
            return false;
    }
    return true;
}

static void sqlite_commit(store_handle *base) {
    sqlite_store *store = from_base(base);
    store->version++;
    if (!compares_hold(store, &base->running->txn)) {
        store_finish_commit(base, STORE_CONFLICT, STORE_BEATEN);
    } else if (!plan(store)) {
        store_finish_commit(base, STORE_UNAVAILABLE, "out of memory");
    } else if (store->write_count > 0) {
        run(store, write_task, on_written);
    } else {
        store->ok = true;
        on_written(store);
    }
}

static void sqlite_sync(store_handle *base) {
    store_finish_waiters(&base->waiters, STORE_OK, "");
}

/* ---- Opening and closing ---- */

static void on_retry_closed(uv_handle_t *timer) {
    sqlite_store *store = timer->data;
    store_finish_close(&store->base);
}

static void stop(sqlite_store *store) {
    end_thread(store);
    topo_mailbox_close(&store->mailbox);
    uv_close((uv_handle_t *)&store->retry, on_retry_closed);
}

static void sqlite_close(store_handle *base) {
    if (!from_base(base)->then)
        stop(from_base(base));
}

static void sqlite_free(store_handle *base) {
    sqlite_store *store = from_base(base);
    store_database_close(&store->database);
    topo_arena_fini(&store->contents.arena);
    store_index_fini(&store->index);
    free(store);
}

static bool start(sqlite_store *store, uv_loop_t *loop, topo_error *error) {
    int status = uv_sem_init(&store->has_task, 0);
    if (status == 0 && (status = uv_thread_create(&store->thread, work, store)) != 0)
        uv_sem_destroy(&store->has_task);
    if (status != 0)
        return topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "cannot start the store's thread: %s",
                         uv_strerror(status));
    if (topo_mailbox_init(&store->mailbox, loop, error))
        return true;
    end_thread(store);
    return false;
}

store_handle *store_open_sqlite(uv_loop_t *loop, const store_sqlite_config *config,
                                const store_listener *listener, topo_error *error) {
    static const store_backend backend = {
        .commit = sqlite_commit, .sync = sqlite_sync, .close = sqlite_close, .free = sqlite_free};
    sqlite_store *store = calloc(1, sizeof *store);
    if (!store) {
        (void)topo_fail_memory(error);
        return NULL;
    }
    if (!store_database_open(&store->database, config->directory, error)) {
        free(store);
        return NULL;
    }
    store->ok = store_database_load(&store->database, &store->contents, error);
    if (!store->ok || !start(store, loop, error)) {
        sqlite_free(&store->base);
        return NULL;
    }
    store_init(&store->base, &backend, loop, listener);
    uv_timer_init(loop, &store->retry);
    store->retry.data = store;
    uv_timer_start(&store->retry, on_first_turn, 0, 0);
    return &store->base;
}
