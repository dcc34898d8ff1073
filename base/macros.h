/* The few macros that every folder shares. */
#pragma once

#include <stddef.h>

#define TOPO_MUST_USE __attribute__((warn_unused_result))
#define TOPO_PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

#define TOPO_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TOPO_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TOPO_MAX(a, b) ((a) > (b) ? (a) : (b))

/* The `type` whose `member` lies at `pointer`. */
#define TOPO_CONTAINER_OF(pointer, type, member)                                                   \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
