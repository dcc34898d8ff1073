#include "server/store/database.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "server/store/folder.h"

#define APPLICATION_ID 0x746F706F /* "topo" */
#define FORMAT 1
/* How long to wait for an outside reader, such as an operator's sqlite3. */
#define BUSY_MS 5000

/* SQLite keeps these texts in the file, which is how its tables are checked. */
#define CREATE_RECORDS                                                                             \
    "CREATE TABLE records (key TEXT PRIMARY KEY, version INTEGER NOT NULL,"                        \
    " checksum INTEGER NOT NULL, value BLOB NOT NULL)"
#define CREATE_STATE "CREATE TABLE state (version INTEGER NOT NULL, seal INTEGER NOT NULL)"

/* ---- Errors ---- */

static bool fail_damaged(const store_database *db, const char *how, topo_error *error) {
    return topo_fail(error, TOPO_DATA_LOSS,
                     "%s is damaged: %s; put back a copy of it, or move its folder aside and run "
                     "`topoctl restore`",
                     db->path, how);
}

/* For the call that has just failed. */
static bool fail_sql(const store_database *db, topo_error *error) {
    int cause = errno, code = sqlite3_extended_errcode(db->sql);
    switch (code & 0xFF) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return fail_damaged(db, sqlite3_errmsg(db->sql), error);
    case SQLITE_CONSTRAINT:
    case SQLITE_ERROR:
        return topo_fail(error, TOPO_INTERNAL,
                         "SQLite %s refuses a statement of topod's on %s: %s; keep the file as it "
                         "is, and report this",
                         sqlite3_libversion(), db->path, sqlite3_errmsg(db->sql));
    case SQLITE_FULL:
        cause = ENOSPC;
        break;
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        break;
    default:
        cause = 0;
    }
    if (cause == ENOSPC || cause == EDQUOT || cause == EFBIG)
        return topo_fail(error, TOPO_RESOURCE_EXHAUSTED,
                         "the disk that holds %s is full (%s); free some space and try again",
                         db->path, strerror(cause));
    const char *what = code == SQLITE_IOERR_FSYNC        ? "fsync failed"
                       : code == SQLITE_READONLY_DBMOVED ? "it has been moved or deleted"
                                                         : sqlite3_errmsg(db->sql);
    return topo_fail(error, TOPO_UNAVAILABLE, "cannot use %s: %s%s%s", db->path, what,
                     cause ? ": " : "", cause ? strerror(cause) : "");
}

/* ---- Statements ---- */

static bool execute(store_database *db, const char *text, topo_error *error) {
    errno = 0;
    return sqlite3_exec(db->sql, text, NULL, NULL, NULL) == SQLITE_OK || fail_sql(db, error);
}

/* A statement lasts until it is finalized or `disconnect` is called, as it is after any failure. */
static bool prepare(store_database *db, const char *text, sqlite3_stmt **out, topo_error *error) {
    errno = 0;
    return sqlite3_prepare_v2(db->sql, text, -1, out, NULL) == SQLITE_OK || fail_sql(db, error);
}

static bool step(store_database *db, sqlite3_stmt *statement, bool *has_row, topo_error *error) {
    errno = 0;
    int status = sqlite3_step(statement);
    *has_row = status == SQLITE_ROW;
    return *has_row || status == SQLITE_DONE || fail_sql(db, error);
}

/* Runs a query that must have a row, and takes that row's first `count` columns. */
static bool read_numbers(store_database *db, const char *text, uint64_t *out, int count,
                         topo_error *error) {
    sqlite3_stmt *query;
    bool has_row;
    if (!prepare(db, text, &query, error) || !step(db, query, &has_row, error))
        return false;
    for (int i = 0; has_row && i < count; i++)
        out[i] = (uint64_t)sqlite3_column_int64(query, i);
    sqlite3_finalize(query);
    return has_row || fail_damaged(db, "its state is missing", error);
}

/* ---- The connection ---- */

/* Rolls back whatever is unfinished. Returns false, for use at the end of a failed chain. */
static bool disconnect(store_database *db) {
    for (sqlite3_stmt *left; db->sql && (left = sqlite3_next_stmt(db->sql, NULL));)
        sqlite3_finalize(left);
    sqlite3_close(db->sql);
    db->sql = NULL;
    return false;
}

static bool check_format(store_database *db, topo_error *error) {
    uint64_t id, format, tables;
    if (!read_numbers(db, "PRAGMA application_id", &id, 1, error) ||
        !read_numbers(db, "PRAGMA user_version", &format, 1, error))
        return false;
    if (id != APPLICATION_ID || format == 0)
        return fail_damaged(db, "it is empty, or not topod's database", error);
    if (format > FORMAT)
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "%s has format version %" PRIu64 ", which is newer than the %d that this "
                         "topod knows; run a newer topod",
                         db->path, format, FORMAT);
    return read_numbers(db,
                        "SELECT count(*) FROM sqlite_master WHERE sql IN ('" CREATE_RECORDS
                        "', '" CREATE_STATE "')",
                        &tables, 1, error) &&
           (tables == 2 || fail_damaged(db, "a table is missing or altered", error));
}

