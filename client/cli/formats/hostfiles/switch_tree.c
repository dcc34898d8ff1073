#include "client/cli/formats/hostfiles/switch_tree.h"

/* Of all lists together: a short file could otherwise ask for billions. */
#define MAX_NAMES (4 * TOPO_MAX_RANKS)

void cli_switch_tree_fini(cli_switch_tree *tree) {
    topo_map_fini(&tree->by_name);
}

bool cli_switch_tree_list(cli_switch_tree *tree, const char *text, topo_hostlist *list) {
    if (!text[strspn(text, " \t\n")])
        return true;
    if (!topo_hostlist_parse(list, text, tree->reader->arena, tree->reader->error))
        return false;
    tree->name_count += list->count;
    return tree->name_count <= MAX_NAMES ||
           cli_refuse(tree->reader, "the file lists more than %u names", MAX_NAMES);
}

bool cli_switch_tree_add(cli_switch_tree *tree, cli_switch_definition *definition) {
    const cli_switch_definition *other = topo_map_gets(&tree->by_name, definition->name);
    if (other)
        return cli_refuse(tree->reader, "%s is defined on line %zu too", other->name, other->line);
    if (!topo_map_puts(&tree->by_name, definition->name, definition))
        cli_need(NULL);
    *(tree->last ? &tree->last->next : &tree->first) = definition;
    tree->last = definition;
    return true;
}

static cli_switch_definition *child_of(const cli_switch_tree *tree,
                                       const cli_switch_definition *parent, uint32_t index) {
    char name[TOPO_MAX_HOST_NAME + 1];
    topo_hostlist_name(&parent->children, index, name);
    cli_switch_definition *child = topo_map_gets(&tree->by_name, name);
    if (!child)
        (void)cli_refuse(tree->reader, "line %zu: %s lists the switch %s, which no line defines",
                         parent->line, parent->name, name);
    return child;
}

static bool mark_children(const cli_switch_tree *tree) {
    for (const cli_switch_definition *parent = tree->first; parent; parent = parent->next) {
        for (uint32_t i = 0; i < parent->children.count; i++) {
            cli_switch_definition *child = child_of(tree, parent, i);
            if (!child)
                return false;
            child->is_child = true;
        }
    }
    return true;
}

static bool locate(cli_switch_tree *tree, cli_switch_definition *d, const cli_switch *parent) {
    cli_switch *self = &d->public;
    if (d->on_path)
        return cli_refuse(tree->reader, "line %zu: the switch %s lies below itself", d->line,
                          d->name);
    if (self->location)
        return true;
    if (parent->location_count == TOPO_MAX_LOCATION)
        return cli_refuse(tree->reader, "line %zu: %s lies more than %u switches deep", d->line,
                          d->name, TOPO_MAX_LOCATION);
    self->location = CLI_ARENA_NEW(tree->reader->arena, char *, parent->location_count + 1);
    for (size_t i = 0; i < parent->location_count; i++)
        self->location[i] = parent->location[i];
    self->location[parent->location_count] = d->name;
    self->location_count = parent->location_count + 1;
    if (self->nodes.count) {
        *tree->leaf_tail = self;
        tree->leaf_tail = &self->next;
    }
    d->on_path = true;
    for (uint32_t i = 0; i < d->children.count; i++) {
        cli_switch_definition *child = child_of(tree, d, i);
        if (!child || !locate(tree, child, self))
            return false;
    }
    d->on_path = false;
    return true;
}

static bool locate_all(cli_switch_tree *tree) {
    static const cli_switch top;
    for (cli_switch_definition *d = tree->first; d; d = d->next)
        if (!d->is_child && !locate(tree, d, &top))
            return false;
    /* Whatever no root has reached hangs from a cycle, which this finds. */
    for (cli_switch_definition *d = tree->first; d; d = d->next)
        if (!locate(tree, d, &top))
            return false;
    return tree->first_leaf ||
           cli_refuse(tree->reader, "defines no switch or block that has nodes");
}

const cli_switch *cli_switch_tree_leaves(cli_switch_tree *tree) {
    tree->leaf_tail = &tree->first_leaf;
    return mark_children(tree) && locate_all(tree) ? tree->first_leaf : NULL;
}
