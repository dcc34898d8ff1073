/* What a user should hear of, though it stops nothing. */
#pragma once

#include "base/arena.h"

/* All zeros is an empty list. The array and the texts lie in an arena. */
typedef struct {
    char **texts;
    size_t count;
} cli_warnings;

void cli_arena_warn(topo_arena *arena, cli_warnings *warnings, const char *format, ...)
    TOPO_PRINTF(3, 4);
