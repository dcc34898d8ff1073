#include "client/cli/commands/jobs/crossings.h"

#include "client/cli/commands/jobs/describe.h"

typedef struct {
    const char *crosses; /* "nothing", "hosts" or "locations" */
    size_t level;        /* of locations: the outermost that differs, from 1 */
    const char *within;  /* the innermost level that the widest group stays in, or "" */
    const char *between[2];
} crossing;

static const char *name_at(const topo_candidate *host, size_t level) {
    return level < host->location_count ? host->location[level] : host->name;
}

static crossing crossing_of(const topo_placement *placement, const topo_axis *axis) {
    topo_locality where = topo_locality_of(placement, &axis->span);
    if (!where.across_hosts)
        return (crossing){"nothing", 0, ""};
    topo_rank_pair pair = where.located ? where.widest : where.first;
    const topo_candidate *a = &placement->hosts[placement->host_of[pair.first]];
    const topo_candidate *b = &placement->hosts[placement->host_of[pair.stray]];
    size_t shared = topo_shared_levels(a, b);
    return (crossing){where.located ? "locations" : "hosts",
                      where.located ? shared + 1 : 0,
                      shared ? a->location[shared - 1] : "",
                      {name_at(a, shared), name_at(b, shared)}};
}

static topo_placement placement_of(cli_context *cli, const topo_devices *devices) {
    topo_placement placement;
    if (!topo_placement_of_devices(&placement, devices, &cli->arena))
        cli_need(NULL);
    return placement;
}

static const char *show(cli_context *cli, const crossing *found) {
    if (!found->between[0])
        return "nothing: each group is on one host";
    const char *what =
        found->level ? cli_sprintf(cli, "location level %zu", found->level) : "hosts";
    return cli_sprintf(cli, "%s, as between %s and %s%s%s", what, found->between[0],
                       found->between[1], *found->within ? " in " : "", found->within);
}

void cli_describe_crossings(cli_context *cli, cli_table *facts, const Topod__V1__Job *job,
                            const topo_layout *layout, const topo_devices *devices) {
    if (devices->node_count < 2)
        return;
    topo_placement placement = placement_of(cli, devices);
    for (uint32_t i = 0; i < layout->axis_count && i < job->n_axes; i++) {
        if (!cli_axis_matters(job, i))
            continue;
        crossing found = crossing_of(&placement, &layout->axes[i]);
        cli_fact(facts, cli_sprintf(cli, "%s crosses", layout->axes[i].name), "%s",
                 show(cli, &found));
    }
}

void cli_print_crossings(cli_context *cli, const Topod__V1__Job *job, const topo_layout *layout,
                         const topo_devices *devices) {
    bool several = devices->node_count > 1, located = false;
    topo_placement placement = several ? placement_of(cli, devices) : (topo_placement){0};
    for (uint32_t host = 0; several && host < devices->node_count; host++)
        located |= placement.hosts[host].location_count > 0;
    size_t count = 0;
    for (uint32_t i = 0; several && !located && i < layout->axis_count && i < job->n_axes; i++)
        if (cli_axis_matters(job, i) &&
            topo_locality_of(&placement, &layout->axes[i].span).across_hosts)
            cli_put(stdout, CLI_PLAIN, "%s %s", count++ ? "," : ";", layout->axes[i].name);
    cli_line(stdout, CLI_PLAIN, "%s", count > 1 ? " cross hosts" : count ? " crosses hosts" : "");
    if (located) {
        cli_table facts = cli_facts_start();
        cli_describe_crossings(cli, &facts, job, layout, devices);
        cli_table_print(&facts);
    }
}

void cli_write_crossings(cli_context *cli, topo_writer *writer, const topo_layout *layout,
                         const topo_devices *devices) {
    topo_placement placement =
        devices->node_count ? placement_of(cli, devices) : (topo_placement){0};
    topo_write_array(writer, "crossings");
    for (uint32_t i = 0; devices->node_count && i < layout->axis_count; i++) {
        crossing found = crossing_of(&placement, &layout->axes[i]);
        topo_write_object(writer, NULL);
        topo_write_text(writer, "axis", layout->axes[i].name);
        topo_write_text(writer, "crosses", found.crosses);
        topo_write_number(writer, "level", found.level);
        topo_write_text(writer, "within", found.within);
        topo_write_row(writer, "between");
        for (size_t j = 0; found.between[0] && j < 2; j++)
            topo_write_text(writer, NULL, found.between[j]);
        topo_write_end(writer);
        topo_write_end(writer);
    }
    topo_write_end(writer);
}
