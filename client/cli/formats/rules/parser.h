/* What the parsers of statements and of expressions share. The first error stands, and after it the
 * parser finds nothing more, so callers need check only at the end. */
#pragma once

#include "client/cli/formats/rules/syntax.h"

typedef struct {
    const cli_reader *reader;
    const char *path;
    const char *at;
    unsigned line;
    size_t indent; /* of the statement */
    unsigned depth;
    topo_map *mentioned;
    bool failed;
} cli_parser;

void cli_parser_fail(cli_parser *p, const char *format, ...) TOPO_PRINTF(2, 3);

/* Fails, saying that `wanted` belongs where the parser is. */
void cli_parser_expected(cli_parser *p, const char *wanted);

/* Passes spaces and comments, and the end of a line if the next one is indented further. Returns
 * whether the statement goes on. */
bool cli_parser_more(cli_parser *p);

/* Passes `token` if it comes next. */
bool cli_parser_take(cli_parser *p, const char *token);

/* The name that comes next, or NULL. */
const char *cli_parser_name(cli_parser *p);

/* Checks the braces of a text or a word, and notes the names in them. */
void cli_parser_note_braces(cli_parser *p, const char *text);

/* Never NULL. */
cli_expression *cli_parse_expression(cli_parser *p);
