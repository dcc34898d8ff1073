/* YAML into nodes, through libyaml's events: its own loader has no bound on depth, is quadratic in
 * it, and hides repeated keys. */
#include <string.h>
#include <yaml.h>

#include "base/map.h"
#include "client/cli/codec/node.h"

typedef struct {
    cli_node node;
    size_t count;  /* of nodes, with aliases expanded */
    size_t height; /* likewise */
} anchor;

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *text;
    topo_map anchors;
    size_t count;   /* of nodes so far, with aliases expanded */
    size_t deepest; /* below the node being read */
    topo_arena *arena;
    topo_error *error;
} reader;

static uint32_t event_line(const reader *yaml) {
    return (uint32_t)yaml->event.start_mark.line + 1;
}

static const char *advice(const reader *yaml) {
    const char *cause = cli_syntax_advice(yaml->text, yaml->parser.problem_mark.line + 1, false);
    if (!*cause && yaml->parser.context && strstr(yaml->parser.context, "a flow "))
        return "; close each bracket, and inside brackets put quotes around a name that has [ ] { "
               "}";
    return cause;
}

static bool fail_syntax(const reader *yaml) {
    const yaml_parser_t *parser = &yaml->parser;
    if (parser->error == YAML_MEMORY_ERROR)
        return topo_fail_memory(yaml->error);
    if (parser->error == YAML_READER_ERROR) {
        size_t line = 1;
        for (size_t i = 0; i < parser->problem_offset && yaml->text[i]; i++)
            line += yaml->text[i] == '\n';
        return cli_fail_at(yaml->error, line, "%s", parser->problem);
    }
    if (parser->context && parser->context_mark.line != parser->problem_mark.line)
        return cli_fail_at(yaml->error, parser->problem_mark.line + 1, "%s, %s from line %zu%s",
                           parser->problem, parser->context, parser->context_mark.line + 1,
                           advice(yaml));
    return cli_fail_at(yaml->error, parser->problem_mark.line + 1, "%s%s", parser->problem,
                       advice(yaml));
}

static bool advance(reader *yaml) {
    yaml_event_delete(&yaml->event);
    return yaml_parser_parse(&yaml->parser, &yaml->event) || fail_syntax(yaml);
}

/* Counts `count` more nodes, the deepest of them at `depth`. */
static bool grow(reader *yaml, size_t count, size_t depth) {
    yaml->count += count;
    yaml->deepest = TOPO_MAX(yaml->deepest, depth);
    if (depth > CLI_NODE_DEPTH)
        return cli_fail_at(yaml->error, event_line(yaml), "nested more than %d deep",
                           CLI_NODE_DEPTH);
    return yaml->count <= CLI_NODE_COUNT ||
           cli_fail_at(yaml->error, event_line(yaml), "more than %u values, with aliases expanded",
                       CLI_NODE_COUNT);
}

static bool read_alias(reader *yaml, cli_node *node, size_t depth) {
    const char *name = (const char *)yaml->event.data.alias.anchor;
    const anchor *target = topo_map_gets(&yaml->anchors, name);
    if (!target)
        return cli_fail_at(yaml->error, event_line(yaml), "no anchor &%s ends before *%s", name,
                           name);
    *node = target->node;
    node->line = event_line(yaml);
    return grow(yaml, target->count, depth + target->height);
}

static cli_node_kind plain_kind(const char *text) {
    if (!*text)
        return CLI_NODE_BLANK;
    if (strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0)
        return CLI_NODE_NULL;
    return strcmp(text, "<<") == 0 ? CLI_NODE_MERGE : CLI_NODE_SCALAR;
}

static bool read_scalar(reader *yaml, cli_node *node) {
    const char *text = (const char *)yaml->event.data.scalar.value;
    const char *tag = (const char *)yaml->event.data.scalar.tag;
    size_t length = yaml->event.data.scalar.length;
    if (strlen(text) != length)
        return cli_fail_at(yaml->error, node->line, "a string holds a NUL character");
    if (tag ? strcmp(tag, YAML_NULL_TAG) == 0 : yaml->event.data.scalar.plain_implicit)
        node->kind = plain_kind(text);
    /* Long text counts for more, so that aliases cannot multiply it either. */
    yaml->count += length / 16;
    node->text = topo_arena_copy(yaml->arena, text, length);
    return node->text || topo_fail_memory(yaml->error);
}

