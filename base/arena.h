/* An arena: many allocations, freed together. All zeros is an empty one without a limit.
 *
 * Any allocation may return NULL. That also sets `failed`, which stays set until a reset.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/macros.h"

typedef struct topo_arena_block topo_arena_block;

typedef struct {
    char *next; /* the free part of the block in use */
    size_t left;
    topo_arena_block *blocks; /* those from malloc */
    char *first;              /* the caller's block, if any */
    size_t first_size;
    size_t used;  /* bytes handed out since the last reset */
    size_t limit; /* on `used`; 0 for none. The owner may change it at any time */
    bool failed;
} topo_arena;

/* Starts an arena that uses up `first`, which is aligned as malloc's blocks are and stays the
 * caller's, before it calls malloc. */
void topo_arena_init(topo_arena *arena, void *first, size_t size);

/* Frees every allocation. The arena can be used again, with the same first block and limit. */
void topo_arena_fini(topo_arena *arena);

/* `size` unset bytes, aligned for pointers and 64-bit numbers. Not NULL for a size of 0. */
TOPO_MUST_USE void *topo_arena_alloc(topo_arena *arena, size_t size);

/* A zeroed array. */
TOPO_MUST_USE void *topo_arena_calloc(topo_arena *arena, size_t count, size_t size);
#define TOPO_ARENA_NEW(arena, type, count) ((type *)topo_arena_calloc(arena, count, sizeof(type)))

/* A copy of `size` bytes, followed by a NUL. */
TOPO_MUST_USE void *topo_arena_copy(topo_arena *arena, const void *bytes, size_t size);
TOPO_MUST_USE char *topo_arena_strdup(topo_arena *arena, const char *text);
TOPO_MUST_USE char *topo_arena_printf(topo_arena *arena, const char *format, ...) TOPO_PRINTF(2, 3);
