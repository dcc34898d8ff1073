#include "topology/span.h"

#include "topology/numbers.h"

topo_span topo_span_of_digit(uint32_t size, uint32_t step) {
    if (size == 1)
        return TOPO_SPAN_EMPTY;
    return (topo_span){.size = size, .count = 1, .digits = {{size, step}}};
}

/* The step of a digit that would follow this one directly. */
static uint32_t reach(topo_digit digit) {
    return digit.size * digit.step;
}

bool topo_span_fits(const topo_span *a, const topo_span *b) {
    for (const topo_digit *x = a->digits; x < a->digits + a->count; x++)
        for (const topo_digit *y = b->digits; y < b->digits + b->count; y++)
            if (x->step % reach(*y) && y->step % reach(*x))
                return false;
    return true;
}

static void append_digit(topo_span *span, topo_digit digit) {
    span->size *= digit.size;
    if (span->count && span->digits[span->count - 1].step == reach(digit))
        digit.size *= span->digits[--span->count].size;
    span->digits[span->count++] = digit;
}

void topo_span_append(topo_span *span, const topo_span *faster) {
    for (uint32_t i = 0; i < faster->count; i++)
        append_digit(span, faster->digits[i]);
}

/* Where the digit at `at` would stand if the steps fell. */
static uint32_t place_by_step(const topo_span *span, uint32_t at) {
    uint32_t place = 0;
    for (uint32_t i = 0; i < span->count; i++)
        place += span->digits[i].step > span->digits[at].step;
    return place;
}

topo_span topo_span_sorted(const topo_span *span) {
    topo_span sorted = *span;
    for (uint32_t i = 0; i < span->count; i++)
        sorted.digits[place_by_step(span, i)] = span->digits[i];
    return sorted;
}

/* Adds `digit` to a span whose digits are in no order, and merges it with those it does not fit. */
static void cover_digit(topo_span *span, topo_digit digit) {
    for (uint32_t i = 0; i < span->count;) {
        topo_digit other = span->digits[i++];
        if (digit.step % reach(other) == 0 || other.step % reach(digit) == 0)
            continue;
        uint32_t step = (uint32_t)topo_gcd(digit.step, other.step);
        digit = (topo_digit){topo_lcm(reach(digit), reach(other)) / step, step};
        span->size /= other.size;
        span->digits[i - 1] = span->digits[--span->count];
        i = 0;
    }
    span->size *= digit.size;
    span->digits[span->count++] = digit;
}

topo_span topo_span_cover(const topo_span *a, const topo_span *b) {
    topo_span cover = *a;
    for (uint32_t i = 0; i < b->count; i++)
        cover_digit(&cover, b->digits[i]);
    return topo_span_sorted(&cover);
}

uint32_t topo_span_extent(const topo_span *span) {
    uint32_t extent = 1;
    for (uint32_t i = 0; i < span->count; i++)
        extent = TOPO_MAX(extent, reach(span->digits[i]));
    return extent;
}

topo_span topo_span_rest(const topo_span *span, uint32_t rank_count) {
    topo_span sorted = topo_span_sorted(span);
    topo_span rest = TOPO_SPAN_EMPTY;
    uint32_t above = rank_count;
    for (const topo_digit *digit = sorted.digits; digit < sorted.digits + sorted.count; digit++) {
        if (above > reach(*digit))
            append_digit(&rest, (topo_digit){above / reach(*digit), reach(*digit)});
        above = digit->step;
    }
    if (above > 1)
        append_digit(&rest, (topo_digit){above, 1});
    return rest;
}

uint32_t topo_span_count_below(const topo_span *span, uint32_t first, uint32_t rank) {
    if (rank <= first)
        return 0;
    uint32_t left = rank - first;
    uint32_t members = span->size; /* those that agree with `left` on the digits so far */
    uint32_t count = 0;
    for (const topo_digit *digit = span->digits; digit < span->digits + span->count; digit++) {
        if (left >= reach(*digit))
            return count + members;
        members /= digit->size;
        count += left / digit->step * members;
        left %= digit->step;
    }
    return count + (left > 0);
}

/* The groups, one after another, are the ranks in the order of the rest's digits and then the
 * span's. Sorted by step these digits are the reshape, and their order is the transpose. */
topo_iota topo_span_iota(const topo_span *span, uint32_t rank_count) {
    if (rank_count == 1)
        return (topo_iota){.count = 1, .dims = {1}};
    topo_span all = topo_span_rest(span, rank_count);
    topo_span_append(&all, span);
    topo_iota iota = {.count = all.count};
    for (uint32_t i = 0; i < all.count; i++) {
        iota.perm[i] = place_by_step(&all, i);
        iota.dims[iota.perm[i]] = all.digits[i].size;
    }
    return iota;
}
