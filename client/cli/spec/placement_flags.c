#include "client/cli/spec/placement_flags.h"

#include "topology/devices.h"
#include "topology/layout.h"

bool cli_apply_placement_flags(cli_context *cli, Topod__V1__JobSpec *spec) {
    spec->min_dp = (uint32_t)TOPO_MIN(cli_number(cli, "min-dp", spec->min_dp), UINT32_MAX);
    const char *axes = cli_text(cli, "keep-together");
    if (axes && *axes)
        spec->keep_together = cli_split(cli, axes, ',', &spec->n_keep_together);
    else if (axes)
        spec->n_keep_together = 0;
    bool on = cli_given(cli, "independent-replicas");
    bool off = cli_given(cli, "no-independent-replicas");
    if (on || off)
        spec->independent_replicas = on;
    return !(on && off) ||
           cli_fail_usage(cli, "give either --independent-replicas or --no-independent-replicas");
}

static bool replica_spans_hosts(const topo_layout *layout, const topo_devices *devices) {
    for (uint32_t host = 0; host < devices->node_count; host++)
        if (topo_devices_ranks_on(devices, host) % layout->parallelism.world_size)
            return true;
    return false;
}

void cli_review_shares(cli_context *cli, const Topod__V1__JobSpec *spec, cli_warnings *warnings) {
    topo_report report = {0};
    topo_layout layout;
    topo_devices devices;
    topo_layout_init(&layout, spec, &report);
    topo_devices_init(&devices, spec->devices, spec->hosts, spec->n_hosts, layout.rank_count,
                      &cli->arena, &report);
    bool valid = topo_report_clean(&report);
    topo_report_fini(&report);
    if (!valid || layout.style != TOPO_LAYOUT_VLLM || !replica_spans_hosts(&layout, &devices))
        return;
    uint32_t most = 0, least = UINT32_MAX, fewest_devices = UINT32_MAX;
    for (uint32_t i = 0; i < devices.node_count; i++) {
        topo_host host;
        topo_devices_host(&devices, i, &host);
        most = TOPO_MAX(most, host.rank_count);
        least = TOPO_MIN(least, host.rank_count);
        fewest_devices = TOPO_MIN(fewest_devices, host.device_count);
    }
    if (most <= least)
        return;
    uint32_t each = layout.rank_count / devices.node_count;
    cli_warnings_add(
        cli, warnings,
        "the hosts get from %u to %u ranks, which suits topoctl exec, but vLLM's own "
        "launch (--nnodes) gives every host as many; for that, %s",
        least, most,
        layout.rank_count % devices.node_count == 0 && each <= fewest_devices
            ? cli_sprintf(cli, "use --devices-per-host %u", each)
            : cli_sprintf(cli, "list hosts that share the %u ranks equally", layout.rank_count));
}
