/* shards and tensor. */
#include <inttypes.h>
#include <string.h>

#include "base/map.h"
#include "client/cli/codec/show.h"
#include "client/cli/commands/jobs/describe.h"
#include "client/cli/commands/queries/commands.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/remote.h"
#include "topology/dtype.h"

enum {
    BOXES_SHOWN = 6,
    RANKS_WIDTH = 40,
};

static const cli_option shards_options[] = {
    {"tensor", CLI_LIST, "NAME...", "Only these tensors, with layer and expert numbers filled in"},
    {0},
};

/* As Python slices: "[0:1024, :] + [4096:4352, :]". */
static const char *show_boxes(cli_context *cli, const Topod__V1__Shard *shard) {
    topo_buf text = {0};
    for (size_t i = 0; i < TOPO_MIN(shard->n_boxes, BOXES_SHOWN); i++) {
        const Topod__V1__Box *box = shard->boxes[i];
        topo_buf_puts(&text, i ? " + [" : "[");
        for (size_t dim = 0; dim < TOPO_MIN(box->n_offset, box->n_shape); dim++) {
            topo_buf_puts(&text, dim ? ", " : "");
            if (dim < shard->n_global_shape && box->shape[dim] == shard->global_shape[dim])
                topo_buf_putc(&text, ':');
            else
                topo_buf_printf(&text, "%" PRIu64 ":%" PRIu64, box->offset[dim],
                                box->offset[dim] + box->shape[dim]);
        }
        topo_buf_putc(&text, ']');
    }
    if (shard->n_boxes > BOXES_SHOWN)
        topo_buf_printf(&text, " + %zu more", shard->n_boxes - BOXES_SHOWN);
    return shard->n_boxes ? cli_keep(cli, &text) : "nothing";
}

static uint64_t shard_bytes(const Topod__V1__Shard *shard) {
    uint64_t elements = 1;
    for (size_t dim = 0; dim < shard->n_local_shape; dim++)
        elements *= shard->local_shape[dim];
    return topo_dtype_bytes(topo_dtype_bits(shard->dtype), elements);
}

/* The columns LOCAL SHAPE, SIZE and HOLDS. */
static void add_shard(cli_context *cli, cli_table *table, const Topod__V1__Shard *shard) {
    cli_cell(table, "%s", cli_show_shape(cli, shard->local_shape, shard->n_local_shape));
    cli_cell(table, "%s", *shard->dtype ? cli_show_bytes(cli, shard_bytes(shard)) : "");
    cli_cell(table, "%s", show_boxes(cli, shard));
}

static bool run_shards(cli_context *cli) {
    Topod__V1__GetShardsRequest request = TOPOD__V1__GET_SHARDS_REQUEST__INIT;
    if (!cli_who(cli, true, &request.worker))
        return false;
    request.job = cli->args[0];
    request.revision = cli_number(cli, "revision", 0);
    request.tensors = cli_list(cli, "tensor", &request.n_tensors);
    const Topod__V1__GetShardsResponse *reply = cli_call(cli, &request.base);
    if (!reply || cli_emit(cli, &reply->base))
        return reply != NULL;
    if (!reply->n_shards) {
        cli_line(stderr, CLI_PLAIN, "This worker holds %s.",
                 request.n_tensors ? "none of these tensors" : "no tensor");
        return true;
    }

    cli_table table = cli_table_start("TENSOR\tDTYPE\tSHAPE\tLOCAL SHAPE\t>SIZE\tHOLDS");
    uint64_t bytes = 0;
    for (size_t i = 0; i < reply->n_shards; i++) {
        const Topod__V1__Shard *shard = reply->shards[i];
        cli_cell(&table, "%s", shard->tensor);
        cli_cell(&table, "%s", shard->dtype);
        cli_cell(&table, "%s", cli_show_shape(cli, shard->global_shape, shard->n_global_shape));
        add_shard(cli, &table, shard);
        bytes += TOPO_MIN(shard_bytes(shard), UINT64_MAX - bytes);
    }
    cli_table_print(&table);
    cli_line(stdout, CLI_DIM, "rank %u holds %s, %s, in revision %" PRIu64, reply->shards[0]->rank,
             cli_show_count(cli, reply->n_shards, "shard"), cli_show_bytes(cli, bytes),
             reply->revision);
    return true;
}

/* The ranks that hold the same shard. */
typedef struct {
    const Topod__V1__Shard *shard;
    topo_buf ranks; /* of uint32_t */
} holders;

