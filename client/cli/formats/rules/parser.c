#include "client/cli/formats/rules/parser.h"

#include <stdlib.h>

#include "base/text.h"

#define MAX_DEPTH 64
#define DIGITS "0123456789"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_" DIGITS

void cli_parser_fail(cli_parser *p, const char *format, ...) {
    if (p->failed)
        return;
    va_list args;
    va_start(args, format);
    topo_error_setv(p->reader->error, TOPO_INVALID_ARGUMENT, format, args);
    va_end(args);
    topo_error_prefix(p->reader->error, "%s: line %u", p->path, p->line);
    p->failed = true;
    p->at = "";
}

void cli_parser_expected(cli_parser *p, const char *wanted) {
    if (!cli_parser_more(p)) {
        cli_parser_fail(p, "it ends where %s belongs", wanted);
        return;
    }
    size_t length = topo_utf8_trim(p->at, TOPO_MIN(strcspn(p->at, " \t\n"), 40));
    cli_parser_fail(p, "\"%.*s\" stands where %s belongs", (int)length, p->at, wanted);
}

bool cli_parser_more(cli_parser *p) {
    const char *at = p->at;
    for (unsigned line = p->line;; at++, line++) {
        size_t indent = strspn(at, " \t");
        at += indent;
        at += *at == '#' ? strcspn(at, "\n") : 0;
        if (*at == '\n')
            continue;
        if (!*at || (line > p->line && indent <= p->indent))
            return false;
        p->at = at;
        p->line = line;
        return true;
    }
}

bool cli_parser_take(cli_parser *p, const char *token) {
    size_t length = strlen(token);
    if (!cli_parser_more(p) || strncmp(p->at, token, length) != 0 ||
        (strchr(NAME_CHARACTERS, *token) && strspn(p->at, NAME_CHARACTERS) != length))
        return false;
    p->at += length;
    return true;
}

static const char *keep(cli_parser *p, size_t length) {
    p->at += length;
    return cli_need(topo_arena_copy(p->reader->arena, p->at - length, length));
}

const char *cli_parser_name(cli_parser *p) {
    size_t length = cli_parser_more(p) ? strspn(p->at, NAME_CHARACTERS) : 0;
    return length && !strchr(DIGITS, *p->at) ? keep(p, length) : NULL;
}

static void mention(cli_parser *p, const char *name, size_t length) {
    if (!topo_map_put(p->mentioned, name, length, p->mentioned))
        cli_need(NULL);
}

void cli_parser_note_braces(cli_parser *p, const char *text) {
    for (const char *at = text; (at = strpbrk(at, "{}")); at++) {
        size_t length = strspn(at + 1, NAME_CHARACTERS);
        if (*at != '{' || !length || at[length + 1] != '}') {
            cli_parser_fail(p, "braces must hold a name, or choices as in {q,k}: %.100s", text);
            return;
        }
        mention(p, at + 1, length);
        at += length + 1;
    }
}

static cli_expression *node(cli_parser *p, cli_operator op, cli_expression *first,
                            cli_expression *second) {
    cli_expression *made = CLI_ARENA_NEW(p->reader->arena, cli_expression, 1);
    *made = (cli_expression){op, .first = first};
    if (first)
        first->next = second;
    return made;
}

static void expect(cli_parser *p, const char *token) {
    if (!cli_parser_take(p, token))
        cli_parser_expected(p, token);
}

static cli_expression *parse_items(cli_parser *p, const char *end) {
    cli_expression *first = NULL, **last = &first;
    if (cli_parser_take(p, end))
        return NULL;
    do {
        *last = cli_parse_expression(p);
        last = &(*last)->next;
    } while (cli_parser_take(p, ","));
    expect(p, end);
    return first;
}

