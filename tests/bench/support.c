#include "tests/bench/support.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void die(const char *what, const char *detail) {
    fprintf(stderr, "%s: %s: %s\n", program_invocation_short_name, what, detail);
    exit(1);
}

void *allocate(size_t count, size_t size) {
    void *block = calloc(count, size);
    if (!block)
        die("calloc", "out of memory");
    return block;
}

size_t positive(const char *text) {
    size_t number = strtoul(text, NULL, 10);
    if (!number)
        die(text, "not a positive number");
    return number;
}

void parse_loopback(const char *text, rpc_address *address, rpc_endpoint *endpoint) {
    if (!rpc_address_parse(text, strlen(text), -1, address, NULL) ||
        !rpc_address_is_numeric(address, endpoint) || !rpc_endpoint_is_loopback(endpoint))
        die(text, "not an IP address and port on loopback");
}
