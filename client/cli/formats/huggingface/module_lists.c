#include "client/cli/formats/huggingface/module_lists.h"

#include <fnmatch.h>
#include <regex.h>

#define MAX_PATTERNS 4096
#define MAX_PATTERN 256
#define REGEX_COST 32 /* in globs */
#define MAX_PLUSES 8  /* each may double the size of what regcomp builds */

typedef struct pattern {
    const char *glob, *glob_of_parent; /* NULL for a regular expression */
    size_t fixed;                      /* the length of the glob's start that has no wildcard */
    regex_t regex;
    const json_t *value;
    struct pattern *next;
} pattern;

typedef struct cli_module_list {
    const json_t *collection;
    topo_map runs;
    pattern *patterns, **end;
    size_t pattern_count;
    uint64_t cost; /* of trying them all */
    const json_t *of_the_rest;
    struct cli_module_list *earlier;
} module_list;

void cli_module_lists_fini(cli_module_lists *lists) {
    for (module_list *list = lists->last; list; list = list->earlier) {
        topo_map_fini(&list->runs);
        for (pattern *p = list->patterns; p; p = p->next)
            if (!p->glob)
                regfree(&p->regex);
    }
}

/* Python's expressions, as far as POSIX's mean the same. */
static bool compile(const cli_reader *reader, const char *python, regex_t *regex) {
    topo_buf posix = {0};
    size_t pluses = 0;
    bool known = !strchr(python, '{');
    topo_buf_puts(&posix, "^(");
    for (const char *at = python; *at && known; at++) {
        pluses += *at == '+';
        if (strncmp(at, "\\d", 2) == 0 || strncmp(at, "(?:", 3) == 0) {
            topo_buf_puts(&posix, *at == '(' ? "(" : "[0-9]");
            at += *at == '(' ? 2 : 1;
        } else if (*at == '\\') {
            known = at[1] && strchr(".()[]|*+?^$_-w", at[1]);
            topo_buf_append(&posix, at++, 2);
        } else {
            known = strncmp(at, "(?", 2) != 0;
            topo_buf_putc(&posix, *at);
        }
    }
    topo_buf_putc(&posix, ')');
    const char *text = cli_arena_keep(reader->arena, &posix);
    return (known && pluses <= MAX_PLUSES && regcomp(regex, text, REG_EXTENDED | REG_NOSUB) == 0) ||
           cli_refuse(reader, "cannot follow the expression re:%s; list the modules by name",
                      python);
}

static bool add_entry(const cli_reader *reader, module_list *list, const char *entry,
                      const json_t *value) {
    if (!entry)
        return cli_refuse(reader, "a list of modules must hold only names");
    bool is_regex = strncmp(entry, "re:", 3) == 0;
    if (strcmp(entry, "Linear") == 0 && !list->of_the_rest)
        list->of_the_rest = value;
    if (!is_regex && !strchr(entry, '*'))
        return topo_map_puts(&list->runs, entry, (void *)value) || cli_need(NULL);
    if (++list->pattern_count > MAX_PATTERNS || strlen(entry) > MAX_PATTERN)
        return cli_refuse(reader, "a list of modules may have %d patterns of %d bytes",
                          MAX_PATTERNS, MAX_PATTERN);
    pattern *p = CLI_ARENA_NEW(reader->arena, pattern, 1);
    if (!is_regex)
        *p = (pattern){entry, cli_arena_printf(reader->arena, "%s.*", entry),
                       strcspn(entry, "*?[\\")};
    else if (!compile(reader, entry + 3, &p->regex))
        return false;
    list->cost += is_regex ? REGEX_COST : 1;
    p->value = value;
    *list->end = p;
    list->end = &p->next;
    return true;
}

static bool add_entries(const cli_reader *reader, module_list *list, const json_t *entries,
                        const json_t *value) {
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (!add_entry(reader, list, json_string_value(json_array_get(entries, i)), value))
            return false;
    return true;
}

static const module_list *index_of(const cli_reader *reader, cli_module_lists *lists,
                                   const json_t *collection) {
    for (const module_list *list = lists->last; list; list = list->earlier)
        if (list->collection == collection)
            return list;
    module_list *list = CLI_ARENA_NEW(reader->arena, module_list, 1);
    *list = (module_list){collection, .end = &list->patterns, .earlier = lists->last};
    lists->last = list;
    const char *key;
    const json_t *member;
    json_object_foreach((json_t *)collection, key, member) {
        const json_t *targets = json_object_get(member, "targets");
        if (!(targets ? add_entries(reader, list, targets, member)
                      : add_entry(reader, list, key, member)))
            return NULL;
    }
    return add_entries(reader, list, collection, json_true()) ? list : NULL;
}

static bool matches(const pattern *p, const char *name) {
    if (!p->glob)
        return regexec(&p->regex, name, 0, NULL, 0) == 0;
    return strncmp(p->glob, name, p->fixed) == 0 &&
           (fnmatch(p->glob, name, 0) == 0 || fnmatch(p->glob_of_parent, name, 0) == 0);
}

static const json_t *find(const module_list *list, const char *name) {
    const char *last = name + strlen(name);
    for (const char *start = name; start < last; start += strcspn(start, ".") + 1) {
        for (const char *end = last; end > start; end--) {
            const json_t *value = *end == '.' || !*end
                                      ? topo_map_get(&list->runs, start, (size_t)(end - start))
                                      : NULL;
            if (value)
                return value;
        }
    }
    for (const pattern *p = list->patterns; p; p = p->next)
        if (matches(p, name))
            return p->value;
    return NULL;
}

bool cli_module_lists_find(const cli_reader *reader, cli_module_lists *lists,
                           const json_t *collection, const char *const *names, size_t name_count,
                           const json_t **found) {
    const module_list *list = index_of(reader, lists, collection);
    if (!list)
        return false;
    lists->work += list->cost;
    *found = NULL;
    for (size_t i = 0; i < name_count && !*found; i++)
        *found = find(list, names[i]);
    if (!*found)
        *found = list->of_the_rest;
    return true;
}
