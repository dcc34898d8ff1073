#include "client/cli/engines/arguments.h"

#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/text.h"
#include "client/cli/codec/node.h"
#include "client/cli/support/alloc.h"

#define MAX_CONFIG ((size_t)1 << 20)

/* The last mention of a flag, which is the one that the engine follows. */
struct cli_given_flag {
    const char *value;
    const char *source; /* "the command", or a file */
};

void cli_arguments_fail(cli_arguments *args, const char *format, ...) {
    if (args->failed)
        return;
    va_list values;
    va_start(values, format);
    topo_error_setv(args->error, TOPO_INVALID_ARGUMENT, format, values);
    va_end(values);
    args->failed = true;
}

/* ---- Reading the user's ---- */

/* The flag that `name` means; the table's count if none. */
static size_t find_flag(const cli_flag_table *table, const char *name) {
    size_t found = table->count, starts = 0;
    for (size_t i = 0; i < table->count; i++) {
        const cli_flag *flag = &table->flags[i];
        if (strcmp(name, flag->name) == 0 || (flag->alias && strcmp(name, flag->alias) == 0))
            return i;
        if (table->lenient && strlen(name) > 2 && strncmp(name, flag->name, strlen(name)) == 0) {
            found = i;
            starts++;
        }
    }
    return starts == 1 ? found : table->count;
}

typedef struct {
    size_t flag; /* the table's count for a word that is none of its flags */
    const char *value;
    size_t length; /* in words */
} mention;

static mention read_mention(const cli_arguments *args, const char *word, const char *next) {
    const cli_flag_table *table = args->table;
    size_t length = strcspn(word, "=");
    char *name = cli_arena_printf(args->arena, "%.*s", (int)length, word);
    for (char *at = name; table->lenient && (at = strchr(at, '_'));)
        *at = '-';
    bool negated = strncmp(name, "--no-", 5) == 0;
    if (negated)
        (name += 3)[0] = '-';
    size_t flag = *word == '-' ? find_flag(table, name) : table->count;
    if (flag == table->count || (negated && !table->flags[flag].is_switch))
        return (mention){table->count, NULL, 1};
    if (table->flags[flag].is_switch)
        return (mention){flag, negated ? "false" : "true", 1};
    if (word[length])
        return (mention){flag, word + length + 1, 1};
    return next ? (mention){flag, next, 2} : (mention){flag, "", 1};
}

static void read_config(cli_arguments *args, const char *path) {
    topo_buf text = {0};
    const cli_node *map = NULL;
    if (topo_read_text(path, MAX_CONFIG, &text, args->error) &&
        !(map = cli_parse_yaml(topo_buf_text(&text), text.size, args->arena, args->error)))
        topo_error_prefix(args->error, "%s", path);
    args->failed |= !map;
    for (const cli_node *key = map && map->kind == CLI_NODE_MAP ? map->first : NULL; key;
         key = key->next->next) {
        if (key->kind != CLI_NODE_SCALAR || key->next->kind != CLI_NODE_SCALAR)
            continue;
        const char *value = cli_arena_printf(args->arena, "%s", key->next->text);
        mention said = read_mention(args, cli_arena_printf(args->arena, "--%s", key->text), value);
        if (said.flag == args->table->count)
            continue;
        /* A switch that is false in the file is as if it were not there. */
        bool off =
            !strcasecmp(value, "false") || !strcasecmp(value, "no") || !strcasecmp(value, "off");
        if (!(args->table->flags[said.flag].is_switch && off))
            args->given[said.flag] = (cli_given_flag){said.value, path};
    }
    topo_buf_fini(&text);
}

/* The words come after the file's, wherever they stand. */
static void read_given(cli_arguments *args) {
    const char *config = args->table->config;
    size_t length = config ? strlen(config) : 0;
    for (char **word = args->words + args->start; config && *word && !args->failed; word++) {
        if (strcmp(*word, config) == 0 && word[1])
            read_config(args, word[1]);
        else if (strncmp(*word, config, length) == 0 && (*word)[length] == '=')
            read_config(args, *word + length + 1);
    }
    for (size_t i = args->start; i < args->count;) {
        mention said = read_mention(args, args->words[i], args->words[i + 1]);
        if (said.flag < args->table->count)
            args->given[said.flag] = (cli_given_flag){said.value, "the command"};
        i += said.length;
    }
}

