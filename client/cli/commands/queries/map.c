/* map: fetches a job and its devices, and chooses what to draw of them. */
#include <inttypes.h>
#include <string.h>

#include "client/cli/commands/jobs/crossings.h"
#include "client/cli/commands/jobs/describe.h"
#include "client/cli/commands/queries/commands.h"
#include "client/cli/commands/queries/picture.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/remote.h"
#include "client/cli/spec/layout_flags.h"
#include "topology/hostlist.h"
#include "topology/replicas.h"

static const cli_option map_options[] = {
    {"axis", CLI_TEXT, "NAME", "Mark the groups of this axis by colour and gaps (default tp)"},
    {"hosts", CLI_TEXT, "LIST", "Only these hosts; up to 8 are drawn in full"},
    {"all", CLI_FLAG, NULL, "Leave out no host of a large job"},
    {0},
};

static bool load(cli_context *cli, const Topod__V1__Job *job, topo_layout *layout,
                 topo_devices *devices) {
    const Topod__V1__GetDevicesResponse *reply = cli_get_devices(cli, cli->args[0], job->revision);
    if (!reply)
        return false;
    topo_report report = {.room = TOPO_REPORT_ERROR_ROOM};
    topo_replicas_layout(layout, job->spec,
                         job->parallelism ? job->parallelism->data_parallel_size : 0, &report);
    topo_devices_init(devices, reply->devices, reply->hosts, reply->n_hosts, layout->rank_count,
                      &cli->arena, &report);
    bool ok = topo_report_clean(&report);
    if (!ok) {
        topo_report_close(&report, "this topoctl may be older than the daemon");
        topo_report_fail(&report, &cli->error);
    }
    topo_report_fini(&report);
    return ok;
}

static bool choose_axes(cli_picture *picture, const Topod__V1__Job *job) {
    cli_context *cli = picture->cli;
    const topo_layout *layout = picture->layout;
    char *name = cli_given(cli, "axis") ? cli_text(cli, "axis") : "tp";
    topo_span *grouping = CLI_NEW(cli, topo_span, 1);
    picture->grouping = grouping;
    for (uint32_t i = 0; i < layout->axis_count && i < job->n_axes; i++) {
        if (cli_axis_matters(job, i) || strcmp(layout->axes[i].name, name) == 0)
            picture->axes[picture->axis_count++] = &layout->axes[i];
    }
    return topo_layout_combine(layout, &name, 1, grouping, &cli->error);
}

/* NULL on failure. */
static uint32_t *choose_rows(const cli_picture *picture, uint32_t *count) {
    cli_context *cli = picture->cli;
    topo_hostlist list;
    bool chosen = cli_given(cli, "hosts");
    if (chosen && !topo_hostlist_parse(&list, cli_text(cli, "hosts"), &cli->arena, &cli->error))
        return NULL;
    *count = chosen ? list.count : cli_picture_rows(picture);
    uint32_t *rows = CLI_NEW(cli, uint32_t, *count);
    for (uint32_t i = 0; i < *count; i++) {
        char name[TOPO_MAX_HOST_NAME + 1];
        rows[i] = i;
        if (chosen && topo_hostlist_name(&list, i, name) &&
            !topo_devices_find_host(picture->devices, name, &rows[i], &cli->error))
            return NULL;
    }
    return rows;
}

static void write_map(topo_writer *writer, const Topod__V1__Job *job, const cli_picture *picture,
                      const uint32_t *rows, uint32_t count) {
    const topo_devices *devices = picture->devices;
    topo_write_text(writer, "job", job->spec->name);
    topo_write_number(writer, "revision", job->revision);
    topo_write_number(writer, "rank_count", job->rank_count);
    topo_write_array(writer, "axes");
    for (size_t i = 0; i < job->n_axes; i++)
        rpc_write_message(writer, NULL, &job->axes[i]->base);
    topo_write_end(writer);
    cli_write_crossings(picture->cli, writer, picture->layout, devices);
    topo_write_array(writer, "hosts");
    for (uint32_t i = 0; devices->host_count && i < count; i++) {
        topo_host host;
        topo_devices_host(devices, rows[i], &host);
        topo_write_object(writer, NULL);
        topo_write_text(writer, "name", host.name);
        topo_write_number(writer, "device_count", host.device_count);
        topo_write_row(writer, "ranks");
        for (uint32_t local = 0; local < host.rank_count; local++)
            topo_write_number(writer, NULL, topo_devices_at(devices, (topo_seat){rows[i], local}));
        topo_write_end(writer);
        topo_write_end(writer);
    }
    cli_writer_finish(writer);
}

static void print_title(cli_context *cli, const Topod__V1__Job *job, const topo_layout *layout,
                        const topo_devices *devices) {
    cli_put(stdout, CLI_BOLD, "%s", job->spec->name);
    cli_put(stdout, CLI_PLAIN, ", revision %" PRIu64 ": %s", job->revision,
            cli_show_count(cli, job->rank_count, "rank"));
    if (devices->host_count)
        cli_put(stdout, CLI_PLAIN, " on %s", cli_show_count(cli, devices->node_count, "host"));
    if (devices->count > job->rank_count)
        cli_put(stdout, CLI_PLAIN, " and %s",
                cli_show_count(cli, devices->count - job->rank_count, "spare device"));
    cli_put(stdout, CLI_PLAIN, "; %s layout%s%s", cli_layout_name(job->spec),
            job->rank_count > 1 ? ", " : "", job->rank_count > 1 ? cli_show_axes(cli, job) : "");
    cli_print_crossings(cli, job, layout, devices);
}

static bool run_map(cli_context *cli) {
    const Topod__V1__Job *job = cli_get_job(cli, cli->args[0], cli_number(cli, "revision", 0));
    topo_layout layout;
    topo_devices devices;
    cli_picture picture = {cli, &layout, &devices};
    if (!job || !load(cli, job, &layout, &devices) || !choose_axes(&picture, job))
        return false;
    uint32_t count;
    const uint32_t *rows = choose_rows(&picture, &count);
    if (!rows)
        return false;

    topo_writer writer;
    if (cli_emit_start(cli, &writer)) {
        write_map(&writer, job, &picture, rows, count);
        return true;
    }
    print_title(cli, job, &layout, &devices);
    cli_picture_draw(&picture, rows, count, cli_given(cli, "all"));
    return true;
}

const cli_command cli_map_command = {
    .name = "map",
    .usage = "JOB",
    .min_args = 1,
    .max_args = 1,
    .summary = "Draw the hosts, devices and axes",
    .description =
        "Up to 8 hosts are drawn in full: each device's rank, and its index on each axis. "
        "More get a line each. A dot is a spare device.",
    .examples = "topoctl map chat\n"
                "# Look closely at a part of a large job\n"
                "topoctl map pretrain --hosts 'gpu[0416-0419]' --axis ep\n",
    .options = {map_options, cli_revision_options},
    .run = run_map,
};
