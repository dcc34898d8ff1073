#include "client/cli/framework/parse.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "client/cli/support/nearest.h"
#include "client/lib/settings.h"

/* A word that starts with a dash, taken apart. */
typedef struct {
    char *name;  /* without dashes, and with "-" for "_" */
    char *value; /* what followed "=" or a letter; or NULL */
    const cli_option *option;
} option_word;

static bool is_option(const char *word) {
    return word[0] == '-' && word[1] && !isdigit((unsigned char)word[1]);
}

static bool has_word(const char *words, char separator, const char *word) {
    size_t length = strlen(word);
    for (const char *end; words; words = *end ? end + 1 : NULL) {
        end = strchrnul(words, separator);
        if ((size_t)(end - words) == length && memcmp(words, word, length) == 0)
            return true;
    }
    return false;
}

/* The command's own options, if there is a command, and then the global ones. */
static const cli_option *option_at(const cli_command *command, size_t index) {
    size_t own = 0;
    while (command && cli_option_at(command, own))
        own++;
    if (index < own)
        return cli_option_at(command, index);
    return cli_global_options[index - own].name ? &cli_global_options[index - own] : NULL;
}

static option_word read_option(cli_context *cli, const cli_command *command, char *word) {
    bool one_dash = word[1] != '-';
    char *start = word + (one_dash ? 1 : 2), *end = strchrnul(start, '=');
    option_word read = {cli_sprintf(cli, "%.*s", (int)(end - start), start), *end ? end + 1 : NULL};
    for (char *at = read.name; (at = strchr(at, '_'));)
        *at = '-';

    for (size_t i = 0; (read.option = option_at(command, i)); i++) {
        if (strcmp(read.option->name, read.name) == 0 ||
            has_word(read.option->aliases, ' ', read.name))
            return read;
    }
    for (size_t i = 0; one_dash && (read.option = option_at(command, i)); i++) {
        if (read.option->letter == *start && (read.option->kind != CLI_FLAG || !start[1])) {
            read.value = start[1] ? start + (start[1] == '=' ? 2 : 1) : NULL;
            break;
        }
    }
    return read;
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

static bool fail_unknown_option(cli_context *cli, const char *word, const char *name) {
    cli_nearest nearest = {.typed = name};
    const cli_option *option;
    for (size_t i = 0; (option = option_at(cli->command, i)); i++) {
        size_t count;
        char **aliases = cli_split(cli, option->aliases ? option->aliases : "", ' ', &count);
        cli_nearest_offer(&nearest, option->name);
        for (size_t j = 0; j < count; j++)
            cli_nearest_offer(&nearest, aliases[j]);
    }
    const char *hint = "";
    if (cli_nearest_is_likely(&nearest))
        hint = cli_sprintf(cli, "; did you mean --%s?", nearest.name);
    /* What follows "=" may be a secret. */
    return cli_fail_usage(cli, "unknown option %.*s%s", (int)strcspn(word, "="), word, hint);
}

/* Whether the next word is this option's value, for whichever command has the option. */
static bool takes_next_word(cli_context *cli, char *word) {
    const cli_command *command;
    for (size_t i = 0; (command = cli_command_at(i)); i++) {
        option_word read = read_option(cli, command, word);
        if (read.option)
            return read.option->kind != CLI_FLAG && !read.value;
    }
    return false;
}

static char **find_command_word(cli_context *cli, char **words) {
    for (; *words && strcmp(*words, "--") != 0; words++) {
        if (!is_option(*words))
            return words;
        if (words[1] && takes_next_word(cli, *words))
            words++;
    }
    return NULL;
}

bool cli_parse_bytes(const char *text, uint64_t *out) {
    static const char digits[] = "0123456789", prefixes[] = "KMGTP";
    uint64_t whole, fraction = 0, scale = 1, unit = 1;
    size_t length = strspn(text, digits);
    if (!topo_parse_u64(text, length, &whole))
        return false;
    text += length;
    if (*text == '.') {
        length = strspn(++text, digits);
        if (length > 4 || !topo_parse_u64(text, length, &fraction))
            return false;
        for (text += length; length; length--)
            scale *= 10;
    }
    text += *text == ' ';
    const char *prefix = *text ? strchr(prefixes, toupper((unsigned char)*text)) : NULL;
    if (prefix) {
        bool decimal = strcasecmp(++text, "B") == 0;
        for (const char *at = prefixes; at <= prefix; at++)
            unit *= decimal ? 1000 : 1024;
        text += *text == 'i' || *text == 'I';
    }
    return (!*text || strcasecmp(text, "B") == 0) && !__builtin_mul_overflow(whole, unit, out) &&
           !__builtin_add_overflow(*out, fraction * unit / scale, out);
}

/* NULL if the value suits the option; else what the option takes. */
static const char *read_value(cli_context *cli, cli_setting *setting) {
    const char *text = setting->text;
    uint64_t *number = &setting->number;
    cli_option_kind kind = setting->option->kind;
    switch (kind) {
    case CLI_NUMBER:
    case CLI_COUNT:
    case CLI_REVISION: {
        uint64_t least = kind != CLI_NUMBER, most = kind == CLI_REVISION ? UINT64_MAX : UINT32_MAX;
        if (topo_parse_u64(text, strlen(text), number) && *number >= least && *number <= most)
            return NULL;
        if (kind == CLI_REVISION)
            return "a revision number, from 1";
        return cli_sprintf(cli, "a whole number from %" PRIu64 " to %" PRIu64, least, most);
    }
    case CLI_DURATION:
        return topo_parse_duration(text, number) && *number ? NULL : "a time such as 30s or 5m";
    case CLI_BYTES:
        return cli_parse_bytes(text, number) && *number ? NULL : "a size such as 80GiB";
    case CLI_CHOICE:
        return has_word(setting->option->value, '|', text) ? NULL : setting->option->value;
    case CLI_PATH:
        return *text ? NULL : "a path";
    default:
        return NULL;
    }
}

static bool is_global(const cli_option *option) {
    const cli_option *global = cli_global_options;
    while (global->name && global != option)
        global++;
    return global == option;
}

static bool add_setting(cli_context *cli, const cli_option *option, char *text) {
    cli_setting setting = {option, text};
    const char *takes = read_value(cli, &setting);
    if (takes)
        return cli_fail_usage(cli, "--%s takes %s, not \"%s\"", option->name, takes, text);

    /* A shell alias may set a global option, for the rest of the line to override. */
    const char *earlier = cli_text(cli, option->name);
    if (earlier && strcmp(earlier, text) != 0 && option->kind != CLI_LIST && !is_global(option))
        return cli_fail_usage(cli, "--%s is given twice, as \"%s\" and as \"%s\"", option->name,
                              earlier, text);
    cli->settings[cli->setting_count++] = setting;
    return true;
}

/* Takes the option at `*at`, and leaves `*at` on the last word that it used. */
static bool take_option(cli_context *cli, char ***at) {
    option_word read = read_option(cli, cli->command, **at);
    if (!read.option)
        return fail_unknown_option(cli, **at, read.name);
    if (read.option->kind == CLI_FLAG) {
        if (read.value)
            return cli_fail_usage(cli, "--%s takes no value", read.option->name);
        return add_setting(cli, read.option, "");
    }
    if (!read.value) {
        /* "-m --dry-run" must not become a real change with an odd comment. */
        char *next = (*at)[1];
        if (!next || strncmp(next, "--", 2) == 0)
            return cli_fail_usage(cli, "%s needs a value: %s", **at, read.option->value);
        read.value = *++*at;
    }
    return add_setting(cli, read.option, read.value);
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
        } else if (!options_ended && is_option(*at)) {
            if (!take_option(cli, &at))
                return false;
            list = cli->settings[cli->setting_count - 1].option;
        } else if (list && list->kind == CLI_LIST && cli->arg_count >= cli->command->max_args) {
            if (!add_setting(cli, list, *at))
                return false;
        } else {
            cli->args[cli->arg_count++] = *at;
        }
    }
    return true;
}

