/* backup and restore. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "client/cli/commands/operations/commands.h"
#include "client/cli/formats/archive.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/remote.h"
#include "client/cli/framework/table.h"

static const cli_option backup_options[] = {
    {"file", CLI_PATH, "FILE", "Another way to give FILE", 'f', "out"},
    {0},
};

static const cli_option restore_options[] = {
    {"file", CLI_PATH, "FILE", "Another way to give FILE", 'f'},
    {"job", CLI_LIST, "NAME...", "Restore only these jobs"},
    {"dry-run", CLI_FLAG, NULL, "Check the file and list its jobs, with no daemon"},
    {0},
};

/* With no file, the standard stream serves, unless that is a terminal. NULL on failure. */
static const char *choose_path(cli_context *cli, int standard_fd) {
    const char *path = cli->args[0] ? cli->args[0] : cli_text(cli, "file");
    if (cli->args[0] && cli_given(cli, "file"))
        (void)cli_fail_usage(cli, "give one file, not both %s and %s", path, cli_text(cli, "file"));
    else if ((!path || strcmp(path, "-") == 0) && isatty(standard_fd))
        (void)cli_fail_usage(cli, "name a file: a backup is binary data");
    else
        return path ? path : "-";
    return NULL;
}

/* Waits for the stream's next reply, which is NULL at its end. */
static bool next_reply(cli_context *cli, client_stream *stream, topo_arena *arena, void **reply) {
    *reply = NULL;
    switch (client_stream_next(stream, client_timeout_ms(cli->client), arena, reply, &cli->error)) {
    case CLIENT_IDLE:
        return topo_fail(&cli->error, TOPO_DEADLINE_EXCEEDED, "%s sent nothing within the time-out",
                         client_server(cli->client));
    case CLIENT_FAILED:
        return false;
    default:
        return true;
    }
}

/* ---- backup ---- */

typedef struct {
    cli_archive_writer archive;
    topo_new_file *file; /* NULL for standard output */
    uint64_t jobs, revisions, bytes;
    uint64_t last_revision; /* of the entry before */
} backup;

static bool flush(cli_context *cli, backup *out) {
    topo_buf *pending = &out->archive.pending;
    bool ok = out->file ? topo_new_file_write(out->file, pending->data, pending->size, &cli->error)
                        : fwrite(pending->data, 1, pending->size, stdout) == pending->size ||
                              cli_fail(cli, "cannot write to standard output: %s", strerror(errno));
    out->bytes += pending->size;
    topo_buf_truncate(pending, 0);
    return ok;
}

static bool add_entry(cli_context *cli, backup *out, const Topod__V1__BackupEntry *entry) {
    if (!entry || !*entry->job)
        return cli_fail_reply(cli, "entry");
    /* A deleted job leaves a record but no revisions. */
    out->jobs += entry->revision && !out->last_revision;
    out->revisions += entry->revision && entry->revision != out->last_revision;
    out->last_revision = entry->revision;
    cli_archive_add(&out->archive, entry);
    return flush(cli, out);
}

static bool download(cli_context *cli, backup *out) {
    Topod__V1__BackupRequest request = TOPOD__V1__BACKUP_REQUEST__INIT;
    client_stream *stream = client_stream_open(cli->client, &request.base, false, &cli->error);
    bool ok = stream != NULL;
    for (bool more = true; ok && more;) {
        topo_arena arena = {0};
        void *reply;
        ok = next_reply(cli, stream, &arena, &reply) &&
             (!reply || add_entry(cli, out, ((Topod__V1__BackupResponse *)reply)->entry));
        more = reply != NULL;
        topo_arena_fini(&arena);
    }
    client_stream_free(stream);
    if (ok)
        cli_archive_end(&out->archive);
    return ok && flush(cli, out);
}

static void print_backup(cli_context *cli, const backup *out, const char *path) {
    topo_writer writer;
    if (out->file && cli_emit_start(cli, &writer)) {
        topo_write_text(&writer, "file", path);
        topo_write_number(&writer, "job_count", out->jobs);
        topo_write_number(&writer, "revision_count", out->revisions);
        topo_write_number(&writer, "bytes", out->bytes);
        cli_writer_finish(&writer);
        return;
    }
    cli_line(out->file ? stdout : stderr, CLI_PLAIN, "wrote %s and %s to %s (%s)",
             cli_show_count(cli, out->jobs, "job"), cli_show_count(cli, out->revisions, "revision"),
             out->file ? path : "standard output", cli_show_bytes(cli, out->bytes));
}

