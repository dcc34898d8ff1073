/* A job's table of axes. vLLM's order, Megatron's two grids and a named mesh are three ways to
 * fill it in; what reads the table need not know which was used. */
#pragma once

#include "base/error.h"
#include "topod/v1/job.pb-c.h"
#include "topology/bounds.h"
#include "topology/report.h"
#include "topology/span.h"

typedef enum {
    TOPO_LAYOUT_VLLM,
    TOPO_LAYOUT_MEGATRON,
    TOPO_LAYOUT_MESH,
} topo_layout_style;

/* The values of ParallelAxis, as indexes. */
typedef enum {
    TOPO_KIND_NONE,
    TOPO_KIND_TENSOR,
    TOPO_KIND_PIPELINE,
    TOPO_KIND_EXPERT,
    TOPO_KIND_DATA,
    TOPO_KIND_CONTEXT,
    TOPO_KIND_COUNT,
} topo_kind;

typedef struct {
    const char *name;
    topo_kind kind;
    topo_span span; /* span.size is the axis's size */
    topo_span rest;
} topo_axis;

typedef struct {
    topo_layout_style style;
    uint32_t rank_count; /* 0 if they are too many */
    uint32_t axis_count;
    topo_axis axes[2 * TOPO_MAX_MESH_AXES]; /* in the order of Job.axes */
    topo_span kinds[TOPO_KIND_COUNT];       /* what each kind means; size 1 if nothing */
    Topod__V1__ParallelismInfo parallelism; /* every size filled in */
    bool sizes_only; /* the layout was refused: its spans have their sizes, but no digits */
} topo_layout;

/* Fills in `layout`, which points into `spec`. After a violation it is still good enough to check
 * a model against, so that those violations are found too. */
void topo_layout_init(topo_layout *layout, const Topod__V1__JobSpec *spec, topo_report *report);

/* "tp" for TOPO_KIND_TENSOR, and so on. */
const char *topo_kind_name(topo_kind kind);

/* What a name means: an axis, or a standard name that the layout does not declare. Else NULL. */
const topo_span *topo_layout_find(const topo_layout *layout, const char *name);

/* Combines the named axes, slowest first. INVALID_ARGUMENT if one is unknown or repeated, or if
 * they overlap or form no grid. */
TOPO_MUST_USE bool topo_layout_combine(const topo_layout *layout, char *const *names, size_t count,
                                       topo_span *out, topo_error *error);

/* topo_span_append, for spans of a layout that may have sizes only. */
void topo_layout_join(const topo_layout *layout, topo_span *span, const topo_span *faster);

/* The index of `rank` on all axes of a kind: its stage, its replica, and so on. */
static inline uint32_t topo_layout_index(const topo_layout *layout, topo_kind kind, uint32_t rank) {
    return topo_span_index(&layout->kinds[kind], rank);
}

/* Whether vLLM cuts the sequence among the ranks of a tp group while it runs experts. */
static inline bool topo_layout_is_sequence_parallel(const topo_layout *layout) {
    const topo_span *kinds = layout->kinds;
    return layout->style == TOPO_LAYOUT_VLLM && kinds[TOPO_KIND_EXPERT].size > 1 &&
           kinds[TOPO_KIND_TENSOR].size > 1 && kinds[TOPO_KIND_DATA].size > 1;
}
