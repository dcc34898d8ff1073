#include "client/cli/formats/hostfiles/topology_yaml.h"

#include <strings.h>

#include "client/cli/codec/node.h"

/* A type of topology: its key, that of its list, and that of an item's name. */
typedef struct {
    const char *type, *list, *name;
} kind;

static const kind KINDS[] = {
    {"tree", "switches", "switch"},
    {"block", "blocks", "block"},
    {"ring", "rings", "ring"},
};

static bool is_absent(const cli_node *node) {
    return !node || node->kind == CLI_NODE_NULL || node->kind == CLI_NODE_BLANK;
}

static bool is_key(const cli_node *node, const char *key) {
    return node->text && strcasecmp(node->text, key) == 0;
}

/* NULL also if `map` is none. */
static const cli_node *member(const cli_node *map, const char *key) {
    if (!map || map->kind != CLI_NODE_MAP)
        return NULL;
    for (const cli_node *at = map->first; at; at = at->next->next)
        if (is_key(at, key))
            return is_absent(at->next) ? NULL : at->next;
    return NULL;
}

static bool is_true(const cli_node *node) {
    return node &&
           (is_key(node, "true") || is_key(node, "yes") || is_key(node, "on") || is_key(node, "1"));
}

static bool blame(const cli_switch_tree *tree, const cli_node *node) {
    topo_error_prefix(tree->reader->error, "line %u", node->line);
    return false;
}

static bool read_list(cli_switch_tree *tree, const cli_node *key, topo_hostlist *list) {
    const cli_node *value = key->next;
    if (is_absent(value) || (value->kind == CLI_NODE_LIST && !value->count))
        return true;
    if (!value->text)
        return cli_fail_at(tree->reader->error, key->line,
                           "%s must be a host list in one text, such as \"gpu[01-04]\"", key->text);
    if (list->count)
        return cli_fail_at(tree->reader->error, key->line, "%s is given twice", key->text);
    return cli_switch_tree_list(tree, value->text, list) || blame(tree, value);
}

/* A misspelt key would silently take hosts out of their switch, so it is refused. */
static bool read_item(cli_switch_tree *tree, const kind *type, const cli_node *item) {
    topo_error *error = tree->reader->error;
    const cli_node *name = member(item, type->name);
    if (!name || !name->text || !*name->text)
        return cli_fail_at(error, item->line, "each of the %s needs `%s: NAME`", type->list,
                           type->name);
    cli_switch_definition *definition =
        CLI_ARENA_NEW(tree->reader->arena, cli_switch_definition, 1);
    *definition = (cli_switch_definition){.name = name->text, .line = item->line};
    bool is_switch = type == &KINDS[0];
    for (const cli_node *key = item->first; key; key = key->next->next) {
        topo_hostlist *list = is_key(key, "nodes")                   ? &definition->public.nodes
                              : is_switch && is_key(key, "children") ? &definition->children
                                                                     : NULL;
        if (list && !read_list(tree, key, list))
            return false;
        if (!list && key->next != name)
            return cli_fail_at(
                error, key->line, "unexpected key %.100s; a %s has, once each, %s%s and nodes",
                key->text ? key->text : "", type->name, type->name, is_switch ? ", children" : "");
    }
    if (definition->public.nodes.count && definition->children.count)
        return cli_fail_at(error, item->line, "a switch has either nodes or children");
    return cli_switch_tree_add(tree, definition) || blame(tree, item);
}

static bool read_topology(cli_switch_tree *tree, const cli_node *topology) {
    topo_error *error = tree->reader->error;
    const kind *type = KINDS;
    while (type < KINDS + TOPO_COUNT(KINDS) && !member(topology, type->type))
        type++;
    if (type == KINDS + TOPO_COUNT(KINDS)) {
        const cli_node *name = member(topology, "topology");
        return cli_fail_at(error, topology->line,
                           "the default topology, %.100s, %s, so it gives hosts no location",
                           name && name->text ? name->text : "which has no name",
                           member(topology, "flat") ? "is flat" : "has no tree, block or ring");
    }
    const cli_node *body = member(topology, type->type), *items = member(body, type->list);
    if (!items || items->kind != CLI_NODE_LIST)
        return cli_fail_at(error, body->line, "%s needs a list of %s", type->type, type->list);
    for (const cli_node *item = items->first; item; item = item->next)
        if (!read_item(tree, type, item))
            return false;
    return true;
}

bool cli_topology_yaml_read(cli_switch_tree *tree, const char *text) {
    const cli_reader *reader = tree->reader;
    const cli_node *root = cli_parse_yaml(text, strlen(text), reader->arena, reader->error);
    if (!root)
        return false;
    if (root->kind != CLI_NODE_LIST || !root->first)
        return cli_fail_at(reader->error, root->line,
                           "a topology.yaml is a list, with `- topology: NAME` for each");
    const cli_node *topology = root->first;
    while (topology && !is_true(member(topology, "cluster_default")))
        topology = topology->next;
    return read_topology(tree, topology ? topology : root->first);
}
