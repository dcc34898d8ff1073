#include "tests/unit/store/replica.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"

#define PATIENCE_MS 60000

const char *test_etcd_url;

static uv_loop_t loop;
static uv_timer_t alarm_clock;
static uint64_t began_ms;
static char parent[64], place[512];

/* ---- The place ---- */

/* Ends a turn that would sleep on though its test has what it was waiting for. */
static void on_alarm(uv_timer_t *timer) {
    (void)timer;
}

int test_place_setup(void **state) {
    (void)state;
    snprintf(parent, sizeof parent, "/tmp/topod-store-XXXXXX");
    assert_non_null(mkdtemp(parent));
    snprintf(place, sizeof place, "%s%s/new/data", test_etcd_url ? test_etcd_url : "", parent);
    assert_int_equal(uv_loop_init(&loop), 0);
    uv_timer_init(&loop, &alarm_clock);
    uv_timer_start(&alarm_clock, on_alarm, 5, 5);
    began_ms = topo_monotonic_ms();
    return 0;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *at) {
    (void)status, (void)kind, (void)at;
    return remove(path);
}

int test_place_teardown(void **state) {
    (void)state;
    uv_unref((uv_handle_t *)&alarm_clock);
    RUN_UNTIL(!uv_loop_alive(&loop));
    uv_close((uv_handle_t *)&alarm_clock, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&loop), 0);
    return nftw(parent, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

const char *test_folder(void) {
    return place;
}

const char *test_file(const char *name) {
    static char path[sizeof place + 64];
    snprintf(path, sizeof path, "%s/%s", place, name);
    return path;
}

void test_turn(void) {
    assert_true(topo_monotonic_ms() - began_ms < PATIENCE_MS);
    uv_run(&loop, UV_RUN_ONCE);
}

/* ---- The feed ---- */

static void forget(test_replica *replica) {
    TOPO_MAP_FOREACH (slot, &replica->records)
        free(slot->value);
    topo_map_fini(&replica->records);
}

static void remember(test_replica *replica, const store_change *change) {
    size_t key_size = strlen(change->key) + 1;
    test_record *record = calloc(1, sizeof *record + key_size + change->size + 1);
    assert_non_null(record);
    *record = (test_record){change->version, change->size, record->key + key_size};
    memcpy(record->key, change->key, key_size);
    memcpy(record->value, change->value, change->size);
    assert_true(topo_map_puts(&replica->records, record->key, record));
}

static bool on_feed(void *arg, const store_batch *batch, topo_error *error) {
    test_replica *replica = arg;
    if (replica->refusals > 0 && replica->refusals--)
        return topo_fail(error, TOPO_INTERNAL, "the listener says no");
    assert_true(batch->resync || (replica->resyncs > 0 && batch->count > 0));
    if (batch->resync)
        forget(replica);
    for (size_t i = 0; i < batch->count; i++) {
        const store_change *change = &batch->changes[i];
        assert_true(i == 0 || strcmp(batch->changes[i - 1].key, change->key) < 0);
        assert_true(change->version > test_version(replica, change->key));
        test_record *old = topo_map_removes(&replica->records, change->key);
        assert_true(old || change->value);
        free(old);
        if (change->value)
            remember(replica, change);
    }
    replica->batches++;
    replica->resyncs += batch->resync;
    replica->last_batch_size = batch->count;
    return true;
}

const char *test_value(const test_replica *replica, const char *key) {
    const test_record *record = topo_map_gets(&replica->records, key);
    return record ? record->value : "(absent)";
}

uint64_t test_version(const test_replica *replica, const char *key) {
    const test_record *record = topo_map_gets(&replica->records, key);
    return record ? record->version : 0;
}

/* ---- Calls ---- */

bool test_try_open(test_replica *replica, topo_error *error) {
    *replica = (test_replica){0};
    store_listener listener = {.feed = on_feed, .arg = replica};
    replica->store =
        test_etcd_url ? store_open_etcd(&loop, &(store_etcd_config){.url = place}, &listener, error)
                      : store_open_sqlite(&loop, &(store_sqlite_config){place}, &listener, error);
    if (!replica->store)
        return false;
    assert_false(store_get_health(replica->store)->ready);
    RUN_UNTIL(store_get_health(replica->store)->lease != 0);
    return true;
}

void test_open(test_replica *replica) {
    topo_error error;
    if (!test_try_open(replica, &error))
        fail_msg("%s", error.message);
}

static void on_closed(void *arg) {
    ((test_replica *)arg)->store = NULL;
}

void test_close(test_replica *replica) {
    store_close(replica->store, on_closed, replica);
    RUN_UNTIL(!replica->store);
    forget(replica);
}

static void on_committed(void *arg, store_outcome outcome, const char *message) {
    test_result *result = arg;
    assert_false(result->done);
    assert_true((outcome == STORE_OK) == (*message == '\0'));
    result->done = true;
    result->outcome = outcome;
    snprintf(result->message, sizeof result->message, "%s", message);
}

static void on_synced(store_waiter *waiter, store_outcome outcome, const char *message) {
    on_committed(TOPO_CONTAINER_OF(waiter, test_result, waiter), outcome, message);
}

void test_begin_commit(test_replica *replica, store_txn txn, test_result *result) {
    topo_error error;
    result->done = false;
    if (!store_commit(replica->store, &txn, on_committed, result, &error))
        fail_msg("%s", error.message);
    assert_false(result->done);
}

void test_begin_sync(test_replica *replica, test_result *result) {
    result->done = false;
    store_sync(replica->store, &result->waiter, on_synced);
    assert_false(result->done);
}

const test_result *test_commit(test_replica *replica, store_txn txn) {
    static test_result result;
    test_begin_commit(replica, txn, &result);
    RUN_UNTIL(result.done);
    return &result;
}

void test_sync(test_replica *replica) {
    static test_result result;
    test_begin_sync(replica, &result);
    RUN_UNTIL(result.done);
    assert_string_equal(result.message, "");
}

char *test_bytes(uint64_t seed, size_t size) {
    char *bytes = malloc(size + sizeof seed);
    assert_non_null(bytes);
    for (size_t at = 0; at < size; at += sizeof seed)
        memcpy(bytes + at, &(uint64_t){test_random(&seed, UINT64_MAX)}, sizeof seed);
    return bytes;
}
