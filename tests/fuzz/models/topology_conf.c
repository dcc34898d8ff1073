/* Any topology.conf is refused, or places the hosts of a job. */
#include "client/cli/formats/hostfiles/hostfile.h"
#include "client/cli/formats/hostfiles/locate.h"
#include "tests/fuzz/models/input.h"

static bool is_small(const cli_switch *leaves) {
    size_t nodes = 0;
    for (const cli_switch *leaf = leaves; leaf; leaf = leaf->next)
        nodes += leaf->nodes.count;
    return nodes <= 4096;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cli_context cli = {0};
    cli_warnings warnings = {0};
    Topod__V1__JobSpec spec = TOPOD__V1__JOB_SPEC__INIT;
    if (size % 2 &&
        !cli_hostfile_parse("gpu1:1\ngpu2.ib:2\ngpu3:1", 0, &spec, &cli.arena, &cli.error))
        abort();
    const char *text = fuzz_text(&cli, data, size);
    cli_reader reader = {&cli.arena, &cli.error};
    const cli_switch *leaves = text ? cli_switches_parse(&reader, text) : NULL;
    bool ok =
        leaves && (!is_small(leaves) || cli_locate_hosts(&reader, leaves, 1, &spec, &warnings));
    if (ok)
        fuzz_compiles(&spec);
    return fuzz_finish(&cli, ok);
}
