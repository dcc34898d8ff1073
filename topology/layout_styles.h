/* The three ways to fill in a layout's table, and what they share. Private to layout*.c.
 *
 * Each sets rank_count, the axes but for their rests, and the kinds. `given` is never NULL.
 */
#pragma once

#include "topology/layout.h"

void topo_layout_fill_vllm(topo_layout *layout, const Topod__V1__ParallelismInfo *given,
                           const Topod__V1__VllmLayout *vllm, topo_report *report);

void topo_layout_fill_megatron(topo_layout *layout, const Topod__V1__ParallelismInfo *given,
                               const Topod__V1__MegatronLayout *megatron, topo_report *report);

void topo_layout_fill_mesh(topo_layout *layout, const Topod__V1__ParallelismInfo *given,
                           const Topod__V1__MeshLayout *mesh, topo_report *report);

static inline uint32_t topo_size_or_1(uint32_t size) {
    return size ? size : 1;
}

/* a * b, or UINT32_MAX if that is more. */
static inline uint32_t topo_size_product(uint32_t a, uint32_t b) {
    return (uint32_t)TOPO_MIN((uint64_t)a * b, UINT32_MAX);
}

/* Sets rank_count to the product of the sizes of the named axes. Past the limit that is a
 * violation, and the layout has sizes only. */
void topo_layout_count_ranks(topo_layout *layout, const char *const *names, const uint32_t *sizes,
                             size_t count, topo_report *report);

/* The span of one digit; only its size in a layout that has sizes only. */
topo_span topo_layout_digit(const topo_layout *layout, uint32_t size, uint32_t step);

/* Adds an axis, and adds it to its kind. */
void topo_layout_add(topo_layout *layout, const char *name, topo_kind kind, topo_span span);

/* The axis of that very name, or NULL. */
const topo_axis *topo_layout_axis(const topo_layout *layout, const char *name);

/* The kind whose standard name this is, or TOPO_KIND_NONE. */
topo_kind topo_kind_of_name(const char *name);
