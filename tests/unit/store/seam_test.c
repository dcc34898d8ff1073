/* What store.h promises, of both stores. With the argument etcd://HOST:PORT it runs on that etcd.
 */
#include <stdio.h>
#include <stdlib.h>

#include "tests/unit/store/replica.h"

static test_replica one, other;

static void reopen(test_replica *replica) {
    test_close(replica);
    test_open(replica);
}

TEST(a_new_store_begins_with_an_empty_resync) {
    test_open(&one);
    assert_int_equal(one.resyncs, 1);
    assert_int_equal(one.records.count, 0);
    const store_health *health = store_get_health(one.store);
    assert_true(health->ready && health->reachable);
    assert_string_equal(health->reason, "");
    assert_int_equal(strlen(store_replica_id(one.store)), 16);
    assert_int_equal(store_is_shared(one.store), test_etcd_url != NULL);
    test_close(&one);
}

TEST(a_commit_is_fed_as_one_batch_before_it_is_acknowledged) {
    test_open(&one);
    MUST_COMMIT(&one, OPS(PUT("z", "last"), PUT("a", "first"), {STORE_PUT, "émpty"}));
    assert_int_equal(one.batches, 2);
    assert_int_equal(one.last_batch_size, 3);
    assert_string_equal(test_value(&one, "a"), "first");
    assert_string_equal(test_value(&one, "émpty"), "");
    test_close(&one);
}

TEST(values_and_versions_outlast_a_restart) {
    test_open(&one);
    MUST_COMMIT(&one, OPS(PUT("kept", "1"), PUT("deleted", "2"), {STORE_PUT, "empty"}));
    uint64_t version = test_version(&one, "kept");
    MUST_COMMIT(&one, OPS({STORE_DELETE, "deleted"}));
    reopen(&one);
    assert_int_equal(one.records.count, 2);
    assert_int_equal(test_version(&one, "kept"), version);
    assert_string_equal(test_value(&one, "empty"), "");
    MUST_COMMIT(&one, IF("kept", version), OPS(PUT("kept", "3")));
    test_close(&one);
}

TEST(a_failed_compare_changes_nothing) {
    test_open(&one);
    MUST_COMMIT(&one, IF("head", 0), OPS(PUT("head", "1")));
    uint64_t first = test_version(&one, "head");
    MUST_COMMIT(&one, IF("head", first), OPS(PUT("head", "2")));
    assert_int_equal(COMMIT(&one, IF("head", 0), OPS(PUT("x", "no"))), STORE_CONFLICT);
    assert_int_equal(COMMIT(&one, IF("head", first), OPS(PUT("x", "no"))), STORE_CONFLICT);
    assert_int_equal(COMMIT(&one, IF("absent", first), OPS(PUT("x", "no"))), STORE_CONFLICT);
    store_compare second_fails[] = {{"x", 0}, {"head", first}};
    assert_int_equal(COMMIT(&one, second_fails, 2, OPS(PUT("x", "no"))), STORE_CONFLICT);
    reopen(&one);
    assert_int_equal(one.records.count, 1);
    test_close(&one);
}

TEST(a_delete_by_prefix_takes_exactly_its_keys) {
    test_open(&one);
    MUST_COMMIT(&one, OPS(PUT("job/a/1", "x"), PUT_EPHEMERAL("job/a/2", "x"), PUT("job/a", "x"),
                          PUT("job/a0", "x"), PUT("job/ab/1", "x"), PUT("p\xff\xffz", "x"),
                          PUT("q", "x")));
    MUST_COMMIT(&one, OPS({STORE_DELETE_PREFIX, "job/a/"}, {STORE_DELETE, "job/a/1"},
                          {STORE_DELETE, "absent"}, {STORE_DELETE_PREFIX, "p\xff"}));
    assert_int_equal(one.last_batch_size, 3);
    assert_int_equal(one.records.count, 4);
    MUST_COMMIT(&one, OPS({STORE_DELETE_PREFIX, "nothing"}));
    reopen(&one);
    assert_int_equal(one.records.count, 4);
    test_close(&one);
}

TEST(ephemeral_keys_go_with_their_replica) {
    test_open(&one);
    MUST_COMMIT(&one, OPS(PUT("becomes soft", "1"), PUT_EPHEMERAL("becomes hard", "1")));
    MUST_COMMIT(&one, IF("becomes hard", test_version(&one, "becomes hard")),
                OPS(PUT_EPHEMERAL("becomes soft", "2"), PUT("becomes hard", "2")));
    reopen(&one);
    assert_string_equal(test_value(&one, "becomes soft"), "(absent)");
    assert_string_equal(test_value(&one, "becomes hard"), "2");
    test_close(&one);
}

static void assert_holds(const test_replica *replica, const store_op *ops, size_t count) {
    assert_int_equal(replica->records.count, count);
    for (size_t i = 0; i < count; i++) {
        const test_record *record = topo_map_gets(&replica->records, ops[i].key);
        assert_int_equal(record->size, ops[i].size);
        assert_int_equal(memcmp(record->value, ops[i].value, record->size), 0);
    }
}

