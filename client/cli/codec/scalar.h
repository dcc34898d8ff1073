/* What the text of a scalar means for a field of some type. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/error.h"

/* Stores `text` at `value`, for an integer, boolean or enum field. Integers are always decimal, so
 * "08" is 8 and "010" is 10; "4_096", "4096.0" and "1e3" are whole numbers too. */
TOPO_MUST_USE bool cli_read_scalar(const ProtobufCFieldDescriptor *field, const char *text,
                                   void *value, topo_error *error);
