/* The names of a model's tensors: that they all differ, and which tensor has a given one.
 * Neither takes expanding the templates. */
#pragma once

#include "topology/tensor.h"

/* The ways in which names that differ only in their numbers may place their placeholders. */
#define TOPO_MAX_NAME_PATTERNS 16

typedef struct topo_names topo_names;

/* Indexes the well-named tensors of `model`, in `arena`, and reports names that two of them have.
 * Returns NULL if memory runs out, or if the model is past a limit. */
topo_names *topo_names_new(const topo_model *model, topo_arena *arena, topo_report *report);

/* Finds the tensor of this name, with its placeholders filled in. */
TOPO_MUST_USE bool topo_names_find(const topo_names *names, const char *name, topo_instance *out);
