#include "client/cli/formats/hostfiles/switches.h"

#include <strings.h>

#include "client/cli/formats/hostfiles/lines.h"
#include "client/cli/formats/hostfiles/switch_tree.h"
#include "client/cli/formats/hostfiles/topology_yaml.h"

typedef struct {
    cli_switch_definition *definition;
    bool may_be_empty;
} line;

static bool parse_list(cli_switch_tree *tree, const char *key, const char *value,
                       topo_hostlist *list) {
    return list->count ? cli_refuse(tree->reader, "%s= is given twice", key)
                       : cli_switch_tree_list(tree, value, list);
}

static bool parse_setting(cli_switch_tree *tree, char *key, line *into) {
    const cli_reader *reader = tree->reader;
    cli_switch_definition *definition = into->definition;
    char *value = cli_word_value(key);
    if (!value)
        return cli_refuse(reader, "\"%.100s\" is not KEY=VALUE; put a value with spaces in quotes",
                          key);
    if (strchr(value, '"'))
        return cli_refuse(reader, "the quotes of %.100s= must be around its whole value", key);
    bool is_switch = strcasecmp(key, "SwitchName") == 0;
    if (is_switch || strcasecmp(key, "BlockName") == 0 || strcasecmp(key, "RingName") == 0) {
        if (definition->name || !value[0])
            return cli_refuse(reader, "a line names one switch");
        definition->name = value;
        into->may_be_empty = !is_switch; /* generators pad with empty blocks */
        return true;
    }
    if (strcasecmp(key, "Nodes") == 0)
        return parse_list(tree, key, value, &definition->public.nodes);
    if (strcasecmp(key, "Switches") == 0)
        return parse_list(tree, key, value, &definition->children);
    return strcasecmp(key, "LinkSpeed") == 0 || strcasecmp(key, "BlockSizes") == 0 ||
           cli_refuse(reader,
                      "unknown key %.100s; known are SwitchName, Nodes, Switches, LinkSpeed, "
                      "BlockName, BlockSizes and RingName",
                      key);
}

static bool parse_line(cli_switch_tree *tree, cli_lines *lines) {
    cli_switch_definition *definition = CLI_ARENA_NEW(lines->arena, cli_switch_definition, 1);
    line parsed = {definition};
    definition->line = lines->number;
    for (char *word; (word = cli_lines_word(lines));)
        if (!parse_setting(tree, word, &parsed))
            return false;
    bool has_nodes = definition->public.nodes.count, has_children = definition->children.count;
    if (!definition->name)
        return (!has_nodes && !has_children) || cli_refuse(tree->reader, "SwitchName= is missing");
    if (has_nodes == has_children && (has_nodes || !parsed.may_be_empty))
        return cli_refuse(tree->reader, "a switch has either Nodes= or Switches=");
    return cli_switch_tree_add(tree, definition);
}

static bool read_text(cli_switch_tree *tree, const char *text) {
    cli_lines lines = {tree->reader->arena, text};
    bool more = cli_lines_next(&lines);
    /* YAML starts with a list, a directive or, mistakenly, a key. */
    if (more && (strchr("-[%", *lines.text) || lines.text[strcspn(lines.text, ":=")] == ':'))
        return cli_topology_yaml_read(tree, text);
    for (; more; more = cli_lines_next(&lines))
        if (!parse_line(tree, &lines))
            return cli_lines_blame(&lines, tree->reader->error);
    return true;
}

const cli_switch *cli_switches_parse(const cli_reader *reader, const char *text) {
    cli_switch_tree tree = {reader};
    const cli_switch *leaves = read_text(&tree, text) ? cli_switch_tree_leaves(&tree) : NULL;
    cli_switch_tree_fini(&tree);
    return leaves;
}
