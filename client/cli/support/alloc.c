#include "client/cli/support/alloc.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/message.h"

void *cli_need(void *pointer) {
    if (!pointer) {
        fputs("topoctl: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return pointer;
}

void *cli_arena_message(topo_arena *arena, const ProtobufCMessageDescriptor *type) {
    return cli_need(client_message_new(type, arena));
}

char *cli_arena_keep(topo_arena *arena, topo_buf *buf) {
    char *text = buf->failed ? NULL : topo_arena_copy(arena, topo_buf_text(buf), buf->size);
    topo_buf_fini(buf);
    return cli_need(text);
}

char **cli_arena_split(topo_arena *arena, const char *text, char separator, size_t *count) {
    *count = *text ? 1 : 0;
    for (const char *at = text; *at; at++)
        *count += *at == separator;

    char **pieces = CLI_ARENA_NEW(arena, char *, *count);
    for (size_t i = 0; i < *count; i++) {
        const char *end = strchrnul(text, separator);
        while (text < end && *text == ' ')
            text++;
        size_t length = (size_t)(end - text);
        while (length && text[length - 1] == ' ')
            length--;
        pieces[i] = cli_need(topo_arena_copy(arena, text, length));
        text = end + 1;
    }
    return pieces;
}

char *cli_arena_shape(topo_arena *arena, const uint64_t *lengths, size_t count) {
    topo_buf text = {0};
    topo_buf_putc(&text, '[');
    for (size_t i = 0; i < count; i++)
        topo_buf_printf(&text, "%s%" PRIu64, i ? ", " : "", lengths[i]);
    topo_buf_putc(&text, ']');
    return cli_arena_keep(arena, &text);
}
