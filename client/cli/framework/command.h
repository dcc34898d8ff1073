/* topoctl's commands and options, as rows of data.
 *
 * The parser, --help, the man page and the shell completions all read these tables, so a new
 * command or option is one row. Values are checked against their kind before a command runs:
 *
 *   static const cli_option options[] = {
 *       {"max-restarts", CLI_NUMBER, "N", "Start again up to N times (default 0)"},
 *       {0},
 *   };
 *   const cli_command cli_status_command = {
 *       .name = "status", .usage = "JOB", .min_args = 1, .max_args = 1,
 *       .summary = "Show who is present or missing",
 *       .examples = "# Ask about one job\ntopoctl status chat\n",
 *       .options = {options, cli_revision_options},
 *       .run = run_status,
 *   };
 */
#pragma once

#include "cmdline/option.h"

typedef struct cli_context cli_context;

#define CLI_OPTION_TABLES 5

typedef struct {
    const char *name;
    const char *usage; /* what follows the name: "JOB WHO". Several forms go on a line each */
    size_t min_args, max_args;
    bool runs_program;       /* takes "-- CMD...", which is then required */
    const char *summary;     /* a phrase with a capital and no full stop */
    const char *description; /* optional. Help wraps it; a newline starts a paragraph */
    const char *examples;    /* lines of shell, each ending in a newline; "# " starts a comment */
    const char *format;      /* one more value that -o takes here: "xla" */
    const cli_option *options[CLI_OPTION_TABLES];
    /* On failure it returns false with the context's error set, and main reports that. */
    bool (*run)(cli_context *cli);
} cli_command;

/* A heading of `topoctl --help`. */
typedef struct {
    const char *title;
    const cli_command *const *commands; /* ends with NULL */
} cli_group;

/* The program supplies these, in the order of the help; ends with NULL. */
extern const cli_group *const cli_groups[];

/* The options that every command takes. */
extern const cli_option cli_global_options[];

/* The command of that name, or NULL. */
const cli_command *cli_find_command(const char *name);

/* For `for (size_t i = 0; (command = cli_command_at(i)); i++)`. */
const cli_command *cli_command_at(size_t index);

/* The same for a command's own options, through all its tables. */
const cli_option *cli_option_at(const cli_command *command, size_t index);
