#include "client/cli/context.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/message.h"

/* The last one counts. */
static const cli_setting *find(const cli_context *cli, const char *name) {
    for (size_t i = cli->setting_count; i-- > 0;) {
        if (strcmp(cli->settings[i].option->name, name) == 0)
            return &cli->settings[i];
    }
    return NULL;
}

bool cli_given(const cli_context *cli, const char *name) {
    return find(cli, name) != NULL;
}

char *cli_text(const cli_context *cli, const char *name) {
    const cli_setting *setting = find(cli, name);
    return setting ? setting->text : NULL;
}

uint64_t cli_number(const cli_context *cli, const char *name, uint64_t otherwise) {
    const cli_setting *setting = find(cli, name);
    return setting ? setting->number : otherwise;
}

char **cli_list(cli_context *cli, const char *name, size_t *count) {
    char **values = CLI_NEW(cli, char *, cli->setting_count);
    *count = 0;
    for (size_t i = 0; i < cli->setting_count; i++) {
        if (strcmp(cli->settings[i].option->name, name) == 0)
            values[(*count)++] = cli->settings[i].text;
    }
    return values;
}

void *cli_need(void *pointer) {
    if (!pointer) {
        fputs("topoctl: out of memory\n", stderr);
        exit(CLI_EXIT_FAILURE);
    }
    return pointer;
}

void *cli_new_message(cli_context *cli, const ProtobufCMessageDescriptor *type) {
    return cli_need(client_message_new(type, &cli->arena));
}

char *cli_keep(cli_context *cli, topo_buf *buf) {
    char *text = buf->failed ? NULL : topo_arena_copy(&cli->arena, topo_buf_text(buf), buf->size);
    topo_buf_fini(buf);
    return cli_need(text);
}

char **cli_split(cli_context *cli, const char *text, char separator, size_t *count) {
    *count = *text ? 1 : 0;
    for (const char *at = text; *at; at++)
        *count += *at == separator;

    char **pieces = CLI_NEW(cli, char *, *count);
    for (size_t i = 0; i < *count; i++) {
        const char *end = strchrnul(text, separator);
        while (text < end && *text == ' ')
            text++;
        size_t length = (size_t)(end - text);
        while (length && text[length - 1] == ' ')
            length--;
        pieces[i] = cli_need(topo_arena_copy(&cli->arena, text, length));
        text = end + 1;
    }
    return pieces;
}
