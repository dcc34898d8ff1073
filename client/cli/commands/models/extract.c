/* topoctl extract: a rank's shards as a safetensors file of their own. */
#include <endian.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/text.h"
#include "client/cli/commands/models/commands.h"
#include "client/cli/commands/models/copy.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/print.h"
#include "client/cli/framework/remote.h"
#include "topology/dtype.h"

static bool is_same_file(const char *path, const struct stat *file) {
    struct stat status;
    return stat(path, &status) == 0 && status.st_dev == file->st_dev &&
           status.st_ino == file->st_ino;
}

static bool check_target(cli_context *cli, const char *path, const cli_checkpoint *checkpoint) {
    struct stat target;
    if (stat(path, &target) != 0)
        return true;
    if (!S_ISREG(target.st_mode))
        return cli_fail(cli, "%s: not a regular file; --out names the file to write", path);
    bool taken =
        is_same_file(checkpoint->config, &target) || is_same_file(checkpoint->index, &target);
    for (size_t i = 0; !taken && i < checkpoint->file_count; i++)
        taken = is_same_file(checkpoint->files[i]->path, &target);
    return !taken || cli_fail(cli, "%s: is part of the checkpoint; choose another --out", path);
}

/* The format allows no gaps, so only this order aligns every tensor for a reader that maps it. */
static cli_piece *widest_first(cli_context *cli, const cli_rank_pieces *rank) {
    cli_piece *sorted = CLI_NEW(cli, cli_piece, rank->count), *next = sorted;
    for (uint32_t bytes = 8; bytes > 0; bytes /= 2)
        for (size_t i = 0; i < rank->count; i++)
            if ((topo_dtype_bits(rank->pieces[i].stored->dtype) + 7) / 8 == bytes)
                *next++ = rank->pieces[i];
    return sorted;
}

static void append_entry(topo_buf *header, const cli_piece *piece, uint64_t offset) {
    const Topod__V1__Shard *shard = piece->shard;
    topo_buf_putc(header, ',');
    topo_append_json_string(header, shard->tensor);
    topo_buf_printf(header, ":{\"dtype\":\"%s\",\"shape\":[", piece->stored->dtype);
    for (size_t dim = 0; dim < shard->n_local_shape; dim++)
        topo_buf_printf(header, "%s%" PRIu64, dim ? "," : "", shard->local_shape[dim]);
    topo_buf_printf(header, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", offset,
                    offset + piece->size);
}

/* Returns the size of the whole file. */
static uint64_t build_header(cli_context *cli, const cli_rank_pieces *rank, topo_buf *header) {
    uint64_t length = 0, data = 0;
    topo_buf_append(header, &length, sizeof length);
    topo_buf_puts(header, "{\"__metadata__\":{\"format\":\"pt\",\"topod.job\":");
    topo_append_json_string(header, cli->args[0]);
    topo_buf_printf(header, ",\"topod.revision\":\"%" PRIu64 "\",\"topod.rank\":\"%u\"}",
                    rank->revision, rank->rank);
    for (size_t i = 0; i < rank->count; data += rank->pieces[i++].size)
        append_entry(header, &rank->pieces[i], data);
    topo_buf_printf(header, "}%*s", (int)(7 - header->size % 8), "");
    length = htole64(header->size - sizeof length);
    memcpy(cli_need(header->failed ? NULL : header->data), &length, sizeof length);
    return header->size + data;
}

static bool write_shards(cli_context *cli, const char *path, const cli_rank_pieces *rank,
                         const topo_buf *header) {
    topo_new_file file;
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then an error like any other */
    if (!topo_new_file_open(&file, path, 0666, &cli->error))
        return false;
    if (topo_new_file_write(&file, header->data, header->size, &cli->error) &&
        cli_copy_pieces(cli, rank->pieces, rank->count, &file, header->size))
        return topo_new_file_commit(&file, &cli->error);
    topo_new_file_abandon(&file);
    return false;
}

static void report(cli_context *cli, const char *path, const cli_rank_pieces *rank, uint64_t size) {
    topo_writer writer;
    if (!cli_emit_start(cli, &writer)) {
        cli_line(stdout, CLI_PLAIN, "Wrote %s: %s of rank %u at revision %" PRIu64 ", %s", path,
                 cli_show_count(cli, rank->count, "shard"), rank->rank, rank->revision,
                 cli_show_bytes(cli, size));
        return;
    }
    topo_write_number(&writer, "revision", rank->revision);
    topo_write_number(&writer, "rank", rank->rank);
    topo_write_text(&writer, "path", path);
    topo_write_number(&writer, "tensors", rank->count);
    topo_write_number(&writer, "bytes", size);
    cli_writer_finish(&writer);
}

static bool run_extract(cli_context *cli) {
    const char *path = cli_text(cli, "out");
    if (!path || strcmp(path, "-") == 0)
        return cli_fail_usage(cli, "name the file to write with --out FILE");
    cli_rank_pieces rank;
    if (!cli_rank_pieces_fetch(cli, &rank) || !check_target(cli, path, &rank.checkpoint))
        return false;
    rank.pieces = widest_first(cli, &rank);
    topo_buf header = {0};
    uint64_t size = build_header(cli, &rank, &header);
    bool ok = write_shards(cli, path, &rank, &header);
    topo_buf_fini(&header);
    if (ok)
        report(cli, path, &rank, size);
    return ok;
}

static const cli_option options[] = {
    {"out", CLI_PATH, "FILE", "The safetensors file to write"},
    {0},
};

const cli_command cli_extract_command = {
    .name = "extract",
    .usage = "JOB WHO --model DIR --out FILE",
    .min_args = 1,
    .max_args = 1,
    .summary = "Write a rank's shards as a safetensors file",
    .description = "The tensors keep their names and have their local shapes, with zeros for "
                   "padding. Only the rank's own bytes are read. FILE appears once it is complete.",
    .examples = "# Cut rank 3's part out of a checkpoint\n"
                "topoctl extract chat --rank 3 --model ./llama --out rank3.safetensors\n",
    .options = {cli_who_options, cli_piece_options, options, cli_revision_options},
    .run = run_extract,
};
