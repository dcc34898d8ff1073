#include "client/cli/commands/models/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "client/cli/formats/input.h"
#include "client/cli/framework/progress.h"

#define BUFFER_SIZE ((size_t)1 << 20)
/* The kernel fetches each of many short runs by itself, one after another. So where they begin at
 * most NEAR apart, it is asked for all that lies AHEAD. It heeds no more than NEAR at a time. */
#define NEAR ((uint64_t)128 << 10)
#define AHEAD ((uint64_t)16 << 20)

typedef struct {
    cli_context *cli;
    topo_new_file *out;
    const cli_weights_file *source; /* the one that is open */
    int source_fd;
    char *buffer;
    size_t filled;
    uint64_t buffer_offset; /* where in `out` it belongs */
    cli_progress progress;
} copier;

static bool fail_output(const copier *c) {
    return cli_fail(c->cli, "%s: %s", c->out->path, strerror(errno));
}

static bool flush(copier *c) {
    if (lseek(c->out->fd, (off_t)c->buffer_offset, SEEK_SET) < 0)
        return fail_output(c);
    if (!topo_new_file_write(c->out, c->buffer, c->filled, &c->cli->error))
        return false;
    /* The disk can write this while the rest is read, and not all at the end. */
    sync_file_range(c->out->fd, (off_t)c->buffer_offset, (off_t)c->filled, SYNC_FILE_RANGE_WRITE);
    cli_progress_add(&c->progress, c->filled);
    c->filled = 0;
    return true;
}

static bool copy_run(copier *c, uint64_t from, uint64_t to, uint64_t length) {
    for (uint64_t done = 0; done < length;) {
        if ((c->filled == BUFFER_SIZE || c->buffer_offset + c->filled != to + done) && !flush(c))
            return false;
        c->buffer_offset = to + done - c->filled;
        size_t size = TOPO_MIN(length - done, BUFFER_SIZE - c->filled);
        if (!cli_input_read(c->source_fd, c->source->path, c->buffer + c->filled, size, from + done,
                            &c->cli->error))
            return false;
        c->filled += size;
        done += size;
    }
    return true;
}

/* The runs of the innermost loop, the first of which goes from `from` to `to`. */
static bool copy_loop(copier *c, const cli_runs *runs, uint64_t from, uint64_t to) {
    uint64_t count = runs->loops[0].count, step = runs->loops[0].from_step;
    uint64_t asked = from, end = from + (count - 1) * step + runs->length;
    for (uint64_t i = 0; i < count; i++, from += step, to += runs->loops[0].to_step) {
        for (; step <= NEAR && asked < TOPO_MIN(end, from + AHEAD); asked += NEAR)
            posix_fadvise(c->source_fd, (off_t)asked, (off_t)TOPO_MIN(end - asked, NEAR),
                          POSIX_FADV_WILLNEED);
        if (!copy_run(c, from, to, runs->length))
            return false;
    }
    return true;
}

static void close_source(const copier *c) {
    if (c->source_fd >= 0)
        close(c->source_fd);
}

static bool open_source(copier *c, const cli_weights_file *file) {
    struct stat status;
    if (c->source == file)
        return true;
    close_source(c);
    c->source = file;
    c->source_fd = cli_input_open(file->path, &status, &c->cli->error);
    return c->source_fd >= 0;
}

static bool copy_piece(copier *c, const cli_piece *piece, uint64_t start) {
    if (piece->shard->n_boxes && !open_source(c, piece->stored->file))
        return false;
    for (size_t box = 0; box < piece->shard->n_boxes; box++) {
        cli_runs runs = cli_piece_runs(piece, box);
        for (uint64_t i = 0, count = cli_runs_count(&runs, 1), from, to; i < count; i++) {
            cli_runs_at(&runs, 1, i, &from, &to);
            if (!(runs.loop_count ? copy_loop(c, &runs, from, start + to)
                                  : copy_run(c, from, start + to, runs.length)))
                return false;
        }
    }
    return true;
}

static uint64_t bytes_to_read(const cli_piece *pieces, size_t count) {
    uint64_t bytes = 0;
    for (const cli_piece *piece = pieces; piece < pieces + count; piece++) {
        for (size_t box = 0; box < piece->shard->n_boxes; box++) {
            cli_runs runs = cli_piece_runs(piece, box);
            bytes += runs.length * cli_runs_count(&runs, 0);
        }
    }
    return bytes;
}

bool cli_copy_pieces(cli_context *cli, const cli_piece *pieces, size_t count, topo_new_file *out,
                     uint64_t start) {
    copier c = {cli, out, .source_fd = -1, .buffer = CLI_NEW(cli, char, BUFFER_SIZE),
                .progress = cli_progress_start(cli, bytes_to_read(pieces, count))};
    bool ok = true;
    for (size_t i = 0; ok && i < count; start += pieces[i++].size)
        ok = copy_piece(&c, &pieces[i], start);
    ok = ok && flush(&c) && (ftruncate(out->fd, (off_t)start) == 0 || fail_output(&c));
    cli_progress_finish(&c.progress);
    close_source(&c);
    return ok;
}
