/* topoctl reads: a rank's byte ranges, for loaders that fetch them by themselves. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/commands/models/commands.h"
#include "client/cli/commands/models/pieces.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/remote.h"
#include "client/cli/framework/table.h"

/* `count` runs of `length` bytes, `stride` apart. A single run has a stride of 0. */
typedef struct {
    uint64_t offset, length, stride, count;
} range;

typedef struct {
    const char *path;
    range *ranges;
    size_t count;
    uint64_t bytes;
} file_reads;

/* Runs that touch are one. They can be separate in a shard that is padded or reordered. */
static range simplified(range r) {
    if (r.count == 1 || r.stride == r.length)
        return (range){r.offset, r.length * r.count, 0, 1};
    return r;
}

static void append_ranges(topo_buf *ranges, const cli_runs *runs) {
    range r = {0, runs->length, 0, 1};
    if (runs->loop_count) {
        r.stride = runs->loops[0].from_step;
        r.count = runs->loops[0].count;
    }
    for (uint64_t i = 0, count = cli_runs_count(runs, 1), to; i < count; i++) {
        cli_runs_at(runs, 1, i, &r.offset, &to);
        *(range *)cli_need(topo_buf_extend(ranges, sizeof r)) = simplified(r);
    }
}

static int by_offset(const void *left, const void *right) {
    const range *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* Extends `a` by `b`, if the two make one range. */
static bool merge(range *a, const range *b) {
    if (a->stride != b->stride)
        return false;
    if (a->count == b->count && a->offset + a->length == b->offset)
        a->length += b->length;
    else if (a->stride && a->length == b->length && a->offset + a->count * a->stride == b->offset)
        a->count += b->count;
    else
        return false;
    *a = simplified(*a);
    return true;
}

static file_reads reads_of(cli_context *cli, const cli_piece *pieces, size_t piece_count) {
    topo_buf found = {0};
    for (const cli_piece *piece = pieces; piece < pieces + piece_count; piece++) {
        for (size_t box = 0; box < piece->shard->n_boxes; box++) {
            cli_runs runs = cli_piece_runs(piece, box);
            append_ranges(&found, &runs);
        }
    }
    size_t count = found.size / sizeof(range);
    range *all = cli_need(topo_arena_copy(&cli->arena, topo_buf_text(&found), found.size));
    topo_buf_fini(&found);
    qsort(all, count, sizeof *all, by_offset);

    file_reads file = {pieces->stored->file->path, all};
    for (size_t i = 0; i < count; i++) {
        file.bytes += all[i].length * all[i].count;
        all[file.count++] = all[i];
        while (file.count > 1 && merge(&all[file.count - 2], &all[file.count - 1]))
            file.count--;
    }
    return file;
}

typedef struct {
    file_reads *files;
    size_t count;
    uint64_t bytes;
} rank_reads;

static rank_reads all_reads(cli_context *cli, const cli_rank_pieces *rank) {
    rank_reads reads = {CLI_NEW(cli, file_reads, rank->checkpoint.file_count)};
    const cli_piece *pieces = rank->pieces;
    for (size_t first = 0, end = 0; first < rank->count; first = end) {
        while (end < rank->count && pieces[end].stored->file == pieces[first].stored->file)
            end++;
        file_reads file = reads_of(cli, pieces + first, end - first);
        if (file.count)
            reads.files[reads.count++] = file;
        reads.bytes += file.bytes;
    }
    return reads;
}

static void write_file(topo_writer *writer, const file_reads *file) {
    topo_write_object(writer, NULL);
    topo_write_text(writer, "path", file->path);
    topo_write_number(writer, "bytes", file->bytes);
    topo_write_array(writer, "ranges");
    for (const range *r = file->ranges; r < file->ranges + file->count; r++) {
        topo_write_object(writer, NULL);
        topo_write_number(writer, "offset", r->offset);
        topo_write_number(writer, "length", r->length);
        topo_write_number(writer, "stride", r->stride);
        topo_write_number(writer, "count", r->count);
        topo_write_end(writer);
    }
    topo_write_end(writer);
    topo_write_end(writer);
}

/* " of 15.0 GiB", if every file is there to be counted. */
static const char *show_whole(cli_context *cli, const cli_checkpoint *checkpoint) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < checkpoint->file_count; i++) {
        if (checkpoint->files[i]->absent)
            return "";
        for (size_t j = 0; j < checkpoint->files[i]->tensor_count; j++)
            bytes += checkpoint->files[i]->tensors[j].size;
    }
    return cli_sprintf(cli, " of %s", cli_show_bytes(cli, bytes));
}

static void print_reads(cli_context *cli, const cli_rank_pieces *rank, const rank_reads *reads) {
    cli_table table = cli_table_start("FILE\t>OFFSET\t>LENGTH\t>COUNT\t>STRIDE");
    for (const file_reads *file = reads->files; file < reads->files + reads->count; file++) {
        for (const range *r = file->ranges; r < file->ranges + file->count; r++) {
            cli_cell(&table, "%s", file->path);
            cli_cell(&table, "%" PRIu64, r->offset);
            cli_cell(&table, "%" PRIu64, r->length);
            cli_cell(&table, "%" PRIu64, r->count);
            cli_cell(&table, "%s", r->stride ? cli_sprintf(cli, "%" PRIu64, r->stride) : "");
        }
    }
    cli_table_print(&table);
    cli_line(stdout, CLI_BOLD, "Rank %u reads %s%s, from %zu of %s", rank->rank,
             cli_show_bytes(cli, reads->bytes), show_whole(cli, &rank->checkpoint), reads->count,
             cli_show_count(cli, rank->checkpoint.file_count, "file"));
}

static bool run_reads(cli_context *cli) {
    cli_rank_pieces rank;
    if (!cli_rank_pieces_fetch(cli, &rank))
        return false;
    rank_reads reads = all_reads(cli, &rank);
    topo_writer writer;
    if (!cli_emit_start(cli, &writer)) {
        print_reads(cli, &rank, &reads);
        return true;
    }
    topo_write_number(&writer, "revision", rank.revision);
    topo_write_number(&writer, "rank", rank.rank);
    topo_write_number(&writer, "bytes", reads.bytes);
    topo_write_array(&writer, "files");
    for (size_t i = 0; i < reads.count; i++)
        write_file(&writer, &reads.files[i]);
    cli_writer_finish(&writer);
    return true;
}

const cli_command cli_reads_command = {
    .name = "reads",
    .usage = "JOB WHO --model DIR",
    .min_args = 1,
    .max_args = 1,
    .summary = "List the files and byte ranges that a rank needs",
    .description = "A range is COUNT runs of LENGTH bytes, STRIDE apart, from OFFSET in its file. "
                   "A cut of columns is such a strided range. Ranges that touch are merged.",
    .examples = "# What rank 3 reads of a checkpoint\n"
                "topoctl reads chat --rank 3 --model ./llama\n"
                "# Only its files\n"
                "topoctl reads chat --rank 3 --model ./llama -o json | jq -r '.files[].path'\n",
    .options = {cli_who_options, cli_piece_options, cli_revision_options},
    .run = run_reads,
};
