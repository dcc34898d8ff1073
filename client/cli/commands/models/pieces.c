#include "client/cli/commands/models/pieces.h"

#include <stdlib.h>

#include "client/cli/framework/print.h"
#include "client/cli/framework/remote.h"
#include "topology/dtype.h"

const cli_option cli_piece_options[] = {
    {"model", CLI_PATH, "DIR", "The checkpoint: a folder of safetensors files"},
    {"tensor", CLI_LIST, "NAME", "Only these tensors"},
    {0},
};

uint64_t cli_runs_count(const cli_runs *runs, size_t first_loop) {
    uint64_t count = 1;
    for (size_t i = first_loop; i < runs->loop_count; i++)
        count *= runs->loops[i].count;
    return count;
}

void cli_runs_at(const cli_runs *runs, size_t first_loop, uint64_t index, uint64_t *from,
                 uint64_t *to) {
    *from = runs->from;
    *to = runs->to;
    for (size_t i = first_loop; i < runs->loop_count; i++) {
        *from += index % runs->loops[i].count * runs->loops[i].from_step;
        *to += index % runs->loops[i].count * runs->loops[i].to_step;
        index /= runs->loops[i].count;
    }
}

/* In bits, since some dtypes are smaller than a byte; and from the start of the tensor. */
static cli_runs runs_in_bits(const cli_piece *piece, const Topod__V1__Box *box) {
    const Topod__V1__Shard *shard = piece->shard;
    uint64_t from_step = topo_dtype_bits(piece->stored->dtype), to_step = from_step;
    cli_runs runs = {.length = from_step};
    for (size_t dim = box->n_shape; dim-- > 0;) {
        uint64_t count = box->shape[dim];
        runs.from += box->offset[dim] * from_step;
        runs.to += box->local_offset[dim] * to_step;
        if (runs.loop_count == 0 && from_step == runs.length && to_step == runs.length) {
            runs.length *= count;
        } else if (count != 1) {
            runs.loops[runs.loop_count].count = count;
            runs.loops[runs.loop_count].from_step = from_step;
            runs.loops[runs.loop_count++].to_step = to_step;
        }
        from_step *= shard->global_shape[dim];
        to_step *= shard->local_shape[dim];
    }
    return runs;
}

static bool is_whole_bytes(const cli_runs *runs) {
    uint64_t all = runs->from | runs->to | runs->length;
    for (size_t i = 0; i < runs->loop_count; i++)
        all |= runs->loops[i].from_step | runs->loops[i].to_step;
    return all % 8 == 0;
}

cli_runs cli_piece_runs(const cli_piece *piece, size_t box) {
    cli_runs runs = runs_in_bits(piece, piece->shard->boxes[box]);
    runs.from = piece->stored->offset + runs.from / 8;
    runs.to /= 8;
    runs.length /= 8;
    for (size_t i = 0; i < runs.loop_count; i++) {
        runs.loops[i].from_step /= 8;
        runs.loops[i].to_step /= 8;
    }
    return runs;
}

static bool measure(cli_context *cli, cli_piece *piece) {
    const Topod__V1__Shard *shard = piece->shard;
    uint64_t bits = topo_dtype_bits(piece->stored->dtype);
    for (size_t dim = 0; dim < shard->n_local_shape; dim++)
        if (__builtin_mul_overflow(bits, shard->local_shape[dim], &bits))
            return cli_fail(cli, "%s: the shard is too large for a file", shard->tensor);
    bool whole = bits % 8 == 0;
    for (size_t box = 0; box < shard->n_boxes; box++) {
        cli_runs runs = runs_in_bits(piece, shard->boxes[box]);
        whole = whole && is_whole_bytes(&runs);
    }
    piece->size = bits / 8;
    return whole || cli_fail(cli,
                             "%s: %s is %s, and the job cuts it inside a byte; give its split "
                             "a granule",
                             piece->stored->file->path, shard->tensor, piece->stored->dtype);
}

/* A shard that is all padding needs nothing of its file, which `reads` therefore does not list. */
static bool init_without_file(cli_context *cli, cli_piece *piece) {
    if (piece->shard->n_boxes || !piece->shard->dtype[0])
        return cli_checkpoint_fail_absent(&(cli_reader){&cli->arena, &cli->error},
                                          piece->stored->file);
    cli_stored_tensor *stand_in = CLI_NEW(cli, cli_stored_tensor, 1);
    *stand_in = *piece->stored;
    stand_in->dtype = piece->shard->dtype;
    piece->stored = stand_in;
    return measure(cli, piece);
}