static void round_trip(const size_t *sizes, size_t count, int key_size) {
    static char keys[STORE_TXN_MAX][STORE_KEY_MAX + 1];
    store_op ops[STORE_TXN_MAX];
    store_compare absent[STORE_TXN_MAX];
    for (size_t i = 0; i < count; i++) {
        snprintf(keys[i], sizeof keys[i], "%0*zu", key_size, i);
        ops[i] = (store_op){STORE_PUT, keys[i], test_bytes(i, sizes[i]), sizes[i]};
        absent[i] = (store_compare){keys[i], 0};
    }
    test_open(&one);
    MUST_COMMIT(&one, absent, count, ops, count);
    assert_holds(&one, ops, count);
    reopen(&one);
    assert_holds(&one, ops, count);
    test_close(&one);
    for (size_t i = 0; i < count; i++)
        free((void *)ops[i].value);
}

TEST(values_of_every_size_come_back_whole) {
    size_t sizes[] = {0, 1, 32768, 32769, 524287, 524288, 524289, 1048576, STORE_VALUE_MAX};
    round_trip(sizes, TOPO_COUNT(sizes), 1);
}

TEST(the_fullest_transaction_fits) {
    size_t sizes[STORE_TXN_MAX];
    for (size_t i = 0; i < STORE_TXN_MAX; i++)
        sizes[i] = 32768;
    round_trip(sizes, STORE_TXN_MAX, STORE_KEY_MAX);
}

TEST(a_resync_of_many_keys_is_one_batch) {
    enum {
        COMMITS = 20
    };
    char keys[STORE_TXN_MAX][16];
    store_op ops[STORE_TXN_MAX];
    test_open(&one);
    for (int commit = 0; commit < COMMITS; commit++) {
        for (int i = 0; i < STORE_TXN_MAX; i++) {
            snprintf(keys[i], sizeof keys[i], "%d/%d", i, commit);
            ops[i] = PUT(keys[i], "x");
        }
        MUST_COMMIT(&one, .ops = ops, .op_count = STORE_TXN_MAX);
    }
    reopen(&one);
    assert_int_equal(one.batches, 1);
    assert_int_equal(one.records.count, COMMITS * STORE_TXN_MAX);
    test_close(&one);
}

static void assert_refused(store_txn txn, const char *words) {
    topo_error error;
    assert_false(store_commit(one.store, &txn, NULL, NULL, &error));
    assert_contains(error.message, words);
}

TEST(a_transaction_that_etcd_would_refuse_is_refused_by_both) {
    test_open(&one);
    assert_refused((store_txn){OPS(PUT("a", "1"), PUT("a", "2"))}, "changes a twice");
    assert_refused((store_txn){OPS({STORE_DELETE_PREFIX, "a"}, PUT("ab", "2"))}, "ab twice");
    assert_refused((store_txn){OPS(PUT("", "1"))}, "0 bytes");
    assert_refused((store_txn){IF("", 0)}, "0 bytes");
    assert_refused((store_txn){OPS({STORE_PUT, "a", "", STORE_VALUE_MAX + 1})}, "16777217 bytes");
    assert_refused((store_txn){.op_count = STORE_TXN_MAX + 1}, "121 operations");
    test_close(&one);
}

TEST(commits_happen_in_the_order_of_their_calls) {
    static test_result results[20];
    char text[TOPO_COUNT(results)][8];
    test_open(&one);
    for (size_t i = 0; i < TOPO_COUNT(results); i++) {
        snprintf(text[i], sizeof text[i], "%zu", i);
        store_op op = i % 3 ? PUT("last", text[i]) : PUT_EPHEMERAL("last", text[i]);
        test_begin_commit(&one, (store_txn){OPS(op, PUT_EPHEMERAL(text[i], ""))}, &results[i]);
    }
    RUN_UNTIL(results[19].done);
    for (size_t i = 1; i < TOPO_COUNT(results); i++)
        assert_true(test_version(&one, text[i - 1]) < test_version(&one, text[i]));
    assert_string_equal(test_value(&one, "last"), "19");
    test_close(&one);
}

TEST(of_racing_swaps_one_wins_and_the_losers_have_seen_it) {
    static test_result results[16];
    test_replica *second = test_etcd_url ? &other : &one;
    test_open(&one);
    if (test_etcd_url)
        test_open(&other);
    for (size_t i = 0; i < TOPO_COUNT(results); i++)
        test_begin_commit(i % 2 ? second : &one, (store_txn){IF("head", 0), OPS(PUT("head", "x"))},
                          &results[i]);
    int winners = 0;
    for (size_t i = 0; i < TOPO_COUNT(results); i++) {
        RUN_UNTIL(results[i].done);
        assert_string_equal(test_value(i % 2 ? second : &one, "head"), "x");
        assert_in_range(results[i].outcome, STORE_OK, STORE_CONFLICT);
        winners += results[i].outcome == STORE_OK;
    }
    assert_int_equal(winners, 1);
    test_close(&one);
    if (test_etcd_url)
        test_close(&other);
}

