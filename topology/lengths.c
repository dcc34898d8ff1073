#include "topology/lengths.h"

#include <stdlib.h>
#include <string.h>

#include "topology/numbers.h"

/* From part `index` on, parts are shorter by `loss`. */
typedef struct {
    uint32_t index;
    uint64_t loss;
} drop;

static void add(topo_lengths *lengths, uint64_t value) {
    uint32_t at = lengths->count;
    while (at && lengths->values[at - 1] > value)
        at--;
    if (at && lengths->values[at - 1] == value)
        return;
    lengths->too_many |= lengths->count == TOPO_MAX_LENGTHS;
    if (lengths->too_many)
        return;
    memmove(lengths->values + at + 1, lengths->values + at, (lengths->count++ - at) * sizeof value);
    lengths->values[at] = value;
    lengths->divisor = topo_gcd(value, lengths->divisor);
}

void topo_lengths_init(topo_lengths *lengths, uint64_t length) {
    lengths->values[0] = lengths->divisor = length;
    lengths->count = 1;
    lengths->too_many = false;
}

/* Parts never grow with their index, and shrink at most twice: CEIL has a short part and then empty
 * ones, and BALANCED has its shorter ones. Returns the number of drops. */
static size_t find_drops(const topo_cut *cut, uint64_t length, drop drops[2]) {
    uint64_t part = topo_cut_part(cut, length, 0).length;
    if (!part)
        return 0;
    uint64_t full_parts = cut->balanced ? length / cut->granule % cut->parts : length / part;
    size_t count = 0;
    for (uint64_t index = full_parts; index < TOPO_MIN(full_parts + 2, cut->parts); index++) {
        uint64_t next = topo_cut_part(cut, length, (uint32_t)index).length;
        if (next < part)
            drops[count++] = (drop){(uint32_t)index, part - next};
        part = next;
    }
    return count;
}

/* Adds the lengths of the buffers that join one part of each piece. `drops` is room for two each.
 */
static void add_joined(topo_lengths *lengths, const topo_cut *cut, const uint64_t *pieces,
                       size_t piece_count, drop *drops) {
    uint64_t length = 0;
    size_t count = 0;
    for (size_t i = 0; i < piece_count; i++) {
        length += topo_cut_part(cut, pieces[i], 0).length;
        count += find_drops(cut, pieces[i], drops + count);
    }
    add(lengths, length);
    qsort(drops, count, sizeof *drops, topo_compare_u32);
    for (size_t i = 0; i < count && !lengths->too_many; i++) {
        length -= drops[i].loss;
        if (i + 1 == count || drops[i + 1].index != drops[i].index)
            add(lengths, length);
    }
}

void topo_lengths_cut(topo_lengths *lengths, const topo_cut *cut, topo_report *report) {
    if (lengths->too_many)
        return;
    uint64_t before[TOPO_MAX_LENGTHS];
    uint32_t count = lengths->count;
    memcpy(before, lengths->values, count * sizeof *before);
    lengths->count = 0;
    lengths->divisor = 0;
    if (cut->sections) {
        drop *drops = topo_report_allocated(report, calloc(cut->section_count, 2 * sizeof *drops));
        if (drops)
            add_joined(lengths, cut, cut->sections, cut->section_count, drops);
        free(drops);
        return;
    }
    drop drops[2];
    for (uint32_t i = 0; i < count; i++)
        add_joined(lengths, cut, &before[i], 1, drops);
}
