/* Addresses as people write them, HOST:PORT and [IPV6]:PORT, and as sockets take them. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#include "base/error.h"

#define RPC_HOST_MAX 253
#define RPC_ADDRESS_SIZE (RPC_HOST_MAX + sizeof "[]:65535")

typedef struct {
    char host[RPC_HOST_MAX + 1]; /* a name or an IP address, without brackets */
    uint16_t port;
} rpc_address;

/* One IP address and port. */
typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} rpc_endpoint;

/* Parses `size` bytes of `text`. Without a port it takes `default_port`, or fails if that is
 * negative. ":7433" has the host 0.0.0.0. Fails with INVALID_ARGUMENT, quoting the text. */
TOPO_MUST_USE bool rpc_address_parse(const char *text, size_t size, int default_port,
                                     rpc_address *out, topo_error *error);

/* Joins a host and a port, with brackets around an IPv6 address. Returns `out`. */
char *rpc_address_format(const char *host, uint16_t port, char out[RPC_ADDRESS_SIZE]);

/* Whether the host is an IP address; if so, fills in `out`. Never blocks. */
bool rpc_address_is_numeric(const rpc_address *address, rpc_endpoint *out);

#define RPC_ENDPOINTS_MAX 32

typedef struct {
    rpc_endpoint items[RPC_ENDPOINTS_MAX];
    size_t count;
} rpc_endpoints;

/* Looks the host up, which may block; rpc/resolve.h does it for a loop. Gives at least one
 * endpoint, in the resolver's order and without repeats, or fails with UNAVAILABLE. */
TOPO_MUST_USE bool rpc_address_resolve(const rpc_address *address, rpc_endpoints *out,
                                       topo_error *error);

/* The length that bind and connect want. */
socklen_t rpc_endpoint_size(const rpc_endpoint *endpoint);

/* The numeric host and the port. An IPv4 address mapped into IPv6 becomes plain IPv4. */
void rpc_endpoint_address(const rpc_endpoint *endpoint, rpc_address *out);

/* The same, joined. Returns `out`. */
char *rpc_endpoint_format(const rpc_endpoint *endpoint, char out[RPC_ADDRESS_SIZE]);

/* 127.0.0.0/8, mapped into IPv6 or not, and ::1. */
bool rpc_endpoint_is_loopback(const rpc_endpoint *endpoint);
