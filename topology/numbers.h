/* Small arithmetic that several files share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* These two give UINT64_MAX where the result is more. */
static inline uint64_t topo_capped_sum(uint64_t a, uint64_t b) {
    uint64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? UINT64_MAX : sum;
}

static inline uint64_t topo_capped_product(uint64_t a, uint64_t b) {
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static inline uint64_t topo_gcd(uint64_t a, uint64_t b) {
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Of two divisors of one number. */
static inline uint32_t topo_lcm(uint32_t a, uint32_t b) {
    return a / (uint32_t)topo_gcd(a, b) * b;
}

static inline bool topo_is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

/* Writes `number` in decimal, zero-padded to `width`, with no NUL. Returns the length. */
size_t topo_write_decimal(char *out, uint64_t number, size_t width);

/* The length that topo_write_decimal gives. */
size_t topo_decimal_length(uint64_t number, size_t width);

/* How many of `count` records, `size` bytes each, start with a uint32_t below `key`. The records
 * ascend by that first field. */
static inline size_t topo_count_below(const void *records, size_t count, size_t size,
                                      uint32_t key) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        const uint32_t *field = (const void *)((const char *)records + middle * size);
        if (*field < key)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* The last record of `array` whose first field is at most `key`. There is one. */
#define TOPO_LAST_AT_MOST(array, count, key)                                                       \
    (&(array)[topo_count_below(array, count, sizeof *(array), (key) + 1) - 1])

/* For qsort, of records that start with a uint32_t or a uint64_t. */
int topo_compare_u32(const void *a, const void *b);
int topo_compare_u64(const void *a, const void *b);

/* The bytes of a number on the wire. */
static inline size_t topo_varint_size(uint64_t number) {
    return (size_t)(70 - __builtin_clzll(number | 1)) / 7;
}

/* The bytes of a string, message or packed field, numbered below 16, that has so many inside. */
static inline size_t topo_field_size(size_t inside) {
    return 1 + topo_varint_size(inside) + inside;
}
