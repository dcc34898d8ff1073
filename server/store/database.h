/* The SQLite file. These calls block, and are for one thread at a time.
 *
 *   records(key, version, checksum, value)   a checksum covers its row
 *   state(version, seal)                     one row; the seal is the sum of all checksums and a
 *                                            hash of the version, so a lost row is noticed too
 *
 * It uses a rollback journal, not a write-ahead log. The log needs shared memory, which network
 * file systems may lack, and when it is damaged or left behind in a copy, SQLite drops its commits
 * without a word. With a journal, every acknowledged commit is in the one file.
 *
 * An error's code is DATA_LOSS for damage, and RESOURCE_EXHAUSTED for a full disk.
 */
#pragma once

#include <sqlite3.h>

#include "base/arena.h"
#include "server/store/store.h"

typedef struct {
    int lock;
    char *path;
    sqlite3 *sql; /* NULL after a failure, until the next call connects afresh */
} store_database;

/* Everything in the file. */
typedef struct {
    topo_arena arena; /* the caller frees it, after a failure too */
    store_change *records;
    size_t count;
    uint64_t version; /* of the last commit */
} store_contents;

/* Locks the folder, and creates the file unless there is a trace of one. */
TOPO_MUST_USE bool store_database_open(store_database *db, const char *folder, topo_error *error);
void store_database_close(store_database *db);

/* Reads and checks the whole file into the zeroed `out`. */
TOPO_MUST_USE bool store_database_load(store_database *db, store_contents *out, topo_error *error);

/* The version of the last commit. */
TOPO_MUST_USE bool store_database_version(store_database *db, uint64_t *out, topo_error *error);

/* Makes the changes as commit `version`, atomically and durably. If it fails, the commit may still
 * be in the file, though not for certain on the disk. */
TOPO_MUST_USE bool store_database_write(store_database *db, const store_change *changes,
                                        size_t count, uint64_t version, topo_error *error);
