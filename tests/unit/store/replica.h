/* A store under test, with the memory that its feed has built. All replicas share one loop. */
#pragma once

#include "base/map.h"
#include "server/store/store.h"
#include "tests/unit/test.h"

typedef struct {
    uint64_t version;
    size_t size;
    char *value; /* followed by a NUL */
    char key[];
} test_record;

typedef struct {
    store_handle *store;
    topo_map records;
    size_t batches, resyncs, last_batch_size;
    int refusals; /* how many of the next batches to refuse */
} test_replica;

typedef struct {
    store_waiter waiter;
    store_outcome outcome;
    bool done;
    char message[TOPO_ERROR_MAX + 1];
} test_result;

/* Tests run on etcd at this URL, each under a prefix of its own, or on SQLite if it is NULL. */
extern const char *test_etcd_url;

/* cmocka's set-up and tear-down: a new, empty place for a store. */
int test_place_setup(void **state);
int test_place_teardown(void **state);
#define STORE_TEST(name)                                                                           \
    cmocka_unit_test_setup_teardown(name, test_place_setup, test_place_teardown)

/* The folder of the SQLite store, and a file in it. The latter lasts until the next call. */
const char *test_folder(void);
const char *test_file(const char *name);

/* Opens the place. On success it waits until the replica has its lease. */
bool test_try_open(test_replica *replica, topo_error *error);
void test_open(test_replica *replica);
void test_close(test_replica *replica);

/* One turn of the loop. It fails the test once that has taken far too long. */
void test_turn(void);
#define RUN_UNTIL(condition)                                                                       \
    while (!(condition))                                                                           \
    test_turn()

void test_begin_commit(test_replica *replica, store_txn txn, test_result *result);
void test_begin_sync(test_replica *replica, test_result *result);

/* These two wait. The result lasts until the next call. */
const test_result *test_commit(test_replica *replica, store_txn txn);
void test_sync(test_replica *replica);

#define OPS(...)                                                                                   \
    .ops = (store_op[]){__VA_ARGS__}, .op_count = TOPO_COUNT(((store_op[]){__VA_ARGS__}))
#define IF(key, version) .compares = &(store_compare){key, version}, .compare_count = 1
#define PUT(key, text) ((store_op){STORE_PUT, key, text, strlen(text)})
#define PUT_EPHEMERAL(key, text) ((store_op){STORE_PUT_EPHEMERAL, key, text, strlen(text)})
#define COMMIT(replica, ...) (test_commit(replica, (store_txn){__VA_ARGS__})->outcome)
#define MUST_COMMIT(replica, ...) assert_int_equal(COMMIT(replica, __VA_ARGS__), STORE_OK)

/* "(absent)" and 0 for a key that the replica does not have. */
const char *test_value(const test_replica *replica, const char *key);
uint64_t test_version(const test_replica *replica, const char *key);

/* Seeded bytes, for the caller to free. */
char *test_bytes(uint64_t seed, size_t size);
