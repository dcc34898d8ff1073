/* How host names compare. Letter case never makes a difference. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Orders as people do: node7, node8, node66. Runs of digits compare as numbers. The order is total:
 * only names that differ in nothing but case are equal. Returns as strcmp does. */
int topo_natural_compare(const char *a, const char *b);

/* The length of the short name that a dotted name also answers to: 4 for "gpu7.ib". 0 for a name
 * without dots and for an IP address. */
size_t topo_host_short_length(const char *name, size_t size);

typedef enum {
    TOPO_HOST_DIFFERENT,
    TOPO_HOST_SHORT, /* one has no dots, and is the first label of the other */
    TOPO_HOST_SAME,
} topo_host_match;

/* A TOPO_HOST_SHORT match counts only where no name is the same, and only if it is the only one. */
topo_host_match topo_host_compare(const char *a, const char *b);

/* Whether the first `size` bytes of two names are the same. Only A-Z have a case, in any locale. */
bool topo_host_same(const char *a, const char *b, size_t size);

/* A hash that is equal for names that are the same. `size` is at most TOPO_MAX_HOST_NAME. */
uint64_t topo_host_hash(uint64_t seed, const char *name, size_t size);
