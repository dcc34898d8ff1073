#include "client/cli/launch/port.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "rpc/address.h"

static int bind_any(sa_family_t family, uint16_t *port) {
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    rpc_endpoint endpoint = {.v6 = {.sin6_family = family}};
    socklen_t size = rpc_endpoint_size(&endpoint);
    if (bind(fd, &endpoint.any, size) != 0 || getsockname(fd, &endpoint.any, &size) != 0) {
        close(fd);
        return -1;
    }
    *port = ntohs(family == AF_INET6 ? endpoint.v6.sin6_port : endpoint.v4.sin_port);
    return fd;
}

int cli_reserve_port(uint16_t *port, topo_error *error) {
    int fd = bind_any(AF_INET6, port);
    if (fd < 0 && (fd = bind_any(AF_INET, port)) < 0)
        topo_error_set(error, TOPO_RESOURCE_EXHAUSTED,
                       "cannot find a free port (%s); choose one with --master-port",
                       strerror(errno));
    return fd;
}
