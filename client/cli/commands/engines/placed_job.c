#include "client/cli/commands/engines/commands.h"
#include "client/cli/framework/remote.h"

bool cli_get_placed_job(cli_context *cli, cli_placed_job *out) {
    const Topod__V1__Job *job = cli_get_job(cli, cli->args[0], cli_number(cli, "revision", 0));
    const Topod__V1__GetDevicesResponse *listed =
        job ? cli_get_devices(cli, cli->args[0], job->revision) : NULL;
    if (!listed || !cli_engine_job_init(&out->job, job, &cli->arena, &cli->error))
        return false;
    out->revision = job->revision;
    out->stated_local_replicas =
        job->spec->parallelism ? job->spec->parallelism->data_parallel_size_local : 0;
    topo_report report = {0};
    topo_devices_init(&out->devices, listed->devices, NULL, 0, job->rank_count, &cli->arena,
                      &report);
    return topo_report_clean(&report) || cli_fail_reply(cli, "device for each rank");
}

bool cli_find_node(cli_context *cli, const cli_placed_job *placed, const char *name,
                   uint32_t *host) {
    if (!placed->devices.host_count)
        return cli_fail(
            cli,
            "job %s has no hosts yet, so %s has no ranks; list them with topoctl update --hosts",
            placed->job.name, name);
    return topo_devices_find_host(&placed->devices, name, host, &cli->error) &&
           (*host < placed->devices.node_count ||
            cli_fail(cli, "%s is a spare of job %s, with no ranks", name, placed->job.name));
}