static bool run_backup(cli_context *cli) {
    const char *path = choose_path(cli, STDOUT_FILENO);
    if (!path || !cli_client(cli))
        return false;
    topo_new_file file;
    backup out = {.file = strcmp(path, "-") == 0 ? NULL : &file};
    if (out.file && !topo_new_file_open(&file, path, 0600, &cli->error))
        return false;
    cli_archive_init(&out.archive);
    bool ok = download(cli, &out);
    cli_archive_fini(&out.archive);
    if (out.file && ok)
        ok = topo_new_file_commit(&file, &cli->error);
    else if (out.file)
        topo_new_file_abandon(&file);
    if (ok)
        print_backup(cli, &out, path);
    return ok;
}

/* ---- restore ---- */

/* One job of the file, and what became of it. */
typedef struct saved_job {
    const char *name;
    cli_archive_reader entries;
    uint64_t revision; /* the newest; 0 for a deleted job */
    uint32_t revision_count;
    bool changed;
    const char *error; /* or NULL */
    struct saved_job *next;
} saved_job;

static saved_job *list_jobs(cli_context *cli, cli_archive_reader reader) {
    saved_job *first = NULL, **link = &first;
    for (uint64_t previous = 0; reader.at < reader.end;) {
        topo_arena arena = {0};
        const uint8_t *start = reader.at;
        const Topod__V1__BackupEntry *entry = cli_archive_next(&reader, &arena);
        if (!*link) {
            *link = CLI_NEW(cli, saved_job, 1);
            **link = (saved_job){cli_sprintf(cli, "%s", entry->job), {start}};
        }
        saved_job *job = *link;
        job->entries.end = reader.at;
        job->revision = TOPO_MAX(job->revision, entry->revision);
        job->revision_count += entry->revision && entry->revision != previous;
        previous = entry->revision;
        if (entry->last)
            link = &job->next;
        topo_arena_fini(&arena);
    }
    return first;
}

/* Keeps only those that --job names, if it is given. */
static bool choose_jobs(cli_context *cli, saved_job **jobs) {
    size_t count;
    char **names = cli_list(cli, "job", &count);
    bool *found = CLI_NEW(cli, bool, count);
    for (saved_job **link = jobs; count && *link;) {
        bool wanted = false;
        for (size_t i = 0; i < count; i++) {
            if (strcmp(names[i], (*link)->name) == 0)
                wanted = found[i] = true;
        }
        if (wanted)
            link = &(*link)->next;
        else
            *link = (*link)->next;
    }
    for (size_t i = 0; i < count; i++) {
        if (!found[i])
            return cli_fail(cli, "the backup has no job %s; --dry-run lists its jobs", names[i]);
    }
    return true;
}

static bool upload(cli_context *cli, saved_job *job) {
    client_stream *stream = NULL;
    bool ok = true;
    for (cli_archive_reader reader = job->entries; ok && reader.at < reader.end;) {
        topo_arena arena = {0};
        Topod__V1__RestoreJobRequest request = TOPOD__V1__RESTORE_JOB_REQUEST__INIT;
        request.entry = cli_archive_next(&reader, &arena);
        if (stream)
            ok = client_stream_send(stream, &request.base, &cli->error);
        else
            ok = (stream = client_stream_open(cli->client, &request.base, true, &cli->error));
        topo_arena_fini(&arena);
    }
    void *reply = NULL;
    ok = ok && client_stream_send(stream, NULL, &cli->error) &&
         next_reply(cli, stream, &cli->arena, &reply) && (reply || cli_fail_reply(cli, "outcome"));
    client_stream_free(stream);
    job->changed = ok && ((Topod__V1__RestoreJobResponse *)reply)->changed;
    return ok;
}