TEST(a_batch_that_is_refused_comes_again_in_a_resync) {
    test_open(&one);
    one.refusals = 1;
    MUST_COMMIT(&one, OPS(PUT("a", "1")));
    assert_int_equal(one.resyncs, 2);
    assert_string_equal(test_value(&one, "a"), "1");
    test_close(&one);
}

TEST(a_listener_that_refuses_a_resync_makes_the_store_unreachable_for_a_while) {
    static test_result result;
    test_open(&one);
    const store_health *health = store_get_health(one.store);
    one.refusals = 2;
    test_begin_commit(&one, (store_txn){OPS(PUT("a", "1"))}, &result);
    RUN_UNTIL(!health->reachable);
    assert_true(health->ready);
    assert_contains(health->reason, "the listener says no");
    RUN_UNTIL(result.done && health->reachable);
    assert_true(result.outcome == STORE_OK || result.outcome == STORE_UNKNOWN);
    assert_string_equal(test_value(&one, "a"), "1");
    test_close(&one);
}

TEST(closing_ends_what_is_pending) {
    static test_result running, queued, waiting;
    test_open(&one);
    test_begin_commit(&one, (store_txn){OPS(PUT("running", "1"))}, &running);
    test_turn();
    test_begin_commit(&one, (store_txn){OPS(PUT("queued", "1"))}, &queued);
    test_begin_sync(&one, &waiting);
    reopen(&one);
    assert_true(running.done && queued.done && waiting.done);
    assert_int_equal(queued.outcome, STORE_UNAVAILABLE);
    assert_int_equal(waiting.outcome, STORE_UNAVAILABLE);
    assert_string_equal(test_value(&one, "queued"), "(absent)");
    if (running.outcome != STORE_UNKNOWN)
        assert_int_equal(running.outcome == STORE_OK, test_version(&one, "running") != 0);
    test_close(&one);
}

/* ---- Only a shared store ---- */

TEST(after_a_sync_a_replica_has_what_another_committed) {
    test_open(&one);
    test_open(&other);
    assert_string_not_equal(store_replica_id(one.store), store_replica_id(other.store));
    for (int i = 0; i < 20; i++) {
        MUST_COMMIT(&one, OPS(i % 2 ? (store_op){STORE_DELETE, "a"} : PUT("a", "1")));
        test_sync(&other);
        assert_int_equal(test_version(&other, "a"), test_version(&one, "a"));
    }
    test_close(&one);
    test_close(&other);
}

TEST(others_see_the_ephemeral_keys_of_a_replica_go) {
    enum {
        LARGE = 600000
    };
    char *large = test_bytes(1, LARGE);
    test_open(&one);
    test_open(&other);
    MUST_COMMIT(&one, OPS(PUT_EPHEMERAL("a", "1"), {STORE_PUT_EPHEMERAL, "b", large, LARGE}));
    MUST_COMMIT(&other, OPS(PUT_EPHEMERAL("c", "1")));
    assert_int_equal(other.records.count, 3);
    test_close(&one);
    RUN_UNTIL(other.records.count == 1);
    assert_int_equal(other.last_batch_size, 2);
    test_close(&other);
    free(large);
}

int main(int argc, char **argv) {
    const struct CMUnitTest both[] = {
        STORE_TEST(a_new_store_begins_with_an_empty_resync),
        STORE_TEST(a_commit_is_fed_as_one_batch_before_it_is_acknowledged),
        STORE_TEST(values_and_versions_outlast_a_restart),
        STORE_TEST(a_failed_compare_changes_nothing),
        STORE_TEST(a_delete_by_prefix_takes_exactly_its_keys),
        STORE_TEST(ephemeral_keys_go_with_their_replica),
        STORE_TEST(values_of_every_size_come_back_whole),
        STORE_TEST(the_fullest_transaction_fits),
        STORE_TEST(a_resync_of_many_keys_is_one_batch),
        STORE_TEST(a_transaction_that_etcd_would_refuse_is_refused_by_both),
        STORE_TEST(commits_happen_in_the_order_of_their_calls),
        STORE_TEST(of_racing_swaps_one_wins_and_the_losers_have_seen_it),
        STORE_TEST(a_batch_that_is_refused_comes_again_in_a_resync),
        STORE_TEST(a_listener_that_refuses_a_resync_makes_the_store_unreachable_for_a_while),
        STORE_TEST(closing_ends_what_is_pending),
    };
    const struct CMUnitTest shared[] = {
        STORE_TEST(after_a_sync_a_replica_has_what_another_committed),
        STORE_TEST(others_see_the_ephemeral_keys_of_a_replica_go),
    };
    test_etcd_url = argc > 1 ? argv[1] : NULL;
    int failures = cmocka_run_group_tests(both, NULL, NULL);
    return failures + (test_etcd_url ? cmocka_run_group_tests(shared, NULL, NULL) : 0);
}
