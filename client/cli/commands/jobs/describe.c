#include "client/cli/commands/jobs/describe.h"

#include <string.h>

#include "base/text.h"
#include "client/cli/spec/layout_flags.h"

enum {
    HOST_GROUPS_SHOWN = 8
};

bool cli_axis_matters(const Topod__V1__Job *job, size_t index) {
    const Topod__V1__Axis *axis = job->axes[index];
    bool idle = strcmp(axis->name, "etp") == 0 || strcmp(axis->name, "edp") == 0;
    bool has_ep = false;
    for (size_t i = 0; i < job->n_axes; i++) {
        if (job->axes[i]->kind == TOPOD__V1__PARALLEL_AXIS__PARALLEL_AXIS_EXPERT) {
            has_ep = true;
            idle &= job->axes[i]->size == 1;
        }
    }
    return axis->size > 1 && !(has_ep && idle);
}

const char *cli_show_axes(cli_context *cli, const Topod__V1__Job *job) {
    topo_buf text = {0};
    for (size_t i = 0; i < job->n_axes; i++) {
        if (cli_axis_matters(job, i))
            topo_buf_printf(&text, "%s%s=%u", text.size ? " " : "", job->axes[i]->name,
                            job->axes[i]->size);
    }
    return text.size ? cli_keep(cli, &text) : "-";
}

const char *cli_show_brief(cli_context *cli, const char *text, size_t most) {
    if (strlen(text) <= most)
        return text;
    return cli_sprintf(cli, "%.*s...", (int)topo_utf8_trim(text, most - 3), text);
}

static void describe_hosts(cli_context *cli, cli_table *facts, const Topod__V1__JobSpec *spec) {
    for (size_t i = 0; i < TOPO_MIN(spec->n_hosts, HOST_GROUPS_SHOWN); i++) {
        const Topod__V1__HostGroup *group = spec->hosts[i];
        topo_buf place = {0};
        for (size_t j = 0; j < group->n_location; j++)
            topo_buf_printf(&place, "%s%s", j ? "/" : ", at ", group->location[j]);
        cli_fact(facts, i ? "" : "hosts", "%s, %s each%s", cli_show_brief(cli, group->names, 200),
                 cli_show_count(cli, group->devices_per_host, "device"), cli_keep(cli, &place));
    }
    if (spec->n_hosts > HOST_GROUPS_SHOWN)
        cli_fact(facts, "", "and %s",
                 cli_show_count(cli, spec->n_hosts - HOST_GROUPS_SHOWN, "more group"));

    const Topod__V1__DeviceConfigurationProto *devices = spec->devices;
    if (devices && !spec->n_hosts)
        cli_fact(facts, "devices", "%s: %s", devices->name,
                 cli_show_count(cli, (uint64_t)devices->num_devices, "device"));
    if (!spec->n_hosts && !(devices && devices->n_device))
        cli_fact(facts, "hosts", "not listed; those that join get the ranks");
}

static void describe_rules(cli_context *cli, cli_table *facts, const Topod__V1__JobSpec *spec) {
    topo_buf axes = {0};
    for (size_t i = 0; i < spec->n_keep_together; i++)
        topo_buf_printf(&axes, "%s%s", i ? ", " : "", spec->keep_together[i]);
    if (spec->n_keep_together)
        cli_fact(facts, "together", "each group of %s in one location", cli_keep(cli, &axes));
    if (spec->min_dp)
        cli_fact(facts, "replicas", "may shrink to %u while hosts are missing", spec->min_dp);
    if (spec->independent_replicas)
        cli_fact(facts, "replicas", "independent: each starts and restarts alone");
}

void cli_describe_job(cli_context *cli, cli_table *facts, const Topod__V1__Job *job) {
    const Topod__V1__JobSpec *spec = job->spec;
    cli_fact(facts, "ranks", "%s", cli_show_number(cli, job->rank_count));
    bool ordered = cli_layout_of(spec) == TOPOD__V1__JOB_SPEC__LAYOUT_MEGATRON && spec->megatron &&
                   *spec->megatron->order;
    cli_fact(facts, "layout", "%s%s%s", cli_layout_name(spec), ordered ? ", in the order " : "",
             ordered ? spec->megatron->order : "");
    cli_fact(facts, "axes", "%s", cli_show_axes(cli, job));
    describe_hosts(cli, facts, spec);
    describe_rules(cli, facts, spec);

    const Topod__V1__Model *model = spec->model;
    if (model)
        cli_fact(facts, "model", "%s%s%s, %s%s%s", model->architecture,
                 *model->architecture ? ", " : "", cli_show_count(cli, model->layers, "layer"),
                 model->experts ? cli_show_count(cli, model->experts, "expert") : "",
                 model->experts ? ", " : "", cli_show_count(cli, model->n_tensors, "tensor spec"));
}