/* Pairs a shard with the checkpoint's tensor. Fails if that is missing, has another shape or dtype,
 * lies in an absent file, or would be cut inside a byte. */
static bool piece_init(cli_context *cli, cli_piece *piece, const Topod__V1__Shard *shard,
                       const cli_checkpoint *checkpoint) {
    static const char way_out[] = "give the job's own checkpoint, or update the job with --model";
    const cli_stored_tensor *stored = cli_checkpoint_find(checkpoint, shard->tensor);
    *piece = (cli_piece){shard, stored};
    if (!stored)
        return cli_fail(cli, "%s: lacks the job's tensor %s; %s", checkpoint->folder, shard->tensor,
                        way_out);
    if (stored->file->absent)
        return init_without_file(cli, piece);
    if (!cli_stored_has_shape(stored, shard->global_shape, shard->n_global_shape) ||
        (shard->dtype[0] && strcmp(shard->dtype, stored->dtype) != 0))
        return cli_fail(cli, "%s: %s is %s %s, but the job has it as %s %s; %s", stored->file->path,
                        shard->tensor, stored->dtype,
                        cli_show_shape(cli, stored->shape, stored->dim_count), shard->dtype,
                        cli_show_shape(cli, shard->global_shape, shard->n_global_shape), way_out);
    return measure(cli, piece);
}

static int by_place(const void *left, const void *right) {
    const cli_stored_tensor *a = ((const cli_piece *)left)->stored;
    const cli_stored_tensor *b = ((const cli_piece *)right)->stored;
    if (a->file != b->file)
        return strcmp(a->file->path, b->file->path);
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return strcmp(a->name, b->name);
}

static bool ask_daemon(cli_context *cli, Topod__V1__Worker *worker, cli_rank_pieces *out) {
    Topod__V1__GetRankRequest who = TOPOD__V1__GET_RANK_REQUEST__INIT;
    who.job = cli->args[0];
    who.revision = cli_number(cli, "revision", 0);
    who.worker = worker;
    const Topod__V1__GetRankResponse *place = cli_call(cli, &who.base);
    if (!place)
        return false;
    Topod__V1__GetShardsRequest request = TOPOD__V1__GET_SHARDS_REQUEST__INIT;
    request.job = who.job;
    request.revision = out->revision = place->revision;
    request.worker = worker;
    request.tensors = cli_list(cli, "tensor", &request.n_tensors);
    const Topod__V1__GetShardsResponse *reply = cli_call(cli, &request.base);
    if (!reply)
        return false;
    out->rank = place->rank;
    out->count = reply->n_shards;
    out->pieces = CLI_NEW(cli, cli_piece, out->count);
    for (size_t i = 0; i < out->count; i++)
        if (!piece_init(cli, &out->pieces[i], reply->shards[i], &out->checkpoint))
            return false;
    qsort(out->pieces, out->count, sizeof *out->pieces, by_place);
    return true;
}

/* A rank may well hold nothing, but a job without tensors is a mistake. */
static bool check_has_model(cli_context *cli, uint64_t revision) {
    const Topod__V1__Job *job = cli_get_job(cli, cli->args[0], revision);
    if (job && (!job->spec->model || job->spec->model->n_tensors == 0))
        return cli_fail(cli,
                        "job %s has no tensors; give it some with `topoctl update %s --model "
                        "%s`",
                        cli->args[0], cli->args[0], cli_text(cli, "model"));
    return job;
}

bool cli_rank_pieces_fetch(cli_context *cli, cli_rank_pieces *out) {
    const char *path = cli_text(cli, "model");
    Topod__V1__Worker *worker;
    if (!cli_who(cli, true, &worker))
        return false;
    if (!path)
        return cli_fail_usage(cli, "give the checkpoint's folder with --model DIR");
    cli_reader reader = {&cli->arena, &cli->error};
    bool ok = cli_checkpoint_init(&reader, &out->checkpoint, path, CLI_FILES_AT_HAND) &&
              (out->checkpoint.file_count || cli_fail(cli, "%s: has no safetensors file", path)) &&
              ask_daemon(cli, worker, out);
    cli_checkpoint_fini(&out->checkpoint);
    return ok && (out->count || check_has_model(cli, out->revision));
}
