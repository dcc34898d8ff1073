/* All that the reader of a file format needs: somewhere to put what it reads, and a way to fail. */
#pragma once

#include "base/error.h"
#include "client/cli/support/alloc.h"

typedef struct {
    topo_arena *arena;
    topo_error *error;
} cli_reader;

/* For `return cli_refuse(reader, ...)`. */
#define cli_refuse(reader, ...) topo_fail((reader)->error, TOPO_INVALID_ARGUMENT, __VA_ARGS__)
