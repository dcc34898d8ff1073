#include "cmdline/option.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cmdline/nearest.h"

#define NAME_SIZE 128 /* far more than any option's name takes */

#define fail(error, ...) topo_fail(error, TOPO_INVALID_ARGUMENT, __VA_ARGS__)

static bool has_word(const char *words, char separator, const char *word) {
    size_t length = strlen(word);
    for (const char *end; words; words = *end ? end + 1 : NULL) {
        end = strchrnul(words, separator);
        if ((size_t)(end - words) == length && memcmp(words, word, length) == 0)
            return true;
    }
    return false;
}

/* ---- Names ---- */

bool cli_is_option(const char *word) {
    return word[0] == '-' && word[1] && !isdigit((unsigned char)word[1]);
}

/* Without its dashes and its value, and with "-" for "_". */
static void name_in(const char *word, char name[NAME_SIZE]) {
    const char *start = word + (word[1] == '-' ? 2 : 1);
    snprintf(name, NAME_SIZE, "%.*s", (int)strcspn(start, "="), start);
    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';
}

const cli_option *cli_option_find(cli_option_set set, char *word, char **value) {
    char name[NAME_SIZE], *equals = strchr(word, '=');
    name_in(word, name);
    *value = equals ? equals + 1 : NULL;
    const cli_option *option;
    for (size_t i = 0; (option = set.at(set.arg, i)); i++)
        if (strcmp(option->name, name) == 0 || has_word(option->aliases, ' ', name))
            return option;
    for (size_t i = 0; (option = set.at(set.arg, i)); i++) {
        if (option->letter == word[1] && (option->kind != CLI_FLAG || !word[2])) {
            *value = word[2] ? word + (word[2] == '=' ? 3 : 2) : NULL;
            break;
        }
    }
    return option;
}

static bool fail_unknown(cli_option_set set, const char *word, topo_error *error) {
    char name[NAME_SIZE], alias[NAME_SIZE], nearest_alias[NAME_SIZE];
    name_in(word, name);
    cli_nearest nearest = {.typed = name};
    const cli_option *option;
    for (size_t i = 0; (option = set.at(set.arg, i)); i++) {
        cli_nearest_offer(&nearest, option->name);
        for (const char *at = option->aliases, *end; at; at = *end ? end + 1 : NULL) {
            end = strchrnul(at, ' ');
            snprintf(alias, sizeof alias, "%.*s", (int)(end - at), at);
            cli_nearest_offer(&nearest, alias);
            if (nearest.name == alias)
                nearest.name = memcpy(nearest_alias, alias, sizeof alias);
        }
    }
    int length = (int)strcspn(word, "="); /* what follows may be a secret */
    if (cli_nearest_is_likely(&nearest))
        return fail(error, "unknown option %.*s; did you mean --%s?", length, word, nearest.name);
    return fail(error, "unknown option %.*s", length, word);
}

/* ---- Values ---- */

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

static bool parse_flag(const char *text, uint64_t *out) {
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < TOPO_COUNT(words); i++) {
        *out = i % 2;
        if (strcasecmp(text, words[i]) == 0)
            return true;
    }
    return false;
}

static bool parse_whole(const char *text, uint64_t *out) {
    return topo_parse_u64(text, strlen(text), out);
}

static const struct {
    bool (*parse)(const char *text, uint64_t *out); /* NULL for text */
    uint64_t least, most;
    const char *takes, *unit;
} kinds[] = {
    [CLI_FLAG] = {parse_flag, 0, UINT64_MAX, "1 or 0"},
    [CLI_PATH] = {.takes = "a path"},
    [CLI_NUMBER] = {parse_whole, 0, UINT32_MAX, "a whole number", ""},
    [CLI_COUNT] = {parse_whole, 1, UINT32_MAX, "a whole number", ""},
    [CLI_REVISION] = {parse_whole, 1, UINT64_MAX, "a revision number, from 1"},
    [CLI_DURATION] = {topo_parse_duration, 1, UINT64_MAX, "a time such as 30s or 5m", " ms"},
    [CLI_BYTES] = {cli_parse_bytes, 1, UINT64_MAX, "a size such as 80GiB", " bytes"},
};

bool cli_option_read(const cli_option *option, char *text, const char *variable, cli_setting *out,
                     topo_error *error) {
    cli_option_kind kind = option->kind;
    uint64_t least = option->most ? option->least : kinds[kind].least;
    uint64_t most = option->most ? option->most : kinds[kind].most;
    *out = (cli_setting){option, text, .from_variable = variable};
    if (kinds[kind].parse
            ? kinds[kind].parse(text, &out->number) && out->number >= least && out->number <= most
        : kind == CLI_CHOICE ? has_word(option->value, '|', text)
                             : *text || kind != CLI_PATH)
        return true;
    char range[64] = "";
    if (kinds[kind].unit && most < UINT64_MAX)
        snprintf(range, sizeof range, " from %" PRIu64 " to %" PRIu64 "%s", least, most,
                 kinds[kind].unit);
    return fail(error, "%s%s takes %s%s, not \"%s\"", variable ? "" : "--",
                variable ? variable : option->name,
                kind == CLI_CHOICE ? option->value : kinds[kind].takes, range, text);
}

bool cli_option_take(cli_option_set set, char ***at, cli_setting *out, topo_error *error) {
    char *value;
    const cli_option *option = cli_option_find(set, **at, &value);
    if (!option)
        return fail_unknown(set, **at, error);
    if (!value && option->kind == CLI_FLAG) {
        *out = (cli_setting){option, "", 1};
        return true;
    }
    /* "-m --dry-run" must not become a real change with an odd comment. */
    if (!value && (!(*at)[1] || strncmp((*at)[1], "--", 2) == 0))
        return fail(error, "%s needs a value: %s", **at, option->value);
    return cli_option_read(option, value ? value : *++*at, NULL, out, error);
}
