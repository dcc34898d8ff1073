#include "rpc/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define QUOTED_MAX 300

/* A stretch of the text that is being parsed. */
typedef struct {
    const char *at;
    size_t size;
} span;

/* Each of these returns what is wrong, or NULL. `port->at` stays NULL if there is no port. */
static const char *split(span text, span *host, span *port) {
    const char *end = text.at + text.size;
    const char *rest;
    if (text.size && text.at[0] == '[') {
        const char *bracket = memchr(text.at, ']', text.size);
        if (!bracket || bracket == text.at + 1 || (bracket + 1 < end && bracket[1] != ':'))
            return "write an IPv6 address as [::1]:7433";
        *host = (span){text.at + 1, (size_t)(bracket - text.at - 1)};
        rest = bracket + 1;
    } else {
        rest = memchr(text.at, ':', text.size);
        if (!rest)
            rest = end;
        else if (end - rest > 2 && memcmp(rest, "://", 3) == 0)
            return "write HOST:PORT, without a scheme";
        else if (memchr(rest + 1, ':', (size_t)(end - rest - 1)))
            return "an IPv6 address needs brackets, as in [::1]:7433";
        *host = (span){text.at, (size_t)(rest - text.at)};
    }
    if (rest < end)
        *port = (span){rest + 1, (size_t)(end - rest - 1)};
    return NULL;
}

static const char *take_host(span host, rpc_address *out) {
    if (host.size > RPC_HOST_MAX)
        return "the host is longer than 253 bytes";
    memcpy(out->host, host.at, host.size);
    out->host[host.size] = '\0';
    if (strspn(out->host, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:%") !=
        host.size)
        return "the host has a character that no name or IP address has";
    if (!host.size)
        memcpy(out->host, "0.0.0.0", sizeof "0.0.0.0");
    return NULL;
}

static const char *take_port(span port, int default_port, rpc_address *out) {
    uint64_t number = (uint64_t)default_port;
    if (!port.at && default_port < 0)
        return "it has no port; write HOST:PORT";
    if (port.at && (!topo_parse_u64(port.at, port.size, &number) || number > UINT16_MAX))
        return "the port must be a number from 0 to 65535";
    out->port = (uint16_t)number;
    return NULL;
}

bool rpc_address_parse(const char *text, size_t size, int default_port, rpc_address *out,
                       topo_error *error) {
    span host = {text, 0};
    span port = {NULL, 0};
    const char *fault = size ? split((span){text, size}, &host, &port) : "write HOST:PORT";
    if (!fault)
        fault = take_host(host, out);
    if (!fault)
        fault = take_port(port, default_port, out);
    return !fault || topo_fail(error, TOPO_INVALID_ARGUMENT, "\"%.*s\" is not an address: %s",
                               (int)topo_utf8_trim(text, TOPO_MIN(size, QUOTED_MAX)), text, fault);
}

char *rpc_address_format(const char *host, uint16_t port, char out[RPC_ADDRESS_SIZE]) {
    bool bracket = strchr(host, ':') != NULL;
    snprintf(out, RPC_ADDRESS_SIZE, "%s%.*s%s:%u", bracket ? "[" : "", RPC_HOST_MAX, host,
             bracket ? "]" : "", port);
    return out;
}

static void add_endpoint(rpc_endpoints *out, const struct addrinfo *found, uint16_t port) {
    rpc_endpoint endpoint;
    if (out->count == RPC_ENDPOINTS_MAX || found->ai_addrlen > sizeof endpoint)
        return;
    memset(&endpoint, 0, sizeof endpoint);
    memcpy(&endpoint, found->ai_addr, found->ai_addrlen);
    if (endpoint.any.sa_family == AF_INET6)
        endpoint.v6.sin6_port = htons(port);
    else
        endpoint.v4.sin_port = htons(port);
    for (size_t i = 0; i < out->count; i++)
        if (memcmp(&out->items[i].any, &endpoint.any, found->ai_addrlen) == 0)
            return;
    out->items[out->count++] = endpoint;
}

/* Returns getaddrinfo's result. */
static int look_up(const rpc_address *address, int flags, rpc_endpoints *out) {
    struct addrinfo hints = {.ai_flags = flags, .ai_socktype = SOCK_STREAM};
    struct addrinfo *list;
    int result = getaddrinfo(address->host, NULL, &hints, &list);
    if (result != 0)
        return result;
    out->count = 0;
    for (const struct addrinfo *found = list; found; found = found->ai_next)
        add_endpoint(out, found, address->port);
    freeaddrinfo(list);
    return out->count ? 0 : EAI_NONAME;
}

bool rpc_address_is_numeric(const rpc_address *address, rpc_endpoint *out) {
    rpc_endpoints found;
    if (look_up(address, AI_NUMERICHOST, &found) != 0)
        return false;
    *out = found.items[0];
    return true;
}

bool rpc_address_resolve(const rpc_address *address, rpc_endpoints *out, topo_error *error) {
    int result = look_up(address, 0, out);
    return result == 0 || topo_fail(error, TOPO_UNAVAILABLE, "cannot resolve %s: %s", address->host,
                                    result == EAI_SYSTEM ? strerror(errno) : gai_strerror(result));
}

socklen_t rpc_endpoint_size(const rpc_endpoint *endpoint) {
    return endpoint->any.sa_family == AF_INET6 ? sizeof endpoint->v6 : sizeof endpoint->v4;
}

/* The four bytes of an IPv4 address, mapped into IPv6 or not; NULL for any other. */
static const uint8_t *ipv4_of(const rpc_endpoint *endpoint) {
    if (endpoint->any.sa_family != AF_INET6)
        return (const uint8_t *)&endpoint->v4.sin_addr;
    const struct in6_addr *address = &endpoint->v6.sin6_addr;
    return IN6_IS_ADDR_V4MAPPED(address) ? address->s6_addr + 12 : NULL;
}

void rpc_endpoint_address(const rpc_endpoint *endpoint, rpc_address *out) {
    const uint8_t *ipv4 = ipv4_of(endpoint);
    if (ipv4)
        inet_ntop(AF_INET, ipv4, out->host, sizeof out->host);
    else
        inet_ntop(AF_INET6, &endpoint->v6.sin6_addr, out->host, sizeof out->host);
    out->port =
        ntohs(endpoint->any.sa_family == AF_INET6 ? endpoint->v6.sin6_port : endpoint->v4.sin_port);
}

char *rpc_endpoint_format(const rpc_endpoint *endpoint, char out[RPC_ADDRESS_SIZE]) {
    rpc_address address;
    rpc_endpoint_address(endpoint, &address);
    return rpc_address_format(address.host, address.port, out);
}

bool rpc_endpoint_is_loopback(const rpc_endpoint *endpoint) {
    const uint8_t *ipv4 = ipv4_of(endpoint);
    return ipv4 ? ipv4[0] == 127 : IN6_IS_ADDR_LOOPBACK(&endpoint->v6.sin6_addr);
}
