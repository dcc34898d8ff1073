/* rank and groups. */
#include <inttypes.h>

#include "client/cli/commands/queries/commands.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/remote.h"
#include "client/cli/framework/table.h"
#include "topology/span.h"
#include "topology/xla.h"

/* Without --list-ranks. */
enum {
    MEMBERS_SHOWN = 16,
    GROUPS_SHOWN = 16,
};

static const cli_option rank_options[] = {
    {"list-ranks", CLI_FLAG, NULL, "List every member of each group"},
    {"wait", CLI_FLAG, NULL, "Until --timeout, wait for the job to exist and to have its hosts"},
    {0},
};

static const cli_option groups_options[] = {
    {"axes", CLI_TEXT, "A,B", "Required: the axes along which members differ, slowest first",
     .aliases = "axis"},
    {"list-ranks", CLI_FLAG, NULL, "List every member of every group, or of WHO's"},
    {0},
};

static topo_span span_of(const Topod__V1__Group *group) {
    topo_span span = TOPO_SPAN_EMPTY;
    for (size_t i = 0; i < TOPO_MIN(group->n_strides, TOPO_MAX_DIGITS); i++) {
        const Topod__V1__Group__Stride *stride = group->strides[i];
        if (stride->size > 1 && stride->step) {
            span.digits[span.count++] = (topo_digit){stride->size, stride->step};
            span.size *= stride->size;
        }
    }
    return span;
}