static cli_expression *parse_atom(cli_parser *p) {
    if (cli_parser_take(p, "(")) {
        cli_expression *inner = cli_parse_expression(p);
        expect(p, ")");
        return inner;
    }
    cli_expression *atom = node(p, CLI_OP_NUMBER, NULL, NULL);
    if (cli_parser_take(p, "[")) {
        *atom = (cli_expression){CLI_OP_LIST, .first = parse_items(p, "]")};
    } else if (cli_parser_take(p, "\"")) {
        *atom = (cli_expression){CLI_OP_TEXT, .text = keep(p, strcspn(p->at, "\"\n"))};
        if (*p->at++ != '"')
            cli_parser_fail(p, "a text lacks its closing quote");
        cli_parser_note_braces(p, atom->text);
    } else if ((atom->text = cli_parser_name(p))) {
        atom->op = cli_parser_take(p, "(") ? CLI_OP_CALL : CLI_OP_NAME;
        if (atom->op == CLI_OP_CALL)
            atom->first = parse_items(p, ")");
        else
            mention(p, atom->text, strlen(atom->text));
    } else if (cli_parser_more(p) && strchr(DIGITS, *p->at)) {
        char *end;
        atom->number = strtod(p->at, &end);
        p->at = end;
    } else {
        cli_parser_expected(p, "a value");
    }
    return atom;
}

static cli_expression *parse_postfix(cli_parser *p) {
    cli_expression *left = parse_atom(p);
    for (;;) {
        if (cli_parser_take(p, ".")) {
            cli_expression *key = node(p, CLI_OP_TEXT, NULL, NULL);
            if (!(key->text = cli_parser_name(p)))
                cli_parser_expected(p, "a key");
            left = node(p, CLI_OP_INDEX, left, key);
        } else if (cli_parser_take(p, "[")) {
            left = node(p, CLI_OP_INDEX, left, cli_parse_expression(p));
            expect(p, "]");
        } else {
            return left;
        }
    }
}

enum {
    LOOSEST,
    OF_OR,
    OF_AND,
    OF_COMPARISON,
    OF_OTHERWISE,
    OF_SUM,
    OF_PRODUCT,
    TIGHTEST
};

/* A token comes before those that are its start. */
static const struct {
    const char *token;
    cli_operator op;
    int binding;
} OPERATORS[] = {
    {"or", CLI_OP_OR, OF_OR},
    {"and", CLI_OP_AND, OF_AND},
    {"in", CLI_OP_IN, OF_COMPARISON},
    {"==", CLI_OP_EQUAL, OF_COMPARISON},
    {"!=", CLI_OP_UNEQUAL, OF_COMPARISON},
    {"<=", CLI_OP_AT_MOST, OF_COMPARISON},
    {">=", CLI_OP_AT_LEAST, OF_COMPARISON},
    {"<", CLI_OP_LESS, OF_COMPARISON},
    {">", CLI_OP_MORE, OF_COMPARISON},
    {"+", CLI_OP_ADD, OF_SUM},
    {"-", CLI_OP_SUBTRACT, OF_SUM},
    {"*", CLI_OP_MULTIPLY, OF_PRODUCT},
    {"/", CLI_OP_DIVIDE, OF_PRODUCT},
    {"%", CLI_OP_REMAINDER, OF_PRODUCT},
    {"??", CLI_OP_OTHERWISE, OF_OTHERWISE},
};

/* An expression whose operators all bind more tightly than `binding`. */
static cli_expression *parse_above(cli_parser *p, int binding) {
    if (++p->depth > MAX_DEPTH)
        cli_parser_fail(p, "an expression is nested more than %d deep", MAX_DEPTH);
    cli_expression *left;
    if (cli_parser_take(p, "not"))
        left = node(p, CLI_OP_NOT, parse_above(p, OF_AND), NULL);
    else if (cli_parser_take(p, "-"))
        left =
            node(p, CLI_OP_SUBTRACT, node(p, CLI_OP_NUMBER, NULL, NULL), parse_above(p, TIGHTEST));
    else
        left = parse_postfix(p);
    for (size_t i = 0; i < TOPO_COUNT(OPERATORS);) {
        if (OPERATORS[i].binding <= binding || !cli_parser_take(p, OPERATORS[i].token)) {
            i++;
            continue;
        }
        left = node(p, OPERATORS[i].op, left, parse_above(p, OPERATORS[i].binding));
        i = 0;
    }
    if (binding == LOOSEST && cli_parser_take(p, "?")) {
        left = node(p, CLI_OP_CHOOSE, left, cli_parse_expression(p));
        expect(p, ":");
        left->first->next->next = cli_parse_expression(p);
    }
    p->depth--;
    return left;
}

cli_expression *cli_parse_expression(cli_parser *p) {
    return parse_above(p, LOOSEST);
}
