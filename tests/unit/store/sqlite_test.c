/* The SQLite store on a disk that misbehaves. */
#include <errno.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "tests/unit/store/replica.h"

static test_replica one, other;

/* These stand in for the C library's. After `good_syncs` calls, `bad_syncs` calls fail. */
static atomic_int good_syncs, bad_syncs;

__attribute__((visibility("default"))) int fsync(int fd) {
    if (good_syncs > 0) {
        good_syncs--;
    } else if (bad_syncs > 0) {
        bad_syncs--;
        errno = EIO;
        return -1;
    }
    return (int)syscall(SYS_fsync, fd);
}

__attribute__((visibility("default"))) int fdatasync(int fildes) {
    return fsync(fildes);
}

static void make_store(void) {
    test_open(&one);
    MUST_COMMIT(&one, OPS(PUT("a", "first value"), PUT("b", "second value")));
    test_close(&one);
}

static void tamper(const char *sql) {
    sqlite3 *db;
    assert_int_equal(sqlite3_open(test_file("topod.db"), &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
}

static topo_buf read_database(void) {
    topo_buf image = {0};
    assert_true(topo_read_file(test_file("topod.db"), SIZE_MAX / 2, &image, NULL));
    return image;
}

static void write_database(const char *bytes, size_t size) {
    FILE *file = fopen(test_file("topod.db"), "wb");
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

static void assert_will_not_open(const char *words) {
    topo_error error;
    assert_false(test_try_open(&other, &error));
    assert_contains(error.message, words);
    assert_contains(error.message, test_folder());
}

TEST(a_folder_takes_one_store_at_a_time) {
    test_open(&one);
    assert_will_not_open("in use by another topod");
    MUST_COMMIT(&one, OPS(PUT("a", "1")));
    test_close(&one);
}

TEST(ephemeral_keys_never_touch_the_disk) {
    test_open(&one);
    bad_syncs = 1;
    MUST_COMMIT(&one, OPS(PUT_EPHEMERAL("a", "1")));
    MUST_COMMIT(&one, OPS({STORE_DELETE, "a"}));
    assert_int_equal(bad_syncs, 1);
    bad_syncs = 0;
    test_close(&one);
}

TEST(a_newer_format_is_refused_and_left_as_it_is) {
    make_store();
    tamper("PRAGMA user_version = 2");
    topo_buf before = read_database();
    assert_will_not_open("format version 2, which is newer");
    topo_buf after = read_database();
    assert_int_equal(before.size, after.size);
    assert_memory_equal(before.data, after.data, after.size);
    topo_buf_fini(&before);
    topo_buf_fini(&after);
}

TEST(a_change_behind_its_back_is_damage) {
    static const char *const changes[] = {
        "UPDATE records SET value = x'00' WHERE key = 'a'",
        "UPDATE records SET key = 'c' WHERE key = 'a'",
        "UPDATE records SET version = 9 WHERE key = 'a'",
        "DELETE FROM records WHERE key = 'b'",
        "DELETE FROM records",
        "UPDATE state SET version = 0",
        "DELETE FROM state",
        "DROP TABLE records",
        "ALTER TABLE state RENAME COLUMN seal TO sum",
        "PRAGMA application_id = 7",
    };
    make_store();
    topo_buf image = read_database();
    for (size_t i = 0; i < TOPO_COUNT(changes); i++) {
        write_database(image.data, image.size);
        tamper(changes[i]);
        assert_will_not_open("is damaged");
    }
    topo_buf_fini(&image);
}

/* Makes SQLite find fault with a sound statement, as another version of it might. */
static int forbid_expressions(sqlite3 *db) {
    sqlite3_limit(db, SQLITE_LIMIT_EXPR_DEPTH, 1);
    return SQLITE_OK;
}

TEST(an_sql_error_is_not_damage) {
    make_store();
    topo_error error;
    sqlite3_auto_extension((void (*)(void))forbid_expressions);
    assert_false(test_try_open(&one, &error));
    sqlite3_reset_auto_extension();
    assert_contains(error.message, "refuses a statement");
    assert_null(strstr(error.message, "damage"));
    test_open(&one);
    assert_string_equal(test_value(&one, "a"), "first value");
    test_close(&one);
}

TEST(a_file_that_is_cut_short_or_missing_is_never_taken_for_a_new_one) {
    make_store();
    topo_buf image = read_database();
    assert_int_equal(unlink(test_file("topod.db")), 0);
    assert_will_not_open("is missing");
    for (size_t size = 0; size < image.size - 1024; size += 1024) {
        write_database(image.data, size);
        assert_will_not_open("is damaged");
    }
    topo_buf_fini(&image);
}

TEST(a_flipped_bit_is_refused_or_harmless) {
    make_store();
    topo_buf image = read_database();
    uint64_t seed = 1;
    int refused = 0;
    for (size_t at = 0; at < image.size; at++) {
        if (image.data[at] == 0 && at >= 100) /* free space, mostly */
            continue;
        char bit = (char)(1 << test_random(&seed, 8));
        image.data[at] = (char)(image.data[at] ^ bit);
        write_database(image.data, image.size);
        image.data[at] = (char)(image.data[at] ^ bit);
        if (!test_try_open(&one, NULL)) {
            refused++;
            continue;
        }
        assert_int_equal(one.records.count, 2);
        assert_string_equal(test_value(&one, "a"), "first value");
        assert_string_equal(test_value(&one, "b"), "second value");
        test_close(&one);
    }
    assert_true(refused > 100);
    topo_buf_fini(&image);
}

TEST(a_file_that_cannot_grow_is_full_until_it_can) {
    enum {
        SIZE = 200000
    };
    char *large = test_bytes(1, SIZE);
    store_txn txn = {OPS({STORE_PUT, "large", large, SIZE}, PUT("a", "changed"))};
    make_store();
    test_open(&one);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    /* The limit holds for this test's own output too. */
    topo_log_configure(TOPO_LOG_ERROR + 1, TOPO_LOG_TEXT);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){SIZE / 2, usual.rlim_max});
    test_result full = *test_commit(&one, txn);
    store_outcome small = COMMIT(&one, OPS(PUT("small", "fits")));
    setrlimit(RLIMIT_FSIZE, &usual);

    assert_int_equal(full.outcome, STORE_FULL);
    assert_contains(full.message, "is full");
    assert_int_equal(small, STORE_OK);
    assert_string_equal(test_value(&one, "a"), "first value");
    assert_int_equal(test_commit(&one, txn)->outcome, STORE_OK);
    test_close(&one);
    free(large);
}

/* Fails `count` syncs from the one at `first`, and returns the commit's outcome. */
static store_outcome commit_with_bad_syncs(int first, int count) {
    char key[32];
    snprintf(key, sizeof key, "%d/%d", first, count);
    test_open(&one);
    MUST_COMMIT(&one, OPS(PUT("a", key)));
    good_syncs = first;
    bad_syncs = count;
    test_result result = *test_commit(&one, (store_txn){OPS(PUT(key, "x"))});
    good_syncs = bad_syncs = 0;
    if (result.outcome != STORE_OK)
        assert_contains(result.message, "fsync failed");

    RUN_UNTIL(store_get_health(one.store)->reachable);
    bool happened = test_version(&one, key) != 0;
    if (result.outcome != STORE_UNKNOWN)
        assert_int_equal(happened, result.outcome == STORE_OK);
    MUST_COMMIT(&one, OPS(PUT("b", key)));
    test_close(&one);
    test_open(&one);
    assert_int_equal(test_version(&one, key) != 0, happened);
    assert_string_equal(test_value(&one, "a"), key);
    assert_string_equal(test_value(&one, "b"), key);
    test_close(&one);
    return result.outcome;
}

TEST(whichever_fsync_fails_the_outcome_is_true) {
    int seen[STORE_UNKNOWN + 1] = {0};
    for (int first = 0; first < 6; first++)
        seen[commit_with_bad_syncs(first, 1)]++;
    assert_true(seen[STORE_UNAVAILABLE] > 0 && seen[STORE_OK] > 0);
    assert_int_equal(seen[STORE_UNKNOWN], 0);
}

TEST(nothing_is_acknowledged_while_every_fsync_fails) {
    test_open(&one);
    MUST_COMMIT(&one, OPS(PUT("a", "1")));
    good_syncs = 100;
    MUST_COMMIT(&one, OPS(PUT("a", "2")));
    int syncs_in_a_commit = 100 - good_syncs;
    test_close(&one);
    assert_true(syncs_in_a_commit > 0);
    for (int first = 0; first < syncs_in_a_commit; first++)
        assert_int_not_equal(commit_with_bad_syncs(first, 1000), STORE_OK);
}

TEST(a_file_that_is_deleted_while_in_use_takes_no_more_commits) {
    test_open(&one);
    MUST_COMMIT(&one, OPS(PUT("a", "1")));
    assert_int_equal(unlink(test_file("topod.db")), 0);
    assert_int_not_equal(COMMIT(&one, OPS(PUT("a", "2"))), STORE_OK);
    assert_contains(store_get_health(one.store)->reason, "No such file");
    assert_int_equal(COMMIT(&one, OPS(PUT("a", "3"))), STORE_UNAVAILABLE);
    assert_string_equal(test_value(&one, "a"), "1");
    test_close(&one);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_folder_takes_one_store_at_a_time),
        STORE_TEST(ephemeral_keys_never_touch_the_disk),
        STORE_TEST(a_newer_format_is_refused_and_left_as_it_is),
        STORE_TEST(a_change_behind_its_back_is_damage),
        STORE_TEST(an_sql_error_is_not_damage),
        STORE_TEST(a_file_that_is_cut_short_or_missing_is_never_taken_for_a_new_one),
        STORE_TEST(a_flipped_bit_is_refused_or_harmless),
        STORE_TEST(a_file_that_cannot_grow_is_full_until_it_can),
        STORE_TEST(whichever_fsync_fails_the_outcome_is_true),
        STORE_TEST(nothing_is_acknowledged_while_every_fsync_fails),
        STORE_TEST(a_file_that_is_deleted_while_in_use_takes_no_more_commits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
