#include "client/cli/formats/hostfiles/switches.h"

#include <strings.h>

#include "base/map.h"
#include "client/cli/formats/hostfiles/lines.h"

/* Of all lists together: a short file could otherwise ask for billions. */
#define MAX_NAMES (4 * TOPO_MAX_RANKS)

typedef struct definition {
    cli_switch public;
    struct definition *next; /* in the file */
    char *name;
    size_t line;
    topo_hostlist children;
    bool is_child, on_path;
} definition;

typedef struct {
    cli_context *cli;
    cli_lines lines;
    topo_map by_name;
    size_t name_count;
    definition *first, **tail;
    cli_switch *first_leaf, **leaf_tail;
} parser;

static bool parse_list(parser *p, const char *key, const char *value, topo_hostlist *list) {
    if (list->count)
        return cli_fail(p->cli, "%s= is given twice", key);
    if (!topo_hostlist_parse(list, value, &p->cli->arena, &p->cli->error))
        return false;
    p->name_count += list->count;
    return p->name_count <= MAX_NAMES ||
           cli_fail(p->cli, "the file lists more than %u names", MAX_NAMES);
}

static bool parse_setting(parser *p, char *key, definition *d) {
    char *value = cli_word_value(key);
    if (!value)
        return cli_fail(p->cli, "\"%.100s\" is not KEY=VALUE; a list has no spaces", key);
    if (strcasecmp(key, "SwitchName") == 0 || strcasecmp(key, "BlockName") == 0) {
        if (d->name || !value[0])
            return cli_fail(p->cli, "a line names one switch");
        d->name = value;
        return true;
    }
    if (strcasecmp(key, "Nodes") == 0)
        return parse_list(p, key, value, &d->public.nodes);
    if (strcasecmp(key, "Switches") == 0)
        return parse_list(p, key, value, &d->children);
    return strcasecmp(key, "LinkSpeed") == 0 || strcasecmp(key, "BlockSizes") == 0 ||
           cli_fail(p->cli,
                    "unknown key %.100s; known are SwitchName, Nodes, Switches, LinkSpeed, "
                    "BlockName and BlockSizes",
                    key);
}

static bool parse_line(parser *p) {
    definition *d = CLI_NEW(p->cli, definition, 1);
    d->line = p->lines.number;
    for (char *word; (word = cli_lines_word(&p->lines));)
        if (!parse_setting(p, word, d))
            return false;
    bool has_nodes = d->public.nodes.count, has_children = d->children.count;
    if (!d->name)
        return (!has_nodes && !has_children) || cli_fail(p->cli, "SwitchName= is missing");
    if (has_nodes == has_children)
        return cli_fail(p->cli, "a switch has either Nodes= or Switches=");
    const definition *other = topo_map_gets(&p->by_name, d->name);
    if (other)
        return cli_fail(p->cli, "%s is defined on line %zu too", d->name, other->line);
    if (!topo_map_puts(&p->by_name, d->name, d))
        cli_need(NULL);
    *p->tail = d;
    p->tail = &d->next;
    return true;
}

static definition *child_of(const parser *p, const definition *parent, uint32_t index) {
    char name[TOPO_MAX_HOST_NAME + 1];
    topo_hostlist_name(&parent->children, index, name);
    definition *child = topo_map_gets(&p->by_name, name);
    if (!child)
        (void)cli_fail(p->cli, "line %zu: %s lists the switch %s, which no line defines",
                       parent->line, parent->name, name);
    return child;
}

static bool mark_children(const parser *p) {
    for (const definition *parent = p->first; parent; parent = parent->next) {
        for (uint32_t i = 0; i < parent->children.count; i++) {
            definition *child = child_of(p, parent, i);
            if (!child)
                return false;
            child->is_child = true;
        }
    }
    return true;
}

static bool place(parser *p, definition *d, const cli_switch *parent) {
    cli_switch *self = &d->public;
    if (d->on_path)
        return cli_fail(p->cli, "line %zu: the switch %s lies below itself", d->line, d->name);
    if (self->location)
        return true;
    if (parent->location_count == TOPO_MAX_LOCATION)
        return cli_fail(p->cli, "line %zu: %s lies more than %u switches deep", d->line, d->name,
                        TOPO_MAX_LOCATION);
    self->location = CLI_NEW(p->cli, char *, parent->location_count + 1);
    for (size_t i = 0; i < parent->location_count; i++)
        self->location[i] = parent->location[i];
    self->location[parent->location_count] = d->name;
    self->location_count = parent->location_count + 1;
    if (self->nodes.count) {
        *p->leaf_tail = self;
        p->leaf_tail = &self->next;
    }
    d->on_path = true;
    for (uint32_t i = 0; i < d->children.count; i++) {
        definition *child = child_of(p, d, i);
        if (!child || !place(p, child, self))
            return false;
    }
    d->on_path = false;
    return true;
}

static bool place_all(parser *p) {
    static const cli_switch top;
    for (definition *d = p->first; d; d = d->next)
        if (!d->is_child && !place(p, d, &top))
            return false;
    /* Whatever no root has reached hangs from a cycle, which this finds. */
    for (definition *d = p->first; d; d = d->next)
        if (!place(p, d, &top))
            return false;
    return p->first_leaf || cli_fail(p->cli, "defines no switch");
}

const cli_switch *cli_switches_parse(cli_context *cli, const char *text) {
    parser p = {cli, {&cli->arena, text}, .tail = &p.first, .leaf_tail = &p.first_leaf};
    bool ok = true;
    while (ok && cli_lines_next(&p.lines))
        ok = parse_line(&p) || cli_lines_blame(&p.lines, &cli->error);
    ok = ok && mark_children(&p) && place_all(&p);
    topo_map_fini(&p.by_name);
    return ok ? p.first_leaf : NULL;
}