/* A flag's variable says yes or no, in the words that the daemon takes. */
static const char *read_switch(cli_setting *setting) {
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < TOPO_COUNT(words); i++) {
        setting->number = i % 2;
        if (strcasecmp(setting->text, words[i]) == 0)
            return NULL;
    }
    return "1 or 0";
}

/* Each option that was not typed is taken from its variable, unless that is unset or empty. */
static bool take_variables(cli_context *cli) {
    const cli_option *option;
    for (size_t i = 0; (option = option_at(cli->command, i)); i++) {
        const char *text = option->variable ? client_getenv(option->variable) : NULL;
        if (!text || cli_given(cli, option->name))
            continue;
        cli_setting setting = {option, cli_sprintf(cli, "%s", text), .from_variable = true};
        const char *takes =
            option->kind == CLI_FLAG ? read_switch(&setting) : read_value(cli, &setting);
        if (takes)
            return cli_fail_usage(cli, "%s takes %s, not \"%s\"", option->variable, takes, text);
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

    char **command_word = find_command_word(cli, words);
    if (command_word && !(cli->command = cli_find_command(*command_word))) {
        /* After an unknown option, this word may be that option's value. */
        char **before = command_word == words ? NULL : command_word - 1;
        if (before && is_option(*before) && !read_option(cli, NULL, *before).option)
            return fail_unknown_option(cli, *before, read_option(cli, NULL, *before).name);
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
