#include "client/cli/framework/parse.h"

#include <string.h>

#include "client/lib/settings.h"
#include "cmdline/nearest.h"

/* The command's own options, if there is a command, and then the global ones. */
static const cli_option *option_at(const void *command, size_t index) {
    size_t own = 0;
    while (command && cli_option_at(command, own))
        own++;
    if (index < own)
        return cli_option_at(command, index);
    return cli_global_options[index - own].name ? &cli_global_options[index - own] : NULL;
}

static cli_option_set options_of(const cli_command *command) {
    return (cli_option_set){option_at, command};
}

static bool wrong_usage(cli_context *cli) {
    cli->exit_code = CLI_EXIT_USAGE;
    return false;
}

bool cli_fail_unknown_command(cli_context *cli, const char *name) {
    cli_nearest nearest = {.typed = name};
    const cli_command *command;
    for (size_t i = 0; (command = cli_command_at(i)); i++)
        cli_nearest_offer(&nearest, command->name);
    if (cli_nearest_is_likely(&nearest))
        return cli_fail_usage(cli, "unknown command \"%s\"; did you mean %s?", name, nearest.name);
    return cli_fail_usage(cli, "unknown command \"%s\"", name);
}

/* Whether the next word is this option's value, for whichever command has the option. */
static bool takes_next_word(char *word) {
    const cli_command *command;
    for (size_t i = 0; (command = cli_command_at(i)); i++) {
        char *value;
        const cli_option *option = cli_option_find(options_of(command), word, &value);
        if (option)
            return option->kind != CLI_FLAG && !value;
    }
    return false;
}

static char **find_command_word(char **words) {
    for (; *words && strcmp(*words, "--") != 0; words++) {
        if (!cli_is_option(*words))
            return words;
        if (words[1] && takes_next_word(*words))
            words++;
    }
    return NULL;
}

static bool is_global(const cli_option *option) {
    const cli_option *global = cli_global_options;
    while (global->name && global != option)
        global++;
    return global == option;
}

static bool add_setting(cli_context *cli, cli_setting setting) {
    const cli_option *option = setting.option;
    const char *text = setting.text;
    if (option->kind == CLI_FLAG && *text)
        return cli_fail_usage(cli, "--%s takes no value", option->name);

    /* A shell alias may set a global option, for the rest of the line to override. */
    const char *earlier = cli_text(cli, option->name);
    if (earlier && strcmp(earlier, text) != 0 && option->kind != CLI_LIST && !is_global(option))
        return cli_fail_usage(cli, "--%s is given twice, as \"%s\" and as \"%s\"", option->name,
                              earlier, text);
    cli->settings[cli->setting_count++] = setting;
    return true;
}

static bool take_words(cli_context *cli, char **words, char **command_word) {
    const cli_option *list = NULL; /* takes the words for which the command has no room */
    bool options_ended = false;
    for (char **at = words; *at; at++) {
        if (at == command_word)
            continue;
        if (!options_ended && strcmp(*at, "--") == 0) {
            if (cli->command && cli->command->runs_program) {
                cli->program = at + 1;
                break;
            }
            options_ended = true;
        } else if (!options_ended && cli_is_option(*at)) {
            cli_setting setting;
            if (!cli_option_take(options_of(cli->command), &at, &setting, &cli->error))
                return wrong_usage(cli);
            if (!add_setting(cli, setting))
                return false;
            list = setting.option;
        } else if (list && list->kind == CLI_LIST && cli->arg_count >= cli->command->max_args) {
            if (!add_setting(cli, (cli_setting){list, *at}))
                return false;
        } else {
            cli->args[cli->arg_count++] = *at;
        }
    }
    return true;
}

/* Each option that was not typed is taken from its variable, unless that is unset or empty. */
static bool take_variables(cli_context *cli) {
    const cli_option *option;
    for (size_t i = 0; (option = option_at(cli->command, i)); i++) {
        const char *text = option->variable ? client_getenv(option->variable) : NULL;
        if (!text || cli_given(cli, option->name))
            continue;
        cli_setting setting;
        if (!cli_option_read(option, cli_sprintf(cli, "%s", text), option->variable, &setting,
                             &cli->error))
            return wrong_usage(cli);
        if (option->kind != CLI_FLAG || setting.number)
            cli->settings[cli->setting_count++] = setting;
    }
    return true;
}

static bool check_arguments(cli_context *cli) {
    const cli_command *command = cli->command;
    int form = (int)strcspn(command->usage, "\n");
    if (cli->arg_count > command->max_args)
        return cli_fail_usage(cli, "unexpected argument \"%s\"%s", cli->args[command->max_args],
                              command->runs_program ? "; put -- before the program to run" : "");
    if (cli->arg_count < command->min_args ||
        (command->runs_program && (!cli->program || !*cli->program)))
        return cli_fail_usage(cli, "an argument is missing: topoctl %s %.*s", command->name, form,
                              command->usage);
    return true;
}

static bool choose_format(cli_context *cli) {
    const char *own = cli->command->format, *asked = cli_text(cli, "output");
    const char *names[] = {"table", "json", "yaml", own};
    for (size_t i = 0; asked && i < TOPO_COUNT(names); i++) {
        if (names[i] && strcasecmp(asked, names[i]) == 0) {
            cli->format = (cli_format)i;
            return true;
        }
    }
    return !asked || cli_fail_usage(cli, "-o takes table|json|yaml%s%s here, not \"%s\"",
                                    own ? "|" : "", own ? own : "", asked);
}

bool cli_parse(cli_context *cli, char **words) {
    size_t count = 0, options = 0;
    while (words[count])
        count++;
    cli->args = CLI_NEW(cli, char *, count + 4);

    char **command_word = find_command_word(words);
    if (command_word && !(cli->command = cli_find_command(*command_word))) {
        /* After an unknown option, this word may be that option's value. */
        char **before = command_word == words ? NULL : command_word - 1;
        cli_setting unused;
        if (before && cli_is_option(*before) &&
            !cli_option_find(options_of(NULL), *before, &unused.text))
            return cli_option_take(options_of(NULL), &before, &unused, &cli->error) ||
                   wrong_usage(cli);
        return cli_fail_unknown_command(cli, *command_word);
    }
    while (option_at(cli->command, options))
        options++;
    cli->settings = CLI_NEW(cli, cli_setting, count + options);
    if (!take_words(cli, words, command_word))
        return false;
    if (cli_given(cli, "help") || cli_given(cli, "version"))
        return true;
    if (!cli->command)
        return cli_fail_usage(cli, "no command is given");
    return take_variables(cli) && check_arguments(cli) && choose_format(cli);
}
