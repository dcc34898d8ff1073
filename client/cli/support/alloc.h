/* Allocation that cannot fail. topoctl is short-lived, so running out of memory ends it with a
 * message. What is put in an arena lives until the arena is freed. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/buf.h"

/* Returns `pointer`, or ends the program if an allocation left it NULL. */
void *cli_need(void *pointer) __attribute__((returns_nonnull));

/* A zeroed array. */
#define CLI_ARENA_NEW(arena, type, count) ((type *)cli_need(TOPO_ARENA_NEW(arena, type, count)))
#define cli_arena_printf(arena, ...) ((char *)cli_need(topo_arena_printf(arena, __VA_ARGS__)))

/* A message of this type with nothing set. */
void *cli_arena_message(topo_arena *arena, const ProtobufCMessageDescriptor *type);

/* Moves the text of `buf` into the arena, and leaves `buf` empty. */
char *cli_arena_keep(topo_arena *arena, topo_buf *buf);

/* Cuts "a,b" at each `separator`, dropping the spaces around each piece. "" has no pieces. */
char **cli_arena_split(topo_arena *arena, const char *text, char separator, size_t *count);

/* "[4096, 128]". */
char *cli_arena_shape(topo_arena *arena, const uint64_t *lengths, size_t count);
