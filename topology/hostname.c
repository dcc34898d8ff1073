#include "topology/hostname.h"

#include <string.h>

#include "base/map.h"
#include "topology/bounds.h"
#include "topology/numbers.h"

static unsigned char lower(char byte) {
    return (unsigned char)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
}

bool topo_host_same(const char *a, const char *b, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (lower(a[i]) != lower(b[i]))
            return false;
    return true;
}

uint64_t topo_host_hash(uint64_t seed, const char *name, size_t size) {
    unsigned char folded[TOPO_MAX_HOST_NAME];
    for (size_t i = 0; i < size; i++)
        folded[i] = lower(name[i]);
    return topo_hash(seed, folded, size);
}

/* Compares the runs of digits at two places as numbers of any length, and steps over them. The
 * first difference in leading zeros goes to `tie`. */
static int compare_numbers(const char **a, const char **b, int *tie) {
    size_t a_zeros = strspn(*a, "0"), b_zeros = strspn(*b, "0");
    const char *x = *a + a_zeros, *y = *b + b_zeros;
    size_t x_length = strspn(x, "0123456789"), y_length = strspn(y, "0123456789");
    if (!*tie)
        *tie = (a_zeros < b_zeros) - (a_zeros > b_zeros);
    *a = x + x_length;
    *b = y + y_length;
    if (x_length != y_length)
        return x_length < y_length ? -1 : 1;
    return memcmp(x, y, x_length);
}

int topo_natural_compare(const char *a, const char *b) {
    int tie = 0;
    while (*a || *b) {
        int order = topo_is_digit(*a) && topo_is_digit(*b) ? compare_numbers(&a, &b, &tie)
                                                           : lower(*a++) - lower(*b++);
        if (order)
            return order;
    }
    return tie;
}

size_t topo_host_short_length(const char *name, size_t size) {
    const char *dot = memchr(name, '.', size);
    if (!dot || memchr(name, ':', size))
        return 0;
    for (size_t i = 0; i < size; i++)
        if (name[i] != '.' && !topo_is_digit(name[i]))
            return (size_t)(dot - name);
    return 0;
}

topo_host_match topo_host_compare(const char *a, const char *b) {
    size_t a_size = strlen(a), b_size = strlen(b);
    size_t shorter = TOPO_MIN(a_size, b_size);
    if (!topo_host_same(a, b, shorter))
        return TOPO_HOST_DIFFERENT;
    if (a_size == b_size)
        return TOPO_HOST_SAME;
    size_t label = topo_host_short_length(a_size > b_size ? a : b, TOPO_MAX(a_size, b_size));
    return label && label == shorter ? TOPO_HOST_SHORT : TOPO_HOST_DIFFERENT;
}
