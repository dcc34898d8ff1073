#include "base/arena.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ALIGNMENT ((size_t)8)
#define SMALLEST_BLOCK ((size_t)2048)
#define LARGEST_BLOCK ((size_t)1 << 20)

struct topo_arena_block {
    topo_arena_block *next;
    _Alignas(ALIGNMENT) char bytes[];
};

void topo_arena_init(topo_arena *arena, void *first, size_t size) {
    *arena = (topo_arena){.next = first, .left = size, .first = first, .first_size = size};
}

void topo_arena_fini(topo_arena *arena) {
    while (arena->blocks) {
        topo_arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    arena->next = arena->first;
    arena->left = arena->first_size;
    arena->used = 0;
    arena->failed = false;
}

static void *refuse(topo_arena *arena) {
    arena->failed = true;
    return NULL;
}

/* Blocks grow with the arena. A large request gets a block to itself, so that the rest of the
 * block in use is not wasted. */
static void *alloc_in_new_block(topo_arena *arena, size_t size) {
    size_t usual = TOPO_MIN(TOPO_MAX(arena->used, SMALLEST_BLOCK), LARGEST_BLOCK);
    bool alone = size > usual / 2;
    topo_arena_block *block = malloc(sizeof *block + (alone ? size : usual));
    if (!block)
        return refuse(arena);
    block->next = arena->blocks;
    arena->blocks = block;
    arena->used += size;
    if (!alone) {
        arena->next = block->bytes + size;
        arena->left = usual - size;
    }
    return block->bytes;
}

void *topo_arena_alloc(topo_arena *arena, size_t size) {
    if (size > SIZE_MAX / 4)
        return refuse(arena);
    size = size ? (size + ALIGNMENT - 1) & ~(ALIGNMENT - 1) : ALIGNMENT;
    if (arena->limit && arena->used + size > arena->limit)
        return refuse(arena);
    if (size > arena->left)
        return alloc_in_new_block(arena, size);
    void *bytes = arena->next;
    arena->next += size;
    arena->left -= size;
    arena->used += size;
    return bytes;
}

void *topo_arena_calloc(topo_arena *arena, size_t count, size_t size) {
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        return refuse(arena);
    void *bytes = topo_arena_alloc(arena, total);
    return bytes ? memset(bytes, 0, total) : NULL;
}

void *topo_arena_copy(topo_arena *arena, const void *bytes, size_t size) {
    char *copy = topo_arena_alloc(arena, size + 1);
    if (!copy)
        return NULL;
    if (size)
        memcpy(copy, bytes, size);
    copy[size] = '\0';
    return copy;
}

char *topo_arena_strdup(topo_arena *arena, const char *text) {
    return topo_arena_copy(arena, text, strlen(text));
}

char *topo_arena_printf(topo_arena *arena, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *text = length < 0 ? refuse(arena) : topo_arena_alloc(arena, (size_t)length + 1);
    if (text) {
        va_start(args, format);
        vsnprintf(text, (size_t)length + 1, format, args);
        va_end(args);
    }
    return text;
}
