#include "topology/numbers.h"

#include "base/macros.h"

size_t topo_decimal_length(uint64_t number, size_t width) {
    size_t length = 1;
    for (; number >= 10; number /= 10)
        length++;
    return TOPO_MAX(length, width);
}

size_t topo_write_decimal(char *out, uint64_t number, size_t width) {
    size_t length = topo_decimal_length(number, width);
    for (size_t at = length; at > 0; number /= 10)
        out[--at] = (char)('0' + number % 10);
    return length;
}

int topo_compare_u32(const void *a, const void *b) {
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

int topo_compare_u64(const void *a, const void *b) {
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}
