#include "client/cli/framework/help.h"

#include <string.h>

#include "client/cli/framework/parse.h"
#include "client/cli/framework/print.h"

enum {
    WIDEST = 100,
    OPTION_COLUMN = 30,
    COMMAND_COLUMN = 14,
};

/* Written as a command's are. */
static const char overview_examples[] =
    "# Declare a job of 16 ranks on two hosts, and look at it\n"
    "topoctl apply chat --tp 4 --pp 2 --dp 2 --hosts 'gpu[01-02]' --devices-per-host 8\n"
    "topoctl map chat\n"
    "# What one worker is told\n"
    "topoctl rank chat --device gpu02/3\n";

/* Prints `text` from `column`, where the cursor is, breaking lines between words. */
static void print_wrapped(const char *text, size_t column) {
    size_t width = TOPO_MIN(cli_terminal_width(stdout), WIDEST), at = column;
    while (*text) {
        size_t length = strcspn(text, " \n");
        if (at > column && at + 1 + length > width) {
            printf("\n%*s", (int)column, "");
            at = column;
        }
        at += (size_t)printf("%s%.*s", at > column ? " " : "", (int)length, text);
        text += length;
        if (*text == '\n' && text[1]) {
            printf("\n\n%*s", (int)column, "");
            at = column;
        }
        text += *text != '\0';
    }
    putchar('\n');
}

static void print_entry(const char *term, const char *meaning, size_t column) {
    size_t used = 2 + strlen(term);
    cli_put(stdout, CLI_CYAN, "  %s", term);
    if (used + 2 > column)
        printf("\n%*s", (int)column, "");
    else
        printf("%*s", (int)(column - used), "");
    print_wrapped(meaning, column);
}

static void print_heading(const char *title) {
    putchar('\n');
    cli_line(stdout, CLI_BOLD, "%s:", title);
}

/* "-f, --file FILE" */
static const char *option_synopsis(cli_context *cli, const cli_option *option) {
    return cli_sprintf(cli, "%s--%s%s%s",
                       option->letter ? cli_sprintf(cli, "-%c, ", option->letter) : "",
                       option->name, option->value ? " " : "", option->value ? option->value : "");
}

/* Its help, with its other names and its variable. */
static const char *option_help(cli_context *cli, const cli_option *option) {
    size_t count;
    char **aliases = cli_split(cli, option->aliases ? option->aliases : "", ' ', &count);
    topo_buf text = {0};
    topo_buf_puts(&text, option->help);
    for (size_t i = 0; i < count; i++)
        topo_buf_printf(&text, "%s--%s", i ? ", " : ". Also ", aliases[i]);
    if (option->variable)
        topo_buf_printf(&text, " [%s]", option->variable);
    return cli_keep(cli, &text);
}

static void print_option(cli_context *cli, const cli_option *option) {
    print_entry(option_synopsis(cli, option), option_help(cli, option), OPTION_COLUMN);
}

static void print_examples(const char *examples) {
    print_heading("Examples");
    for (const char *end; *examples; examples = *end ? end + 1 : end) {
        end = strchrnul(examples, '\n');
        cli_line(stdout, *examples == '#' ? CLI_DIM : CLI_PLAIN, "  %.*s", (int)(end - examples),
                 examples);
    }
}

static void print_overview(cli_context *cli) {
    puts("topoctl declares jobs to topod, the topology service, and asks it about them.");
    print_heading("Usage");
    puts("  topoctl COMMAND [ARGUMENTS] [OPTIONS]");
    for (const cli_group *const *group = cli_groups; *group; group++) {
        print_heading((*group)->title);
        for (const cli_command *const *command = (*group)->commands; *command; command++)
            print_entry((*command)->name, (*command)->summary, COMMAND_COLUMN);
    }
    print_heading("Options, before or after the command");
    for (const cli_option *option = cli_global_options; option->name; option++)
        print_option(cli, option);
    print_examples(overview_examples);
    puts("\nExit 0 is success, 1 a refusal or failure, 2 wrong usage.\n"
         "\"topoctl COMMAND --help\" says more about each.");
}

static void print_command(cli_context *cli, const cli_command *command) {
    printf("%s.\n", command->summary);
    print_heading("Usage");
    for (const char *form = command->usage, *end; form; form = *end ? end + 1 : NULL) {
        end = strchrnul(form, '\n');
        printf("  topoctl %s%s%.*s\n", command->name, *form ? " " : "", (int)(end - form), form);
    }
    if (command->description) {
        putchar('\n');
        print_wrapped(command->description, 0);
    }
    print_heading("Options");
    const cli_option *option;
    for (size_t i = 0; (option = cli_option_at(command, i)); i++)
        print_option(cli, option);
    print_entry("-o, --output FORMAT",
                command->format ? cli_sprintf(cli, "table, json, yaml or %s", command->format)
                                : "table, json or yaml",
                OPTION_COLUMN);
    print_entry("-s, --server A[,B...]", "And the other options that \"topoctl --help\" lists",
                OPTION_COLUMN);
    if (command->examples)
        print_examples(command->examples);
}

void cli_print_help(cli_context *cli, const cli_command *command) {
    if (command)
        print_command(cli, command);
    else
        print_overview(cli);
}

static bool run_help(cli_context *cli) {
    const cli_command *command = cli->arg_count ? cli_find_command(cli->args[0]) : NULL;
    if (cli->arg_count && !command)
        return cli_fail_unknown_command(cli, cli->args[0]);
    cli_print_help(cli, command);
    return true;
}

const cli_command cli_help_command = {
    .name = "help",
    .usage = "[COMMAND]",
    .max_args = 1,
    .summary = "Show help, with examples",
    .examples = "topoctl help apply\n",
    .run = run_help,
};
