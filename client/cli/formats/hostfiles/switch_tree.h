/* The switches of a topology file in either syntax, from their definitions to a tree. */
#pragma once

#include "base/map.h"
#include "client/cli/formats/hostfiles/switches.h"

typedef struct cli_switch_definition {
    cli_switch public;
    char *name;
    size_t line;
    topo_hostlist children;
    /* The tree's own. */
    struct cli_switch_definition *next; /* in the file */
    bool is_child, on_path;
} cli_switch_definition;

/* Set the first and zero the rest. */
typedef struct {
    const cli_reader *reader;
    topo_map by_name;
    size_t name_count;
    cli_switch_definition *first, *last;
    cli_switch *first_leaf, **leaf_tail;
} cli_switch_tree;

void cli_switch_tree_fini(cli_switch_tree *tree);

/* Parses the nodes or the children of a definition. `text` may be blank, and must last. */
TOPO_MUST_USE bool cli_switch_tree_list(cli_switch_tree *tree, const char *text,
                                        topo_hostlist *list);

/* `definition` has a name, and lies in the reader's arena. */
TOPO_MUST_USE bool cli_switch_tree_add(cli_switch_tree *tree, cli_switch_definition *definition);

/* Gives each switch its location. Returns the first that has nodes, or NULL. */
TOPO_MUST_USE const cli_switch *cli_switch_tree_leaves(cli_switch_tree *tree);
