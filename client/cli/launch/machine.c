#include "client/cli/launch/machine.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "client/lib/settings.h"

static char *machine_name(cli_context *cli) {
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof name - 1);
    return cli_sprintf(cli, "%s", name);
}

/* An indexed pod is called NAME-INDEX, wherever and however often it is started. On the node's
 * network it has the node's name instead, so it is given one that is as stable. */
static char *pod_name(cli_context *cli, const char *job, const char *index) {
    const char *name = client_getenv("HOSTNAME");
    name = name ? name : machine_name(cli);
    const char *dash = strrchr(name, '-');
    return dash && strcmp(dash + 1, index) == 0 ? cli_sprintf(cli, "%s", name)
                                                : cli_sprintf(cli, "%s-%s", job, index);
}

static char *host_name(cli_context *cli, const char *job) {
    const char *node = client_getenv("SLURMD_NODENAME");
    const char *index = client_getenv("JOB_COMPLETION_INDEX");
    return node    ? cli_sprintf(cli, "%s", node)
           : index ? pod_name(cli, job, index)
                   : machine_name(cli);
}

/* As in CUDA, a list of devices ends at an entry that can name none, such as -1. */
static uint32_t count_listed(cli_context *cli, const char *list) {
    size_t size;
    char **entries = cli_split(cli, list, ',', &size);
    uint32_t count = 0;
    while (count < size && *entries[count] && *entries[count] != '-' &&
           strcmp(entries[count], "NoDevFiles") != 0)
        count++;
    return count;
}

/* 0 if nothing says. */
static uint32_t count_devices(cli_context *cli) {
    static const char *const lists[] = {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                                        "ROCR_VISIBLE_DEVICES"};
    for (size_t i = 0; i < TOPO_COUNT(lists); i++)
        if (getenv(lists[i]))
            return count_listed(cli, getenv(lists[i]));

    const char *granted = client_getenv("SLURM_GPUS_ON_NODE");
    uint64_t count;
    if (granted && topo_parse_u64(granted, strlen(granted), &count) && count <= UINT32_MAX)
        return (uint32_t)count;

    glob_t found = {0};
    count = glob("/dev/nvidia[0-9]*", GLOB_NOSORT, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return (uint32_t)count;
}

/* SLURM_TOPOLOGY_ADDR is "spine.leaf.node", and its pattern says which parts are not the node. */
static void locate_in_slurm(cli_context *cli, Topod__V1__Host *host) {
    const char *address = client_getenv("SLURM_TOPOLOGY_ADDR");
    const char *pattern = client_getenv("SLURM_TOPOLOGY_ADDR_PATTERN");
    if (!address)
        return;
    size_t count, kind_count;
    char **parts = cli_split(cli, address, '.', &count);
    char **kinds = cli_split(cli, pattern ? pattern : "", '.', &kind_count);
    host->location = parts;
    for (size_t i = 0; i + 1 < count && !(i < kind_count && strcmp(kinds[i], "node") == 0); i++)
        if (*parts[i])
            parts[host->n_location++] = parts[i];
}

void cli_describe_machine(cli_context *cli, const char *job, Topod__V1__Host *host) {
    host->name = host_name(cli, job);
    if (client_getenv("POD_IP"))
        host->address = cli_sprintf(cli, "%s", client_getenv("POD_IP"));
    host->devices = count_devices(cli);
    locate_in_slurm(cli, host);
}