/* Fills `rows`, which has room for every shard, and returns how many it used. */
static size_t gather_holders(cli_context *cli, const Topod__V1__DistributedTensor *tensor,
                             holders *rows) {
    topo_map seen = {0};
    size_t count = 0;
    for (size_t i = 0; i < tensor->n_shards; i++) {
        Topod__V1__Shard placed = *tensor->shards[i];
        placed.rank = 0;
        placed.tensor = "";
        uint8_t *key = CLI_NEW(cli, uint8_t, protobuf_c_message_get_packed_size(&placed.base));
        size_t size = protobuf_c_message_pack(&placed.base, key);
        holders *row = topo_map_get(&seen, key, size);
        if (!row) {
            row = &rows[count++];
            row->shard = tensor->shards[i];
            cli_need(topo_map_put(&seen, key, size, row) ? row : NULL);
        }
        topo_buf_append(&row->ranks, &tensor->shards[i]->rank, sizeof(uint32_t));
    }
    topo_map_fini(&seen);
    return count;
}

static void print_holders(cli_context *cli, const Topod__V1__DistributedTensor *tensor) {
    holders *rows = CLI_NEW(cli, holders, tensor->n_shards);
    cli_table table = cli_table_start("RANKS\t>COPIES\tLOCAL SHAPE\t>SIZE\tHOLDS");
    for (size_t i = 0, count = gather_holders(cli, tensor, rows); i < count; i++) {
        size_t copies = rows[i].ranks.size / sizeof(uint32_t);
        const uint32_t *ranks = cli_need(rows[i].ranks.failed ? NULL : rows[i].ranks.data);
        cli_cell(&table, "%s",
                 cli_show_brief(cli, cli_show_ranges(cli, ranks, copies), RANKS_WIDTH));
        cli_cell(&table, "%s", cli_show_number(cli, copies));
        add_shard(cli, &table, rows[i].shard);
        topo_buf_fini(&rows[i].ranks);
    }
    putchar('\n');
    cli_table_print(&table);
}

static bool run_tensor(cli_context *cli) {
    Topod__V1__GetTensorRequest request = TOPOD__V1__GET_TENSOR_REQUEST__INIT;
    request.job = cli->args[0];
    request.revision = cli_number(cli, "revision", 0);
    request.tensor_case = TOPOD__V1__GET_TENSOR_REQUEST__TENSOR_NAME;
    request.name = cli->args[1];
    const Topod__V1__GetTensorResponse *reply = cli_call(cli, &request.base);
    if (!reply || cli_emit(cli, &reply->base))
        return reply != NULL;
    const Topod__V1__DistributedTensor *tensor = reply->tensor;
    if (!tensor)
        return cli_fail_reply(cli, "tensor");

    const char *dtype = tensor->n_shards ? tensor->shards[0]->dtype : "";
    cli_table facts = cli_facts_start();
    cli_fact(&facts, "job", "%s, revision %" PRIu64, request.job, reply->revision);
    cli_fact(&facts, "tensor", "%s", tensor->name);
    cli_fact(&facts, "shape", "%s%s%s, %s",
             cli_show_shape(cli, tensor->global_shape, tensor->n_global_shape), *dtype ? " " : "",
             dtype, cli_show_count(cli, tensor->total_elements, "element"));
    for (size_t i = 0; i < tensor->n_strategy; i++) {
        Topod__V1__Split rest = *tensor->strategy[i];
        rest.dim = 0;
        topo_buf text = {0};
        cli_append_message(&text, &rest.base);
        cli_fact(&facts, i ? "" : "split", "dim %d %s", tensor->strategy[i]->dim,
                 cli_keep(cli, &text));
    }
    cli_table_print(&facts);
    print_holders(cli, tensor);
    return true;
}

const cli_command cli_shards_command = {
    .name = "shards",
    .usage = "JOB WHO [--tensor NAME...]",
    .min_args = 1,
    .max_args = 1,
    .summary = "Show what a worker holds of each tensor",
    .description = "HOLDS gives the slices of the whole tensor, in the order in which they lie in "
                   "the worker's buffer. What they leave of LOCAL SHAPE is padding.",
    .examples = "topoctl shards chat --rank 6\n"
                "topoctl shards chat --device gpu01/0 --tensor model.embed_tokens.weight\n",
    .options = {cli_who_options, shards_options, cli_revision_options},
    .run = run_shards,
};

const cli_command cli_tensor_command = {
    .name = "tensor",
    .usage = "JOB NAME",
    .min_args = 2,
    .max_args = 2,
    .summary = "Show what each worker holds of one tensor",
    .examples = "topoctl tensor chat model.layers.0.self_attn.q_proj.weight\n",
    .options = {cli_revision_options},
    .run = run_tensor,
};
