/* The syntax of rule files, which docs/rules.md describes. A file is a list of statements:
 *
 *   linear {attn}.{k,v}_proj [keys, hidden] bias attention_bias if not shares_cache
 *   verb   word              value          clause              clause
 *
 * Braces with commas make one statement for each choice. Everything lies in the reader's arena.
 */
#pragma once

#include "base/map.h"
#include "client/cli/formats/reader.h"

#define CLI_MAX_RULE_FILE ((size_t)64 << 10)

typedef enum {
    CLI_OP_NUMBER,
    CLI_OP_TEXT,
    CLI_OP_NAME,
    CLI_OP_CALL,
    CLI_OP_LIST,
    CLI_OP_INDEX,
    CLI_OP_CHOOSE,
    CLI_OP_OR,
    CLI_OP_AND,
    CLI_OP_NOT,
    CLI_OP_OTHERWISE,
    CLI_OP_IN,
    CLI_OP_EQUAL,
    CLI_OP_UNEQUAL,
    CLI_OP_LESS,
    CLI_OP_AT_MOST,
    CLI_OP_MORE,
    CLI_OP_AT_LEAST,
    CLI_OP_ADD,
    CLI_OP_SUBTRACT,
    CLI_OP_MULTIPLY,
    CLI_OP_DIVIDE,
    CLI_OP_REMAINDER,
} cli_operator;

typedef struct cli_expression {
    cli_operator op;
    double number;
    const char *text;             /* of a text, a name or a call */
    struct cli_expression *first; /* its operands, arguments or items */
    struct cli_expression *next;
} cli_expression;

typedef enum {
    CLI_VERB_MODEL,
    CLI_VERB_METHOD,
    CLI_VERB_USE,
    CLI_VERB_LET,
    CLI_VERB_DEFAULT,
    CLI_VERB_TENSOR,
    CLI_VERB_LINEAR,
    CLI_VERB_DROP,
    CLI_VERB_SKIP,
    /* From here on, they are carried out for every layer. */
    CLI_VERB_CACHE,
    CLI_VERB_LIMIT,
    CLI_VERB_REQUIRE,
    CLI_VERB_WARN,
} cli_verb;

typedef enum {
    CLI_CLAUSE_IF,
    CLI_CLAUSE_ON,
    CLI_CLAUSE_TYPE,
    CLI_CLAUSE_PACKS,
    CLI_CLAUSE_BIAS,
    CLI_CLAUSE_FUSED,
    CLI_CLAUSE_WINDOW,
    CLI_CLAUSE_STRIDE,
    CLI_CLAUSE_DIVIDES,
    CLI_CLAUSE_AT_MOST,
    CLI_CLAUSE_HOLD,
    CLI_CLAUSE_BECAUSE,
    /* These take no value. */
    CLI_CLAUSE_AUXILIARY,
    CLI_CLAUSE_OPTIONAL,
    CLI_CLAUSE_PLAIN,
    CLI_CLAUSE_STATE,
    CLI_CLAUSE_COUNT,
} cli_clause;

typedef struct cli_statement {
    const char *path;
    unsigned line;
    cli_verb verb;
    const char *word;
    const cli_expression *value;
    const cli_expression *clauses[CLI_CLAUSE_COUNT]; /* NULL where not given */
    struct cli_statement *next;
} cli_statement;

/* Parses `text` into `*first`, which is NULL for a file without statements. Each name that an
 * expression or a word mentions is added to `mentioned`. Errors name `path` and the line. */
TOPO_MUST_USE bool cli_rules_parse(const cli_reader *reader, const char *path, const char *text,
                                   topo_map *mentioned, const cli_statement **first);
