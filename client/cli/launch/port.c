#include "client/cli/launch/port.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "client/cli/engines/vllm.h"
#include "rpc/address.h"

/* A worker may take a minute to listen, and meanwhile the kernel could give a port of its own
 * range, from 32768, to any connection. So ports are drawn from below that, and below those of
 * torchrun and of Kubernetes' services. */
#define FIRST_PORT 20000
#define PORT_COUNT 9000
#define DRAWS 32

static int bind_any(sa_family_t family, uint16_t *port) {
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    rpc_endpoint endpoint = {.v6 = {.sin6_family = family}};
    uint16_t draws[DRAWS];
    bool drawn = getrandom(draws, sizeof draws, 0) == sizeof draws;
    for (size_t i = 0; drawn && i < DRAWS; i++) {
        *port = (uint16_t)(FIRST_PORT + draws[i] % PORT_COUNT);
        *(family == AF_INET6 ? &endpoint.v6.sin6_port : &endpoint.v4.sin_port) = htons(*port);
        if (bind(fd, &endpoint.any, rpc_endpoint_size(&endpoint)) == 0)
            return fd;
    }
    close(fd);
    return -1;
}

/* `given` is the first of the host's, or 0 for a free one. */
static bool choose(cli_ports *ports, uint16_t given, uint32_t position, uint32_t *out,
                   topo_error *error) {
    if (given)
        return (*out = given + position) <= UINT16_MAX ||
               topo_fail(
                   error, TOPO_INVALID_ARGUMENT,
                   "the replicas of a host take the ports from %u up, which pass the last, 65535",
                   given);
    uint16_t port;
    int fd = bind_any(AF_INET6, &port);
    if (fd < 0 && (fd = bind_any(AF_INET, &port)) < 0)
        return topo_fail(error, TOPO_RESOURCE_EXHAUSTED,
                         "cannot find a free port (%s); choose one with --master-port",
                         strerror(errno));
    ports->fds[ports->held++] = fd;
    *out = port;
    return true;
}

bool cli_ports_reserve(cli_ports *ports, const cli_workers_options *options, cli_port_wish wish,
                       Topod__V1__WorkerReport *report, topo_error *error) {
    cli_ports_release(ports);
    if (!choose(ports, wish.master_port, wish.position, &report->master_port, error))
        return false;
    if (!options->engine)
        return true;
    topo_arena arena = {0};
    uint16_t http = cli_vllm_given_port(options->program, &arena);
    topo_arena_fini(&arena);
    /* A job's one endpoint stays where its users expect it. Routers look up those of replicas. */
    if (!http && !wish.independent)
        http = CLI_VLLM_HTTP_PORT;
    report->ports = ports->engine;
    report->n_ports = CLI_ENGINE_PORTS;
    return choose(ports, http, wish.position, &ports->engine[CLI_ENGINE_HTTP_PORT], error) &&
           choose(ports, 0, 0, &ports->engine[CLI_ENGINE_RPC_PORT], error);
}

void cli_ports_release(cli_ports *ports) {
    while (ports->held)
        close(ports->fds[--ports->held]);
}
