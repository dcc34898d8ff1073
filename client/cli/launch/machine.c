#include "client/cli/launch/machine.h"

#include <ifaddrs.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "client/cli/framework/remote.h"
#include "client/cli/launch/board.h"
#include "client/lib/settings.h"

#define MAX_ALIASES 16

static char *machine_name(cli_context *cli) {
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof name - 1);
    return cli_sprintf(cli, "%s", name);
}

bool cli_is_indexed_pod(void) {
    return client_getenv("JOB_COMPLETION_INDEX") != NULL;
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

static bool is_daemon_local(cli_context *cli) {
    client_options options = cli_client_options(cli);
    client_settings settings;
    if (!client_settings_init(&settings, &options, NULL))
        return false;
    rpc_endpoint endpoint;
    bool local = rpc_address_is_numeric(settings.targets, &endpoint)
                     ? rpc_endpoint_is_loopback(&endpoint)
                     : strcasecmp(settings.targets->host, "localhost") == 0;
    client_settings_fini(&settings);
    return local;
}

/* A host file may list this machine by any of its addresses. Every machine is localhost, so that
 * name is claimed only by the daemon's own. */
static void find_aliases(cli_context *cli, Topod__V1__Host *host) {
    static char *const loopback[] = {"localhost", "127.0.0.1", "::1"};
    host->aliases = CLI_NEW(cli, char *, MAX_ALIASES);
    size_t room = MAX_ALIASES - TOPO_COUNT(loopback);
    struct ifaddrs *all = NULL;
    getifaddrs(&all);
    for (const struct ifaddrs *at = all; at && host->n_aliases < room; at = at->ifa_next) {
        const rpc_endpoint *endpoint = (const rpc_endpoint *)(const void *)at->ifa_addr;
        sa_family_t family = endpoint ? at->ifa_addr->sa_family : AF_UNSPEC;
        if ((family != AF_INET && family != AF_INET6) || rpc_endpoint_is_loopback(endpoint) ||
            (family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&endpoint->v6.sin6_addr)))
            continue;
        rpc_address address;
        rpc_endpoint_address(endpoint, &address);
        host->aliases[host->n_aliases++] = cli_sprintf(cli, "%s", address.host);
    }
    if (all)
        freeifaddrs(all);
    bool local = is_daemon_local(cli);
    for (size_t i = 0; local && i < TOPO_COUNT(loopback); i++)
        host->aliases[host->n_aliases++] = loopback[i];
}

static void find_names(cli_context *cli, const char *job, Topod__V1__Host *host) {
    const char *given = cli_text(cli, "address"),
               *address = given ? given : client_getenv("POD_IP");
    size_t size = address ? strlen(address) : 0;
    bool bracketed = size > 2 && address[0] == '[' && address[size - 1] == ']';
    if (address)
        host->address = cli_sprintf(cli, "%.*s", (int)size - 2 * bracketed, address + bracketed);
    if ((host->name = cli_text(cli, "host")))
        return;
    host->name = host_name(cli, job);
    if (!given)
        find_aliases(cli, host);
    const char *index = client_getenv("JOB_COMPLETION_INDEX");
    uint64_t number;
    if (index && topo_parse_u64(index, strlen(index), &number) && number < UINT32_MAX)
        host->ordinal = (uint32_t)number + 1;
}

/* --devices takes torchrun's words for --nproc-per-node too. */
static bool count_devices(cli_context *cli, cli_devices *devices, uint32_t *out) {
    const char *asked = cli_given(cli, "devices") ? cli_text(cli, "devices") : "auto";
    *devices = cli_find_devices(&cli->arena);
    *out = devices->count;
    const char *why = devices->variable ? cli_sprintf(cli, "%s=\"%s\" leaves this host no GPU",
                                                      devices->variable, getenv(devices->variable))
                                        : "this host has no GPU";
    if (strcmp(asked, "gpu") == 0)
        return *out || cli_fail(cli, "%s; to run without, give --devices N", why);
    if (strcmp(asked, "auto") == 0) {
        if (devices->variable && !*out)
            cli_say("warning: %s; if that is meant, give --devices N", why);
        return true;
    }
    cpu_set_t cpus;
    uint64_t count;
    if (strcmp(asked, "cpu") == 0 && sched_getaffinity(0, sizeof cpus, &cpus) == 0)
        count = (uint64_t)CPU_COUNT(&cpus);
    else if (!topo_parse_u64(asked, strlen(asked), &count) || count == 0 || count > UINT32_MAX)
        return cli_fail_usage(cli, "%s takes a whole number from 1, auto, gpu or cpu, not \"%s\"",
                              cli_typed(cli, "devices") ? "--devices" : "TOPOD_DEVICES", asked);
    devices->overridden = count > devices->count;
    *out = (uint32_t)count;
    return true;
}

static bool parse_expectations(cli_context *cli, Topod__V1__Host *host) {
    topo_buf joined = {0};
    size_t count;
    char **lists = cli_list(cli, "expect", &count);
    for (size_t i = 0; i < count; i++)
        topo_buf_printf(&joined, "%s%s", i ? "," : "", lists[i]);
    char **items = cli_split(cli, cli_keep(cli, &joined), ',', &host->n_expect);
    host->expect = CLI_NEW(cli, Topod__V1__Host__Expectation *, host->n_expect);
    for (size_t i = 0; i < host->n_expect; i++) {
        size_t part_count;
        char **parts = cli_split(cli, items[i], '=', &part_count);
        uint64_t size;
        if (part_count != 2 || !*parts[0] || !topo_parse_u64(parts[1], strlen(parts[1]), &size) ||
            size == 0 || size > UINT32_MAX)
            return cli_fail_usage(cli, "--expect: \"%s\" is not AXIS=SIZE, as in tp=8,ranks=64",
                                  items[i]);
        host->expect[i] = CLI_NEW(cli, Topod__V1__Host__Expectation, 1);
        topod__v1__host__expectation__init(host->expect[i]);
        host->expect[i]->name = parts[0];
        host->expect[i]->size = (uint32_t)size;
    }
    return true;
}

bool cli_describe_host(cli_context *cli, const char *job, Topod__V1__Host *host,
                       cli_devices *devices) {
    find_names(cli, job, host);
    if (cli_given(cli, "location"))
        host->location = cli_split(cli, cli_text(cli, "location"), ',', &host->n_location);
    else
        locate_in_slurm(cli, host);
    if (cli_given(cli, "fingerprint"))
        host->fingerprint = cli_text(cli, "fingerprint");
    host->max_restarts = (uint32_t)cli_number(cli, "max-restarts", 0);
    return parse_expectations(cli, host) && count_devices(cli, devices, &host->devices);
}
