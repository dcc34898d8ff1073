/* JSON as Python's tools write it: a model's config, its index and its safetensors headers. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Parses an object, with jansson's `flags` added, or returns NULL with the line and the cause.
 * A repeated key is refused. NaN and Infinity, which JSON lacks, are overwritten in `text` with
 * empty lists: they do no harm in a key that nobody reads, and pass for a number in no other. */
TOPO_MUST_USE json_t *cli_json_object(char *text, size_t size, size_t flags, topo_error *error);