/* "4-7", "0,4,8" or, for a large group that is not asked for in full, "0,8,16,24,...,1016". */
static const char *show_members(cli_context *cli, const topo_span *span, uint32_t first) {
    uint32_t last = first + topo_span_offset(span, span->size - 1);
    if (span->count == 1 && span->digits[0].step == 1)
        return cli_sprintf(cli, "%u-%u", first, last);
    bool whole = span->size <= MEMBERS_SHOWN || cli_given(cli, "list-ranks");
    uint32_t count = whole ? span->size : MEMBERS_SHOWN / 2;
    uint32_t *members = CLI_NEW(cli, uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        members[i] = first + topo_span_offset(span, i);
    const char *text = cli_show_ranges(cli, members, count);
    return whole ? text : cli_sprintf(cli, "%s,...,%u", text, last);
}

static void print_own_groups(cli_context *cli, Topod__V1__Group *const *groups, size_t count) {
    cli_table table = cli_table_start("AXIS\t>SIZE\t>INDEX\t>GROUP\tRANKS");
    for (size_t i = 0; i < count; i++) {
        const Topod__V1__Group *group = groups[i];
        topo_span span = span_of(group);
        cli_style style = group->size > 1 ? CLI_PLAIN : CLI_DIM;
        cli_styled_cell(&table, style, "%s", group->name);
        cli_styled_cell(&table, style, "%u", group->size);
        cli_styled_cell(&table, style, "%u", group->index);
        cli_styled_cell(&table, style, "%u", group->id);
        cli_styled_cell(&table, style, "%s", show_members(cli, &span, group->first_rank));
    }
    putchar('\n');
    cli_table_print(&table);
}

static bool run_rank(cli_context *cli) {
    Topod__V1__GetRankRequest request = TOPOD__V1__GET_RANK_REQUEST__INIT;
    if (!cli_who(cli, true, &request.worker))
        return false;
    request.job = cli->args[0];
    request.revision = cli_number(cli, "revision", 0);
    request.list_ranks = cli_given(cli, "list-ranks");
    request.wait = cli_given(cli, "wait");
    const Topod__V1__GetRankResponse *reply = cli_call(cli, &request.base);
    if (!reply || cli_emit(cli, &reply->base))
        return reply != NULL;

    cli_table facts = cli_facts_start();
    cli_fact(&facts, "job", "%s, revision %" PRIu64, request.job, reply->revision);
    cli_fact(&facts, "rank", "%u of %u", reply->rank, reply->rank_count);
    if (*reply->device)
        cli_fact(&facts, "device", "%s", reply->device);
    if (*reply->host)
        cli_fact(&facts, "host", "%s, node %u of %u; local rank %u of %u", reply->host,
                 reply->node_rank, reply->node_count, reply->local_rank, reply->local_rank_count);
    if (reply->n_layers)
        cli_fact(&facts, "layers", "%s", cli_show_ranges(cli, reply->layers, reply->n_layers));
    if (reply->n_experts)
        cli_fact(&facts, "experts", "%s", cli_show_ranges(cli, reply->experts, reply->n_experts));
    cli_table_print(&facts);
    print_own_groups(cli, reply->groups, reply->n_groups);
    return true;
}

static const char *show_iota(cli_context *cli, const Topod__V1__GetGroupsResponse *reply) {
    topo_buf text = {0};
    topo_append_xla_iota(&text, reply->device_list->iota_replica_group_list);
    return cli_keep(cli, &text);
}

/* With a worker, the reply lists that worker's group alone. */
static const char *show_lists(cli_context *cli, const Topod__V1__GetGroupsResponse *reply) {
    const Topod__V1__CollectiveDeviceListProto *all = reply->device_list;
    topo_buf text = {0};
    if (reply->group) {
        for (size_t i = 0; i < reply->group->n_ranks; i++)
            topo_buf_printf(&text, "%s%u", i ? "," : "{{", reply->group->ranks[i]);
        topo_buf_puts(&text, "}}");
    } else {
        topo_append_xla_groups(&text, all->replica_groups, all->n_replica_groups);
    }
    return cli_keep(cli, &text);
}

/* Every group has the strides of `sample`. */
static void print_all_groups(cli_context *cli, const Topod__V1__Group *sample, uint32_t count) {
    topo_span span = span_of(sample), rest = topo_span_rest(&span, count * span.size);
    uint32_t shown = cli_given(cli, "list-ranks") ? count : TOPO_MIN(count, GROUPS_SHOWN);
    cli_table table = cli_table_start(">GROUP\tRANKS");
    for (uint32_t id = 0; id < shown; id++) {
        cli_cell(&table, "%u", id);
        cli_cell(&table, "%s", show_members(cli, &span, topo_span_offset(&rest, id)));
    }
    putchar('\n');
    cli_table_print(&table);
    if (shown < count)
        cli_line(stdout, CLI_DIM, "... and %s; --list-ranks lists them",
                 cli_show_count(cli, count - shown, "more group"));
}

static bool print_groups(cli_context *cli, const Topod__V1__GetGroupsResponse *reply, bool own) {
    const Topod__V1__IotaReplicaGroupListProto *iota = reply->device_list->iota_replica_group_list;
    if (!reply->group)
        return cli_fail_reply(cli, "group");
    cli_table facts = cli_facts_start();
    cli_fact(&facts, "job", "%s, revision %" PRIu64, cli->args[0], reply->revision);
    cli_fact(&facts, "groups", "%s of %s along %s",
             cli_show_number(cli, (uint64_t)iota->num_replica_groups),
             cli_show_count(cli, (uint64_t)iota->num_devices_per_group, "rank"),
             reply->group->name);
    cli_fact(&facts, "xla", "%s", show_iota(cli, reply));
    cli_table_print(&facts);
    if (own)
        print_own_groups(cli, &reply->group, 1);
    else
        print_all_groups(cli, reply->group, (uint32_t)iota->num_replica_groups);
    return true;
}

static bool run_groups(cli_context *cli) {
    Topod__V1__GetGroupsRequest request = TOPOD__V1__GET_GROUPS_REQUEST__INIT;
    if (cli_given(cli, "axes"))
        request.axes = cli_split(cli, cli_text(cli, "axes"), ',', &request.n_axes);
    if (!request.n_axes)
        return cli_fail_usage(cli, "say which groups, with --axes tp or --axes dp,tp");
    if (!cli_who(cli, false, &request.worker))
        return false;
    bool own = request.worker != NULL, table = cli->format == CLI_FORMAT_TABLE;
    request.job = cli->args[0];
    request.revision = cli_number(cli, "revision", 0);
    request.list_ranks = cli_given(cli, "list-ranks") && !table;

    /* A table is drawn from the strides of one group, so it needs no list, however large the job.
     */
    Topod__V1__Worker first = TOPOD__V1__WORKER__INIT;
    first.id_case = TOPOD__V1__WORKER__ID_RANK;
    if (table && !own)
        request.worker = &first;

    const Topod__V1__GetGroupsResponse *reply = cli_call(cli, &request.base);
    if (!reply || cli_emit(cli, &reply->base))
        return reply != NULL;
    if (!reply->device_list || !reply->device_list->iota_replica_group_list)
        return cli_fail_reply(cli, "groups");
    if (table)
        return print_groups(cli, reply, own);
    puts(request.list_ranks ? show_lists(cli, reply) : show_iota(cli, reply));
    return true;
}

const cli_command cli_rank_command = {
    .name = "rank",
    .usage = "JOB WHO",
    .min_args = 1,
    .max_args = 1,
    .summary = "Show a worker's place: its host, groups, layers and experts",
    .description =
        "In each group, INDEX is the worker's position and GROUP the group's own number: "
        "the key and color of ncclCommSplit.",
    .examples = "topoctl rank chat --rank 6\n"
                "topoctl rank chat --device gpu02/3 -o json\n",
    .options = {cli_who_options, rank_options, cli_revision_options},
    .run = run_rank,
};

const cli_command cli_groups_command = {
    .name = "groups",
    .usage = "JOB --axes A,B [WHO]",
    .min_args = 1,
    .max_args = 1,
    .summary = "Show the collective groups of some axes",
    .examples = "topoctl groups chat --axes tp\n"
                "topoctl groups chat --axes dp,tp --rank 6\n"
                "# As XLA prints them: [2,4]<=[4,2]T(1,0)\n"
                "topoctl groups chat --axes dp -o xla\n",
    .format = "xla",
    .options = {groups_options, cli_who_options, cli_revision_options},
    .run = run_groups,
};