static bool read_node(reader *yaml, cli_node **out, size_t depth);

static bool read_children(reader *yaml, cli_node *node, size_t depth) {
    node->kind = yaml->event.type == YAML_MAPPING_START_EVENT ? CLI_NODE_MAP : CLI_NODE_LIST;
    for (cli_node **link = &node->first;; link = &(*link)->next, node->count++) {
        if (!advance(yaml))
            return false;
        if (yaml->event.type == YAML_MAPPING_END_EVENT ||
            yaml->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        if (!read_node(yaml, link, depth + 1))
            return false;
    }
}

/* A tag such as !include or !!binary would change the meaning, which nothing here could honour. */
static bool check_tag(reader *yaml, const char *tag) {
    static const char *const known[] = {YAML_NULL_TAG,  YAML_BOOL_TAG, YAML_STR_TAG, YAML_INT_TAG,
                                        YAML_FLOAT_TAG, YAML_SEQ_TAG,  YAML_MAP_TAG};
    for (size_t i = 0; tag && i < TOPO_COUNT(known); i++) {
        if (strcmp(tag, known[i]) == 0)
            return true;
    }
    return !tag || cli_fail_at(yaml->error, event_line(yaml), "the tag %s is not supported", tag);
}

/* Reads the node that the current event starts, and stops on its last event. */
static bool read_node(reader *yaml, cli_node **out, size_t depth) {
    cli_node *node = *out = TOPO_ARENA_NEW(yaml->arena, cli_node, 1);
    if (!node)
        return topo_fail_memory(yaml->error);
    node->line = event_line(yaml);
    if (yaml->event.type == YAML_ALIAS_EVENT)
        return read_alias(yaml, node, depth);

    /* The events that start a scalar, list or map all begin with these two members. */
    const char *label = (const char *)yaml->event.data.scalar.anchor;
    if (!check_tag(yaml, (const char *)yaml->event.data.scalar.tag))
        return false;
    char *name = label ? topo_arena_strdup(yaml->arena, label) : NULL;
    size_t count_before = yaml->count, deepest_before = yaml->deepest;
    yaml->deepest = 0;
    if (!grow(yaml, 1, depth) ||
        !(yaml->event.type == YAML_SCALAR_EVENT ? read_scalar(yaml, node)
                                                : read_children(yaml, node, depth)))
        return false;

    anchor read = {*node, yaml->count - count_before, yaml->deepest - depth};
    yaml->deepest = TOPO_MAX(yaml->deepest, deepest_before);
    anchor *kept = name ? topo_arena_copy(yaml->arena, &read, sizeof read) : NULL;
    if (yaml->arena->failed || (kept && !topo_map_puts(&yaml->anchors, name, kept)))
        return topo_fail_memory(yaml->error);
    return true;
}

/* Empty documents, as a stray "---" makes, are passed over. */
static bool read_stream(reader *yaml, cli_node **root) {
    while (advance(yaml)) {
        if (yaml->event.type == YAML_STREAM_END_EVENT)
            return *root || cli_fail_at(yaml->error, 1, "the file holds nothing");
        if (yaml->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        cli_node *node;
        if (!advance(yaml) || !read_node(yaml, &node, 0))
            return false;
        if (node->kind == CLI_NODE_BLANK)
            continue;
        if (*root)
            return cli_fail_at(yaml->error, node->line,
                               "a second document starts here; keep one in each file");
        *root = node;
    }
    return false;
}

cli_node *cli_parse_yaml(const char *text, size_t size, topo_arena *arena, topo_error *error) {
    reader yaml = {.text = text, .arena = arena, .error = error};
    if (!yaml_parser_initialize(&yaml.parser)) {
        (void)topo_fail_memory(error);
        return NULL;
    }
    yaml_parser_set_input_string(&yaml.parser, (const unsigned char *)text, size);
    cli_node *root = NULL;
    bool ok = read_stream(&yaml, &root);
    yaml_event_delete(&yaml.event);
    yaml_parser_delete(&yaml.parser);
    topo_map_fini(&yaml.anchors);
    return ok ? root : NULL;
}