static bool connect_once(store_database *db, topo_error *error) {
    if (db->sql)
        return true;
    errno = 0;
    if (sqlite3_open_v2(db->path, &db->sql, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        return fail_sql(db, error);
    if (sqlite3_db_readonly(db->sql, "main"))
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "%s is read-only; this user must be able to write it", db->path);
    sqlite3_busy_timeout(db->sql, BUSY_MS);
    /* A journal that is kept has its space already, so a job can be deleted from a full disk. */
    return check_format(db, error) && execute(db,
                                              "PRAGMA synchronous = FULL;"
                                              "PRAGMA journal_mode = PERSIST;"
                                              "PRAGMA journal_size_limit = 8388608;"
                                              "PRAGMA secure_delete = OFF;"
                                              "PRAGMA temp_store = MEMORY;"
                                              "PRAGMA cell_size_check = ON",
                                              error);
}

/* ---- Checksums ---- */

static uint64_t checksum_of(const store_change *record) {
    uint64_t of_key = topo_hash(record->version, record->key, strlen(record->key));
    return topo_hash(of_key, record->value, record->size);
}

typedef struct {
    uint64_t version;
    uint64_t sum; /* of the records' checksums */
} file_state;

static uint64_t seal_of(file_state state) {
    return state.sum + topo_hash(state.version, "", 0);
}

static bool read_state(store_database *db, file_state *out, topo_error *error) {
    uint64_t row[2];
    if (!read_numbers(db, "SELECT version, seal FROM state", row, 2, error))
        return false;
    *out = (file_state){row[0], row[1] - seal_of((file_state){row[0], 0})};
    return true;
}

/* ---- Opening ---- */

static bool write_image(const char *path, const void *image, size_t size, topo_error *error) {
    topo_new_file file;
    if (!topo_new_file_open(&file, path, 0600, error))
        return false;
    if (topo_new_file_write(&file, image, size, error))
        return topo_new_file_commit(&file, error);
    topo_new_file_abandon(&file);
    return false;
}

/* The file appears whole or not at all, so an empty one is always damage. */
static bool create(store_database *db, topo_error *error) {
    char schema[512];
    snprintf(schema, sizeof schema,
             "PRAGMA application_id = %d; PRAGMA user_version = %d;" CREATE_RECORDS ";" CREATE_STATE
             ";"
             "INSERT INTO state VALUES (0, %" PRId64 ")",
             APPLICATION_ID, FORMAT, (int64_t)seal_of((file_state){0}));
    sqlite3_int64 size = 0;
    void *image = sqlite3_open(":memory:", &db->sql) == SQLITE_OK && execute(db, schema, NULL)
                      ? sqlite3_serialize(db->sql, "main", &size, 0)
                      : NULL;
    disconnect(db);
    bool ok = image ? write_image(db->path, image, (size_t)size, error) : topo_fail_memory(error);
    sqlite3_free(image);
    return ok;
}

static bool is_absent(const char *path) {
    struct stat unused;
    return lstat(path, &unused) != 0 && errno == ENOENT;
}

static bool create_if_new(store_database *db, topo_error *error) {
    if (!is_absent(db->path))
        return true;
    char *journal;
    if (asprintf(&journal, "%s-journal", db->path) < 0)
        return topo_fail_memory(error);
    bool is_new = is_absent(journal) ||
                  topo_fail(error, TOPO_DATA_LOSS,
                            "%s is missing, though its journal shows that it held data; put it "
                            "back, or remove %s to start empty",
                            db->path, journal);
    free(journal);
    return is_new && create(db, error);
}

bool store_database_open(store_database *db, const char *folder, topo_error *error) {
    *db = (store_database){.lock = store_folder_lock(folder, error)};
    if (db->lock < 0)
        return false;
    /* SQLite would take a relative path that begins with "file:" for a URI. */
    if (asprintf(&db->path, "%s%s/topod.db", strncmp(folder, "file:", 5) ? "" : "./", folder) < 0) {
        close(db->lock);
        return topo_fail_memory(error);
    }
    if (create_if_new(db, error))
        return true;
    store_database_close(db);
    return false;
}

void store_database_close(store_database *db) {
    disconnect(db);
    free(db->path);
    close(db->lock);
}

/* ---- Reading ---- */

/* Checksums cover what is read. This covers the free pages, which later writes rely on. */
static bool check_pages(store_database *db, topo_error *error) {
    uint64_t sound;
    return read_numbers(db, "SELECT quick_check = 'ok' FROM pragma_quick_check LIMIT 1", &sound, 1,
                        error) &&
           (sound || fail_damaged(db, "its pages fail SQLite's integrity check", error));
}

static bool read_record(store_database *db, sqlite3_stmt *row, topo_arena *arena, store_change *out,
                        uint64_t *sum, topo_error *error) {
    const char *key = (const char *)sqlite3_column_text(row, 0);
    const void *value = sqlite3_column_blob(row, 3);
    if (sqlite3_errcode(db->sql) == SQLITE_NOMEM)
        return fail_sql(db, error);
    out->version = (uint64_t)sqlite3_column_int64(row, 1);
    out->size = (size_t)sqlite3_column_bytes(row, 3);
    out->key = topo_arena_strdup(arena, key ? key : "");
    out->value = value ? topo_arena_copy(arena, value, out->size) : "";
    if (arena->failed)
        return topo_fail_memory(error);

    uint64_t checksum = (uint64_t)sqlite3_column_int64(row, 2);
    *sum += checksum;
    return checksum_of(out) == checksum || fail_damaged(db, "a record fails its checksum", error);
}

static bool read_records(store_database *db, store_contents *out, topo_error *error) {
    file_state state;
    uint64_t count, sum = 0;
    sqlite3_stmt *rows;
    if (!read_state(db, &state, error) ||
        !read_numbers(db, "SELECT count(*) FROM records", &count, 1, error) ||
        !prepare(db, "SELECT key, version, checksum, value FROM records ORDER BY key", &rows,
                 error))
        return false;
    out->version = state.version;
    out->records = TOPO_ARENA_NEW(&out->arena, store_change, count);
    if (!out->records)
        return topo_fail_memory(error);
    for (bool has_row; out->count < count; out->count++) {
        if (!step(db, rows, &has_row, error))
            return false;
        if (!has_row)
            break;
        if (!read_record(db, rows, &out->arena, &out->records[out->count], &sum, error))
            return false;
    }
    sqlite3_finalize(rows);
    return sum == state.sum || fail_damaged(db, "records are missing or out of date", error);
}

bool store_database_load(store_database *db, store_contents *out, topo_error *error) {
    return (connect_once(db, error) && check_pages(db, error) && read_records(db, out, error)) ||
           disconnect(db);
}

bool store_database_version(store_database *db, uint64_t *out, topo_error *error) {
    file_state state;
    if (!connect_once(db, error) || !read_state(db, &state, error))
        return disconnect(db);
    *out = state.version;
    return true;
}

/* ---- Writing ---- */

static bool delete_record(store_database *db, const char *key, uint64_t *sum, topo_error *error) {
    sqlite3_stmt *delete;
    if (!prepare(db, "DELETE FROM records WHERE key = ? RETURNING checksum", &delete, error))
        return false;
    sqlite3_bind_text(delete, 1, key, -1, SQLITE_STATIC);
    for (bool has_row = true; has_row;) {
        if (!step(db, delete, &has_row, error))
            return false;
        if (has_row)
            *sum -= (uint64_t)sqlite3_column_int64(delete, 0);
    }
    sqlite3_finalize(delete);
    return true;
}

static bool insert_record(store_database *db, const store_change *record, uint64_t *sum,
                          topo_error *error) {
    sqlite3_stmt *insert;
    bool has_row;
    if (!prepare(db, "INSERT INTO records VALUES (?, ?, ?, ?)", &insert, error))
        return false;
    uint64_t checksum = checksum_of(record);
    *sum += checksum;
    sqlite3_bind_text(insert, 1, record->key, -1, SQLITE_STATIC);
    sqlite3_bind_int64(insert, 2, (int64_t)record->version);
    sqlite3_bind_int64(insert, 3, (int64_t)checksum);
    sqlite3_bind_blob64(insert, 4, record->value, record->size, SQLITE_STATIC);
    if (!step(db, insert, &has_row, error))
        return false;
    sqlite3_finalize(insert);
    return true;
}

static bool write_changes(store_database *db, const store_change *changes, size_t count,
                          uint64_t version, topo_error *error) {
    file_state state;
    if (!execute(db, "BEGIN IMMEDIATE", error) || !read_state(db, &state, error))
        return false;
    for (const store_change *change = changes; change < changes + count; change++)
        if (!delete_record(db, change->key, &state.sum, error) ||
            (change->value && !insert_record(db, change, &state.sum, error)))
            return false;
    state.version = version;
    char finish[128];
    snprintf(finish, sizeof finish,
             "UPDATE state SET version = %" PRId64 ", seal = %" PRId64 "; COMMIT", (int64_t)version,
             (int64_t)seal_of(state));
    return execute(db, finish, error);
}

bool store_database_write(store_database *db, const store_change *changes, size_t count,
                          uint64_t version, topo_error *error) {
    return (connect_once(db, error) && write_changes(db, changes, count, version, error)) ||
           disconnect(db);
}
