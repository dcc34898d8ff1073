/* A parsed YAML or JSON document. Scalars stay text, so that only a field's type decides what "08"
 * or "no" means. A YAML alias shares its anchor's children, so the nodes form no cycle but may be
 * reached many times. */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"

/* Both count aliases as expanded. No spec that the daemon takes comes near either. */
#define CLI_NODE_DEPTH 32
#define CLI_NODE_COUNT (8u << 20)

typedef enum {
    CLI_NODE_SCALAR,
    CLI_NODE_NULL,  /* null or ~ */
    CLI_NODE_BLANK, /* nothing after the colon */
    CLI_NODE_MERGE, /* YAML's << */
    CLI_NODE_LIST,
    CLI_NODE_MAP, /* its children are keys and values in turn */
} cli_node_kind;

typedef struct cli_node {
    cli_node_kind kind;
    uint32_t line;
    uint32_t count; /* of children */
    char *text;     /* NULL for a list or map */
    struct cli_node *first, *next;
} cli_node;

/* Each parses `text`, which is UTF-8 with a NUL after it, into `arena`. NULL on failure, with a
 * message that starts with the line. */
TOPO_MUST_USE cli_node *cli_parse_yaml(const char *text, size_t size, topo_arena *arena,
                                       topo_error *error);
TOPO_MUST_USE cli_node *cli_parse_json(const char *text, size_t size, topo_arena *arena,
                                       topo_error *error);

/* For a syntax error on a line: "; " and its likely cause, or "". */
const char *cli_syntax_advice(const char *text, size_t line_number, bool json);

#define cli_fail_at(error, line, ...)                                                              \
    (topo_error_set(error, TOPO_INVALID_ARGUMENT, __VA_ARGS__),                                    \
     topo_error_prefix(error, "line %u", (unsigned)(line)), topo_failed())
