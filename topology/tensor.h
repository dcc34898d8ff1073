/* A TensorSpec, checked and placed on a layout. With placeholders in its name it is a template, and
 * stands for one instance for each layer, each expert, or each pair of them. */
#pragma once

#include "topology/cut.h"
#include "topology/model.h"

#define TOPO_LAYER_MARK "{layer}"
#define TOPO_EXPERT_MARK "{expert}"

/* A rank of a device_group, and the entry that it is in. */
typedef struct {
    uint32_t rank;
    uint32_t entry;
} topo_member;

struct topo_tensor {
    const Topod__V1__TensorSpec *spec;
    const char *layer_mark; /* where the name has each placeholder, or NULL */
    const char *expert_mark;
    const uint32_t *layers; /* ascending; NULL for all of the model's */
    uint32_t layer_count;   /* both are 1 without the placeholder */
    uint32_t expert_count;
    uint64_t elements;          /* of one instance, without padding */
    const uint64_t *padded;     /* the shape, with padding */
    const topo_cut *cuts;       /* by dimension, and then in order. None has just one part */
    const topo_member *members; /* of the device_group, by rank; NULL without one */
    uint32_t member_count;
    uint32_t cut_count;
    uint32_t max_runs;   /* that a shard has in all its dimensions together */
    uint8_t bits;        /* of an element */
    uint8_t served_bits; /* likewise, on the device */
    bool well_named;     /* even if the tensor was refused, its names can be compared */
};

/* One tensor of the model. Without the placeholder, its layer or expert is 0. */
typedef struct {
    const topo_tensor *tensor;
    uint32_t layer;
    uint32_t expert;
} topo_instance;

/* What a tensor is checked against, and where the results go. */
typedef struct {
    const topo_layout *layout;
    const topo_model *model; /* only its layers and experts are read */
    topo_arena *arena;
    topo_report *report;
    const char *subject; /* how messages name the tensor */
} topo_tensor_context;

/* Checks all of `spec` but that it has a name. `tensor` points into it and into the arena. */
void topo_tensor_init(topo_tensor *tensor, const Topod__V1__TensorSpec *spec,
                      const topo_tensor_context *context);

/* The axes that decide who holds an instance at all: pp, ep, both or neither. False if they
 * overlap, which a checked tensor's do not. */
bool topo_tensor_pinned(const topo_tensor *tensor, const topo_layout *layout, topo_span *out);

/* The digits that tell apart the ranks which hold the very same shard of a tensor placed by axes.
 */
topo_span topo_tensor_replicas(const topo_tensor *tensor, const topo_layout *layout);

/* Whether the stage decides who holds it. */
static inline bool topo_tensor_staged(const topo_tensor *tensor) {
    return tensor->layer_mark || tensor->spec->stage != TOPOD__V1__STAGE__STAGE_UNSPECIFIED;
}

/* These two are for a tensor that has a `stage`. */
static inline bool topo_tensor_on_first_stage(const topo_tensor *tensor) {
    return tensor->spec->stage != TOPOD__V1__STAGE__STAGE_LAST;
}

static inline bool topo_tensor_on_last_stage(const topo_tensor *tensor) {
    return tensor->spec->stage != TOPOD__V1__STAGE__STAGE_FIRST;
}

/* The layer at position `at` of the tensor's layer_count. */
static inline uint32_t topo_tensor_layer(const topo_tensor *tensor, uint32_t at) {
    return tensor->layers ? tensor->layers[at] : at;
}

/* The position of the tensor's first layer that is at least `layer`; layer_count if none is. */
uint32_t topo_tensor_layer_position(const topo_tensor *tensor, uint32_t layer);

bool topo_tensor_has_layer(const topo_tensor *tensor, uint32_t layer);

/* Writes the name with its placeholders filled in, and returns its length. That is never more than
 * the template's, so `name` needs only room for that and a NUL. */
size_t topo_instance_name(topo_instance instance, char *name);
