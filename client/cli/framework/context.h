/* What a command runs in: its parsed command line, an arena, and the way to fail.
 * What a command allocates lives in the arena until it returns. */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/buf.h"
#include "base/error.h"
#include "client/cli/framework/command.h"
#include "client/cli/support/alloc.h"
#include "client/lib/client.h"

enum {
    CLI_EXIT_FAILURE = 1,
    CLI_EXIT_USAGE = 2,
};

typedef enum {
    CLI_FORMAT_TABLE,
    CLI_FORMAT_JSON,
    CLI_FORMAT_YAML,
    CLI_FORMAT_OWN, /* the command's own `format` */
} cli_format;

struct cli_context {
    const cli_command *command;
    char **args; /* the words that are not options; NULL past the last */
    size_t arg_count;
    char **program; /* the words after "--", for a command that runs one; ends with NULL */
    cli_setting *settings;
    size_t setting_count;
    cli_format format;

    topo_arena arena;
    client_handle *client; /* see cli_client() */
    /* Why the command failed. An empty message means that it has told the user itself. */
    topo_error error;
    int exit_code; /* if not 0, used in place of 0 or 1 */
};

/* Options, by their `name`. Asking for one that the command lacks finds nothing. */
bool cli_given(const cli_context *cli, const char *name);
bool cli_typed(const cli_context *cli, const char *name); /* given, and not by its variable */
char *cli_text(const cli_context *cli, const char *name); /* NULL if not given */
uint64_t cli_number(const cli_context *cli, const char *name, uint64_t otherwise);
char **cli_list(cli_context *cli, const char *name, size_t *count);

/* For `return cli_fail(cli, ...)`: exit 1. And for wrong usage: exit 2, and a pointer to --help. */
#define cli_fail(cli, ...) topo_fail(&(cli)->error, TOPO_INVALID_ARGUMENT, __VA_ARGS__)
#define cli_fail_usage(cli, ...) ((cli)->exit_code = CLI_EXIT_USAGE, cli_fail(cli, __VA_ARGS__))

/* The functions of support/alloc.h, in the context's arena. */
#define CLI_NEW(cli, type, count) CLI_ARENA_NEW(&(cli)->arena, type, count)
#define cli_sprintf(cli, ...) cli_arena_printf(&(cli)->arena, __VA_ARGS__)
#define cli_new_message(cli, type) cli_arena_message(&(cli)->arena, type)
#define cli_keep(cli, buf) cli_arena_keep(&(cli)->arena, buf)
#define cli_split(cli, text, separator, count)                                                     \
    cli_arena_split(&(cli)->arena, text, separator, count)
