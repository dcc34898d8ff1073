/* A host file that is accepted makes a job, unless it has too many devices. */
#include "client/cli/formats/hostfiles/hostfile.h"
#include "tests/fuzz/models/input.h"
#include "topology/hostlist.h"

static uint64_t count_devices(cli_context *cli, const Topod__V1__JobSpec *spec) {
    uint64_t devices = 0;
    for (size_t i = 0; i < spec->n_hosts; i++) {
        topo_hostlist list;
        if (!topo_hostlist_parse(&list, spec->hosts[i]->names, &cli->arena, &cli->error))
            abort();
        devices += (uint64_t)list.count * spec->hosts[i]->devices_per_host;
    }
    return devices;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cli_context cli = {0};
    Topod__V1__JobSpec spec = TOPOD__V1__JOB_SPEC__INIT;
    const char *text = fuzz_text(&cli, data, size);
    bool ok = text && cli_hostfile_parse(text, size % 2, &spec, &cli.arena, &cli.error);
    if (ok && count_devices(&cli, &spec) <= TOPO_MAX_RANKS && !fuzz_compiles(&spec))
        abort();
    return fuzz_finish(&cli, ok);
}
