/* A rank is a mixed-radix number, and a span is a list of its digits: an axis, or several.
 *
 *   dp=3, pp=2, tp=2      tp = [(2,1)]   pp = [(2,2)]   dp = [(3,4)]   dp,tp = [(3,4), (2,1)]
 *
 * The ranks that differ only in a span's digits are a group. The digits that it leaves out, its
 * rest, number the groups:
 *
 *   rank = offset(rest, id of the group) + offset(span, index in the group)
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

/* No digit has size 1, so 2^20 ranks have at most this many. */
#define TOPO_MAX_DIGITS 20

/* A rank's value on a digit is rank / step % size. */
typedef struct {
    uint32_t size;
    uint32_t step;
} topo_digit;

typedef struct {
    uint32_t size; /* of a group: the product of the digits' sizes */
    uint32_t count;
    topo_digit digits[TOPO_MAX_DIGITS]; /* the one that varies slowest in a group comes first */
} topo_span;

#define TOPO_SPAN_EMPTY ((topo_span){.size = 1})

/* The span of one digit, or of none for a size of 1. */
topo_span topo_span_of_digit(uint32_t size, uint32_t step);

/* Whether two spans overlap nowhere and lie on one grid: sorted by step, each of their digits has
 * a step that is a multiple of the size times the step before it. */
bool topo_span_fits(const topo_span *a, const topo_span *b);

/* Adds the digits of `faster`, which fits `span`, to its end. Neighbours are merged. */
void topo_span_append(topo_span *span, const topo_span *faster);

/* The smallest span whose every group is made of whole groups of `a`, and also of `b`. Its members
 * ascend. */
topo_span topo_span_cover(const topo_span *a, const topo_span *b);

/* The fewest consecutive ranks, from a multiple of that number, that hold only whole groups. */
uint32_t topo_span_extent(const topo_span *span);

/* The same groups, with each one's members in ascending order. */
topo_span topo_span_sorted(const topo_span *span);

/* The digits that `span` leaves out of `rank_count` ranks, by falling step. */
topo_span topo_span_rest(const topo_span *span, uint32_t rank_count);

/* The position of `rank` in its group. */
static inline uint32_t topo_span_index(const topo_span *span, uint32_t rank) {
    uint32_t index = 0;
    for (const topo_digit *digit = span->digits; digit < span->digits + span->count; digit++)
        index = index * digit->size + rank / digit->step % digit->size;
    return index;
}

/* How far the member at `index` lies from the first of its group. */
static inline uint32_t topo_span_offset(const topo_span *span, uint32_t index) {
    if (!span->count)
        return 0;
    uint32_t offset = 0;
    for (const topo_digit *digit = span->digits + span->count - 1; digit > span->digits; digit--) {
        offset += index % digit->size * digit->step;
        index /= digit->size;
    }
    return offset + index * span->digits[0].step;
}

/* How many members of the group that starts at `first` are below `rank`. The span's steps fall, as
 * a rest's do, so this is also the index of the first member that is not. */
uint32_t topo_span_count_below(const topo_span *span, uint32_t first, uint32_t rank);

/* XLA's form of all groups of a span: arange(ranks).reshape(dims).transpose(perm). */
typedef struct {
    uint32_t count;
    uint32_t dims[TOPO_MAX_DIGITS];
    uint32_t perm[TOPO_MAX_DIGITS];
} topo_iota;

/* The canonical one: no dimension of size 1 (but for a single rank), and neighbours merged. */
topo_iota topo_span_iota(const topo_span *span, uint32_t rank_count);
