#include "client/cli/support/warnings.h"

#include "client/cli/support/alloc.h"

void cli_arena_warn(topo_arena *arena, cli_warnings *warnings, const char *format, ...) {
    topo_buf text = {0};
    va_list args;
    va_start(args, format);
    topo_buf_vprintf(&text, format, args);
    va_end(args);
    char **texts = CLI_ARENA_NEW(arena, char *, warnings->count + 1);
    for (size_t i = 0; i < warnings->count; i++)
        texts[i] = warnings->texts[i];
    texts[warnings->count++] = cli_arena_keep(arena, &text);
    warnings->texts = texts;
}
