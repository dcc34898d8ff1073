/* JSON into nodes. jansson judges the text and decodes its strings, but keeps no positions. It does
 * keep the order of keys, so a cursor steps through the tokens beside its tree and counts lines. */
#include <jansson.h>
#include <string.h>

#include "client/cli/codec/node.h"

typedef struct {
    const char *at;
    uint32_t line;
    topo_arena *arena;
    topo_error *error;
} cursor;

/* Steps over the next key, scalar or opening bracket of valid JSON, and returns its start. */
static const char *next_token(cursor *text) {
    for (; strchr(" \t\r\n,:]}", *text->at); text->at++)
        text->line += *text->at == '\n';
    const char *start = text->at++;
    if (*start == '"') {
        while (*text->at != '"')
            text->at += *text->at == '\\' ? 2 : 1;
        text->at++;
    } else if (*start != '[' && *start != '{') {
        text->at += strcspn(text->at, " \t\r\n,]}");
    }
    return start;
}

/* `string` is the token's decoded text, if it is a string. */
static cli_node *next_node(cursor *text, cli_node_kind kind, const char *string) {
    const char *start = next_token(text);
    cli_node *node = TOPO_ARENA_NEW(text->arena, cli_node, 1);
    if (node) {
        *node = (cli_node){kind, text->line};
        if (string)
            node->text = topo_arena_strdup(text->arena, string);
        else if (kind != CLI_NODE_LIST && kind != CLI_NODE_MAP)
            node->text = topo_arena_copy(text->arena, start, (size_t)(text->at - start));
    }
    if (node && !text->arena->failed)
        return node;
    (void)topo_fail_memory(text->error);
    return NULL;
}

static cli_node *convert(cursor *text, json_t *value, size_t depth) {
    cli_node_kind kind = json_is_object(value)  ? CLI_NODE_MAP
                         : json_is_array(value) ? CLI_NODE_LIST
                         : json_is_null(value)  ? CLI_NODE_NULL
                                                : CLI_NODE_SCALAR;
    cli_node *node = next_node(text, kind, json_string_value(value));
    if (!node)
        return NULL;
    if (depth > CLI_NODE_DEPTH) {
        (void)cli_fail_at(text->error, node->line, "nested more than %d deep", CLI_NODE_DEPTH);
        return NULL;
    }

    cli_node **link = &node->first;
    for (; node->count < json_array_size(value); node->count++, link = &(*link)->next) {
        if (!(*link = convert(text, json_array_get(value, node->count), depth + 1)))
            return NULL;
    }
    for (void *entry = json_object_iter(value); entry;
         entry = json_object_iter_next(value, entry)) {
        cli_node *key = *link = next_node(text, CLI_NODE_SCALAR, json_object_iter_key(entry));
        if (!key || !(key->next = convert(text, json_object_iter_value(entry), depth + 1)))
            return NULL;
        link = &key->next->next;
        node->count += 2;
    }
    return node;
}

cli_node *cli_parse_json(const char *text, size_t size, topo_arena *arena, topo_error *error) {
    /* Numbers are read from their text, so jansson's 63-bit integers need not hold them. */
    json_error_t problem;
    json_t *root =
        json_loadb(text, size, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &problem);
    if (!root) {
        bool nul = json_error_code(&problem) == json_error_null_character;
        size_t line = (size_t)TOPO_MAX(problem.line, 1);
        (void)cli_fail_at(error, line, "%s%s", nul ? "a string holds \\u0000" : problem.text,
                          cli_syntax_advice(text, line, true));
        return NULL;
    }
    cli_node *node = convert(&(cursor){text, 1, arena, error}, root, 0);
    json_decref(root);
    return node;
}