void cli_arguments_init(cli_arguments *args, const cli_flag_table *table, char *const *words,
                        topo_arena *arena, topo_error *error) {
    *args = (cli_arguments){.table = table, .arena = arena, .error = error};
    for (; words[args->count]; args->count++)
        if (!args->start && table->command && strcmp(words[args->count], table->command) == 0)
            args->start = args->count;
    args->words = CLI_ARENA_NEW(arena, char *, args->count + 2 * table->count + 1);
    memcpy(args->words, words, args->count * sizeof *words);
    args->given = CLI_ARENA_NEW(arena, cli_given_flag, table->count);
    read_given(args);
}

const char *cli_flag_given(const cli_arguments *args, size_t flag) {
    return args->given[flag].value;
}

bool cli_flag_is_on(const cli_arguments *args, size_t flag) {
    return args->given[flag].value && strcmp(args->given[flag].value, "true") == 0;
}

/* ---- Adding the job's ---- */

static void add(cli_arguments *args, size_t flag, const char *value) {
    args->words[args->count++] = (char *)args->table->flags[flag].name;
    if (!args->table->flags[flag].is_switch)
        args->words[args->count++] = (char *)value;
    args->given[flag] = (cli_given_flag){value, "the job"};
}

static bool same_value(const char *a, const char *b) {
    uint64_t x, y;
    return strcmp(a, b) == 0 ||
           (topo_parse_u64(a, strlen(a), &x) && topo_parse_u64(b, strlen(b), &y) && x == y);
}

/* "--port 80", "--headless" or "--no-headless". */
static const char *show(const cli_arguments *args, size_t index, const char *value) {
    const cli_flag *flag = &args->table->flags[index];
    if (!flag->is_switch)
        return cli_arena_printf(args->arena, "%s %s", flag->name, value);
    return strcmp(value, "true") == 0 ? flag->name
                                      : cli_arena_printf(args->arena, "--no%s", flag->name + 1);
}

void cli_flag_forbid(cli_arguments *args, size_t flag, const char *reason) {
    const cli_given_flag *given = &args->given[flag];
    if (given->value)
        cli_arguments_fail(args, "%s has %s, but %s; leave it out, or change the job",
                           given->source, show(args, flag, given->value), reason);
}

void cli_flag_require(cli_arguments *args, size_t flag, const char *value, bool implied) {
    const char *given = cli_flag_given(args, flag);
    if (!given && !implied)
        add(args, flag, value);
    if (!given || same_value(given, value))
        return;
    bool unwanted = args->table->flags[flag].is_switch && implied;
    cli_flag_forbid(
        args, flag,
        unwanted ? "the job needs that off here"
                 : cli_arena_printf(args->arena, "the job needs %s", show(args, flag, value)));
}

void cli_flag_require_number(cli_arguments *args, size_t flag, uint32_t value, bool implied) {
    cli_flag_require(args, flag, cli_arena_printf(args->arena, "%u", value), implied);
}

void cli_flag_require_switch(cli_arguments *args, size_t flag, bool on) {
    cli_flag_require(args, flag, on ? "true" : "false", !on);
}

void cli_flag_offer(cli_arguments *args, size_t flag, const char *value) {
    if (!cli_flag_given(args, flag))
        add(args, flag, value);
}

void cli_flag_replace(cli_arguments *args, size_t flag, const char *value) {
    for (size_t i = args->start; i < args->count; i++) {
        if (!args->words[i])
            continue;
        mention said = read_mention(args, args->words[i], args->words[i + 1]);
        if (said.flag == flag)
            memset(&args->words[i], 0, said.length * sizeof *args->words);
        i += said.length - 1;
    }
    if (value)
        add(args, flag, value);
}

char **cli_arguments_finish(cli_arguments *args) {
    size_t kept = 0;
    for (size_t i = 0; i < args->count; i++)
        if (args->words[i])
            args->words[kept++] = args->words[i];
    args->words[args->count = kept] = NULL;
    return args->failed ? NULL : args->words;
}
