#include "client/cli/formats/rules/extent.h"

#include <string.h>

#include "client/cli/support/alloc.h"
#include "topology/numbers.h"

cli_extent cli_extent_of(const char *axis, uint64_t count, uint64_t size) {
    return (cli_extent){{{topo_capped_product(count, size), size}},
                        1,
                        axis,
                        TOPOD__V1__SPLIT_RULE__SPLIT_RULE_EVEN,
                        1};
}

uint64_t cli_extent_length(const cli_extent *extent) {
    uint64_t length = 0;
    for (size_t i = 0; i < extent->section_count; i++)
        length = topo_capped_sum(length, extent->sections[i].length);
    return topo_capped_product(length, extent->groups);
}

static bool is_simple(const cli_extent *e) {
    return e->groups == 1 && !e->pad_to && !e->pad_parts_to && !e->odd_block;
}

bool cli_extent_fuse(cli_extent *extent, const cli_extent *more) {
    if (!extent->axis || !more->axis || strcmp(extent->axis, more->axis) != 0 ||
        extent->rule != more->rule ||
        extent->whole_if_sequence_parallel != more->whole_if_sequence_parallel ||
        !is_simple(extent) || !is_simple(more) ||
        extent->section_count + more->section_count > CLI_MAX_SECTIONS)
        return false;
    for (size_t i = 0; i < more->section_count; i++)
        extent->sections[extent->section_count++] = more->sections[i];
    return true;
}

static uint64_t least_common_multiple(uint64_t a, uint64_t b) {
    return topo_capped_product(a / topo_gcd(a, b), b);
}

void cli_extent_align(cli_extent *extent, uint64_t block) {
    bool repeats = true;
    for (cli_section *s = extent->sections; s < extent->sections + extent->section_count; s++) {
        if (s->length % block && !extent->odd_block) {
            extent->odd_block = block;
            extent->odd_length = s->length;
        }
        /* What is repeated is one unit, which must then be whole blocks. */
        repeats &= !s->repeats || s->granule % block == 0;
        s->granule = least_common_multiple(s->granule, block);
    }
    for (size_t i = 0; i < extent->section_count; i++)
        extent->sections[i].repeats &= repeats;
}

void cli_extent_divide(cli_extent *extent, uint64_t block) {
    cli_extent_align(extent, block);
    if (extent->odd_block) {
        extent->sections[0] = (cli_section){(cli_extent_length(extent) - 1) / block + 1, 1};
        extent->section_count = extent->groups = 1;
        return;
    }
    for (size_t i = 0; i < extent->section_count; i++) {
        extent->sections[i].length /= block;
        extent->sections[i].granule /= block;
    }
    extent->pad_to /= topo_gcd(extent->pad_to, block);
    extent->pad_parts_to /= topo_gcd(extent->pad_parts_to, block);
}

Topod__V1__Split *cli_extent_split(const cli_extent *extent, size_t dim, topo_arena *arena) {
    Topod__V1__Split *split = cli_arena_message(arena, &topod__v1__split__descriptor);
    split->dim = (int32_t)dim;
    split->axes = CLI_ARENA_NEW(arena, char *, 1);
    split->axes[split->n_axes++] = (char *)extent->axis;
    split->rule = extent->rule;
    split->pad_to = extent->pad_to;
    split->pad_parts_to = extent->pad_parts_to;
    split->groups = extent->groups > 1 ? extent->groups : 0;
    split->whole_if_sequence_parallel = extent->whole_if_sequence_parallel;
    split->sections = CLI_ARENA_NEW(arena, uint64_t, extent->section_count);
    split->section_granules = CLI_ARENA_NEW(arena, uint64_t, extent->section_count);
    for (size_t i = 0; i < extent->section_count; i++) {
        const cli_section *section = &extent->sections[i];
        split->sections[i] = section->length;
        split->section_granules[i] = section->granule;
        split->replicate_short |= section->repeats;
        if (section->granule != extent->sections[0].granule)
            split->n_section_granules = extent->section_count;
    }
    if (extent->section_count > 1 || split->groups)
        split->n_sections = extent->section_count;
    if (!split->n_section_granules && extent->sections[0].granule > 1)
        split->granule = extent->sections[0].granule;
    return split;
}