static void print_restored(cli_context *cli, const saved_job *jobs) {
    topo_writer writer;
    if (cli_emit_start(cli, &writer)) {
        topo_write_array(&writer, "jobs");
        for (const saved_job *job = jobs; job; job = job->next) {
            topo_write_object(&writer, NULL);
            topo_write_text(&writer, "job", job->name);
            topo_write_bool(&writer, "changed", job->changed);
            topo_write_number(&writer, "revision", job->revision);
            topo_write_number(&writer, "revision_count", job->revision_count);
            topo_write_text(&writer, "error", job->error ? job->error : "");
            topo_write_end(&writer);
        }
        cli_writer_finish(&writer);
        return;
    }
    cli_table table = cli_table_start("JOB\t>REVISIONS\t>NEWEST\tOUTCOME");
    for (const saved_job *job = jobs; job; job = job->next) {
        cli_cell(&table, "%s", job->name);
        cli_cell(&table, "%u", job->revision_count);
        cli_cell(&table, "%s",
                 job->revision ? cli_sprintf(cli, "%" PRIu64, job->revision) : "deleted");
        cli_styled_cell(&table, job->error ? CLI_RED : CLI_PLAIN, "%s",
                        cli_given(cli, "dry-run") ? ""
                        : job->error              ? "not restored"
                        : job->changed            ? "restored"
                                                  : "already there");
    }
    cli_table_print(&table);
}

/* A job that is refused does not hold back the others. A daemon that is gone does. */
static bool restore_jobs(cli_context *cli, saved_job *jobs) {
    uint64_t failures = 0;
    bool gone = false;
    for (saved_job *job = jobs; job; job = job->next) {
        if (!gone && upload(cli, job))
            continue;
        job->error = cli_sprintf(cli, "%s", cli->error.message);
        if (!gone)
            cli_report(cli_sprintf(cli, "%s: %s", job->name, job->error));
        gone = cli->error.code == TOPO_UNAVAILABLE || cli->error.code == TOPO_DEADLINE_EXCEEDED ||
               cli->error.code == TOPO_UNAUTHENTICATED;
        failures++;
    }
    print_restored(cli, jobs);
    return !failures || cli_fail(cli, "%s not restored; it is safe to restore again",
                                 cli_sprintf(cli, "%s %s", cli_show_count(cli, failures, "job"),
                                             failures == 1 ? "was" : "were"));
}

static bool restore_from(cli_context *cli, const char *path, const topo_buf *bytes) {
    cli_archive_reader reader;
    if (!cli_archive_open(&reader, bytes->data, bytes->size, &cli->error)) {
        topo_error_prefix(&cli->error, "%s", strcmp(path, "-") == 0 ? "standard input" : path);
        return false;
    }
    saved_job *jobs = list_jobs(cli, reader);
    if (!choose_jobs(cli, &jobs))
        return false;
    if (!cli_given(cli, "dry-run"))
        return cli_client(cli) && restore_jobs(cli, jobs);
    print_restored(cli, jobs);
    return true;
}

static bool run_restore(cli_context *cli) {
    /* The file is held whole, so what was checked is what is restored, from a pipe too. */
    const char *path = choose_path(cli, STDIN_FILENO);
    topo_buf bytes = {0};
    bool ok = path && topo_read_file(path, SIZE_MAX / 2, &bytes, &cli->error) &&
              restore_from(cli, path, &bytes);
    topo_buf_fini(&bytes);
    return ok;
}

const cli_command cli_backup_command = {
    .name = "backup",
    .usage = "FILE",
    .max_args = 1,
    .summary = "Save every job and revision to a file",
    .description = "The daemon goes on serving, and the backup is of one moment. FILE is replaced "
                   "only once the backup is whole. For - or none, it goes to standard output.",
    .examples = "topoctl backup topod.backup\n"
                "# Move every job to another daemon, whatever its store\n"
                "topoctl backup - | topoctl restore - --server new.internal:7433\n",
    .options = {backup_options},
    .run = run_backup,
};

const cli_command cli_restore_command = {
    .name = "restore",
    .usage = "FILE",
    .max_args = 1,
    .summary = "Bring back the jobs of a backup",
    .description = "The whole file is checked first, so one that is cut short or damaged restores "
                   "nothing. Each job comes back whole, with its revision numbers. One that is "
                   "already there is left alone, and one with another history is refused.",
    .examples = "topoctl restore topod.backup\n"
                "topoctl restore topod.backup --job chat\n"
                "# Only check the file\n"
                "topoctl restore topod.backup --dry-run\n",
    .options = {restore_options},
    .run = run_restore,
};
