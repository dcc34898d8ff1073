/* An extent: the length of one dimension, and how it is cut.
 *
 * Since the cut belongs to the extent, a tensor is only a name and a list of them, and a
 * quantisation is arithmetic on the two of a linear layer:
 *
 *   outputs = tp(12, 128)     1536 rows, cut over tp between heads of 128
 *   outputs / 128             12 rows of scales, which are then cut with their rows
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "topod/v1/tensor.pb-c.h"

#define CLI_MAX_SECTIONS 8

typedef struct {
    uint64_t length;
    uint64_t granule;
    bool repeats; /* on several ranks, if it has fewer units than there are ranks */
} cli_section;

typedef struct {
    cli_section sections[CLI_MAX_SECTIONS]; /* fused pieces, each cut alone */
    size_t section_count;
    const char *axis; /* NULL if it is never cut */
    Topod__V1__SplitRule rule;
    uint32_t groups; /* how often the sections repeat; at least 1 */
    uint64_t pad_to, pad_parts_to;
    bool whole_if_sequence_parallel;
    /* Not 0: a section of `odd_length` is no whole number of blocks of this size, so no cut works.
     */
    uint64_t odd_block, odd_length;
} cli_extent;

/* `count` units of `size`, cut evenly over `axis`, which may be NULL. */
cli_extent cli_extent_of(const char *axis, uint64_t count, uint64_t size);

uint64_t cli_extent_length(const cli_extent *extent);

/* Fuses `more` to the end of `extent`. False if they are cut differently, or are too many. */
TOPO_MUST_USE bool cli_extent_fuse(cli_extent *extent, const cli_extent *more);

/* Allows only the cuts that also fall between blocks. */
void cli_extent_align(cli_extent *extent, uint64_t block);

/* The same, and then counts in blocks, of which the last may be short. */
void cli_extent_divide(cli_extent *extent, uint64_t block);

/* The split of an extent that has an axis and no odd block. */
Topod__V1__Split *cli_extent_split(const cli_extent *extent, size_t dim, topo_arena *arena);
