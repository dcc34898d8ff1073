#include "topology/shard.h"

#include "topology/numbers.h"

static uint32_t part_of(const topo_tensor *tensor, const topo_cut *cut, uint32_t rank) {
    if (!tensor->members)
        return topo_span_index(cut->span, rank);
    return TOPO_LAST_AT_MOST(tensor->members, tensor->member_count, rank)->entry / cut->weight %
           cut->parts;
}

static topo_interval section_part(const topo_cut *cut, uint32_t section, uint32_t index) {
    topo_cut one = topo_cut_of_section(cut, section);
    return topo_cut_part(&one, cut->sections[section], index % cut->parts);
}

uint64_t topo_sections_length(const topo_cut *cut, uint32_t index, uint32_t section_count) {
    uint64_t length = 0;
    for (uint32_t i = 0; i < section_count; i++)
        length += section_part(cut, i, index).length;
    return length;
}

/* Adds as much of `run` as lies in the window of the buffer that the later cuts left. */
static void add_run(topo_extent *extent, topo_run *runs, topo_run run, topo_interval window) {
    uint64_t start = TOPO_MAX(run.local, window.start);
    uint64_t end = TOPO_MIN(run.local + run.length, window.start + window.length);
    if (start >= end)
        return;
    run = (topo_run){run.offset + (start - run.local), end - start, start - window.start};
    uint32_t count = extent->run_count;
    if (count && runs[count - 1].offset + runs[count - 1].length == run.offset)
        runs[count - 1].length += run.length;
    else
        runs[extent->run_count++] = run;
}

static void add_sections(topo_extent *extent, topo_run *runs, const topo_cut *cut, uint32_t index,
                         topo_interval window) {
    uint64_t offset = index / cut->parts * cut->group_length, local = 0;
    for (uint32_t i = 0; i < cut->section_count; i++) {
        topo_interval part = section_part(cut, i, index);
        add_run(extent, runs, (topo_run){offset + part.start, part.length, local}, window);
        offset += cut->sections[i];
        local += part.length;
    }
}

/* Sections make a new buffer of their parts. Every other cut only narrows a window on the buffer.
 */
void topo_shard_of(const topo_tensor *tensor, uint32_t rank, topo_run *runs, topo_shard *out) {
    const topo_cut *cut = tensor->cuts, *end = cut + tensor->cut_count;
    out->dim_count = (uint32_t)tensor->spec->n_shape;
    out->box_count = 1;
    for (uint32_t dim = 0; dim < out->dim_count; dim++) {
        const topo_cut *fused = cut < end && cut->dim == dim && cut->sections ? cut++ : NULL;
        uint32_t index = fused ? part_of(tensor, fused, rank) : 0;
        topo_interval window = {0, tensor->padded[dim]};
        if (fused)
            window.length = topo_sections_length(fused, index, fused->section_count);
        for (; cut < end && cut->dim == dim; cut++) {
            topo_interval part = topo_cut_part(cut, window.length, part_of(tensor, cut, rank));
            window = (topo_interval){window.start + part.start, part.length};
        }
        topo_extent *extent = &out->dims[dim];
        *extent = (topo_extent){.length = window.length, .runs = runs};
        if (!runs)
            continue;
        if (fused)
            add_sections(extent, runs, fused, index, window);
        else
            add_run(extent, runs, (topo_run){.length = tensor->spec->shape[dim]}, window);
        runs += extent->run_count;
        out->box_count *= extent->run_count;
    }
}

static uint64_t extent_overlap(const topo_extent *a, const topo_extent *b) {
    const topo_run *x = a->runs, *y = b->runs;
    uint64_t length = 0;
    while (x < a->runs + a->run_count && y < b->runs + b->run_count) {
        uint64_t start = TOPO_MAX(x->offset, y->offset);
        uint64_t x_end = x->offset + x->length, y_end = y->offset + y->length;
        uint64_t end = TOPO_MIN(x_end, y_end);
        length += end > start ? end - start : 0;
        x += x_end == end;
        y += y_end == end;
    }
    return length;
}

uint64_t topo_shard_overlap(const topo_shard *a, const topo_shard *b) {
    uint64_t elements = 1;
    for (uint32_t dim = 0; dim < a->dim_count; dim++)
        elements *= extent_overlap(&a->dims[dim], &b->dims[dim]);
    return elements;
}

uint64_t topo_shard_elements(const topo_shard *shard) {
    return topo_shard_overlap(shard, shard);
}
