#include "client/cli/formats/rules/syntax.h"

#include "client/cli/formats/rules/parser.h"
#include "cmdline/nearest.h"

#define MAX_STATEMENTS 4096
#define MAX_WORD 256

static const char *const CLAUSES[CLI_CLAUSE_COUNT] = {
    "if",      "on",      "type", "packs",   "bias",      "fused",    "window", "stride",
    "divides", "at_most", "hold", "because", "auxiliary", "optional", "plain",  "state",
};

#define HAS(clause) (1u << CLI_CLAUSE_##clause)

typedef enum {
    NO_WORD,
    ONE_NAME,
    ONE_WORD,
    WORDS
} word_form;
typedef enum {
    NO_VALUE,
    ANY_VALUE,
    A_SHAPE
} value_form;

static const struct {
    const char *name;
    word_form word;
    value_form value;
    unsigned clauses; /* `because` is required wherever it is allowed */
} VERBS[] = {
    [CLI_VERB_MODEL] = {"model", WORDS},
    [CLI_VERB_METHOD] = {"method", WORDS},
    [CLI_VERB_USE] = {"use", WORDS, NO_VALUE, HAS(IF)},
    [CLI_VERB_LET] = {"let", ONE_NAME, ANY_VALUE},
    [CLI_VERB_DEFAULT] = {"default", ONE_NAME, ANY_VALUE},
    [CLI_VERB_TENSOR] = {"tensor", ONE_WORD, A_SHAPE,
                         HAS(IF) | HAS(ON) | HAS(TYPE) | HAS(PACKS) | HAS(AUXILIARY) |
                             HAS(OPTIONAL)},
    [CLI_VERB_LINEAR] = {"linear", ONE_WORD, A_SHAPE,
                         HAS(IF) | HAS(ON) | HAS(BIAS) | HAS(FUSED) | HAS(PLAIN)},
    [CLI_VERB_DROP] = {"drop", ONE_WORD, NO_VALUE, HAS(IF)},
    [CLI_VERB_SKIP] = {"skip", ONE_WORD, NO_VALUE, HAS(IF) | HAS(BECAUSE)},
    [CLI_VERB_CACHE] = {"cache", NO_WORD, ANY_VALUE,
                        HAS(IF) | HAS(TYPE) | HAS(WINDOW) | HAS(STRIDE) | HAS(STATE)},
    [CLI_VERB_LIMIT] = {"limit", ONE_WORD, NO_VALUE,
                        HAS(IF) | HAS(DIVIDES) | HAS(AT_MOST) | HAS(HOLD) | HAS(BECAUSE)},
    [CLI_VERB_REQUIRE] = {"require", NO_WORD, ANY_VALUE, HAS(IF) | HAS(BECAUSE)},
    [CLI_VERB_WARN] = {"warn", NO_WORD, ANY_VALUE, HAS(IF) | HAS(BECAUSE)},
};

typedef struct {
    cli_parser parser;
    cli_statement **last;
    size_t count;
} file;

static cli_verb parse_verb(cli_parser *p) {
    cli_nearest nearest = {.typed = cli_parser_name(p)};
    for (size_t i = 0; nearest.typed && i < TOPO_COUNT(VERBS); i++) {
        if (strcmp(nearest.typed, VERBS[i].name) == 0)
            return (cli_verb)i;
        cli_nearest_offer(&nearest, VERBS[i].name);
    }
    if (nearest.typed)
        cli_parser_fail(p, "no statement starts with \"%.40s\"; the nearest is \"%s\"",
                        nearest.typed, nearest.name ? nearest.name : "tensor");
    cli_parser_expected(p, "a statement");
    return CLI_VERB_LET;
}

static const char *parse_word(cli_parser *p) {
    size_t length = cli_parser_more(p) ? strcspn(p->at, " \t\n[#\"") : 0;
    if (!length)
        cli_parser_expected(p, "a name");
    if (length > MAX_WORD)
        cli_parser_fail(p, "a name has more than %d bytes", MAX_WORD);
    if (p->failed)
        return "";
    p->at += length;
    return cli_need(topo_arena_copy(p->reader->arena, p->at - length, length));
}

/* Several words are one with choices: "use a b" is "use {a,b}". */
static const char *parse_words(cli_parser *p) {
    topo_buf words = {0};
    for (bool more = true; more;) {
        topo_buf_printf(&words, "%s%s", words.size ? "," : "{", parse_word(p));
        cli_parser ahead = *p;
        more = cli_parser_more(&ahead) && !cli_parser_take(&ahead, CLAUSES[CLI_CLAUSE_IF]);
    }
    topo_buf_puts(&words, "}");
    char *all = cli_arena_keep(p->reader->arena, &words);
    if (strchr(all, ','))
        return all;
    all[strlen(all) - 1] = '\0';
    return all + 1;
}

static void parse_clauses(cli_parser *p, cli_statement *statement) {
    static const cli_expression yes = {CLI_OP_NUMBER, 1};
    unsigned allowed = VERBS[statement->verb].clauses;
    while (cli_parser_more(p)) {
        unsigned at = 0;
        while (at < CLI_CLAUSE_COUNT && !(allowed >> at & 1 && cli_parser_take(p, CLAUSES[at])))
            at++;
        if (at == CLI_CLAUSE_COUNT) {
            topo_buf wanted = {0};
            topo_buf_puts(&wanted, "the end of the statement");
            for (at = 0; at < CLI_CLAUSE_COUNT; at++)
                if (allowed >> at & 1)
                    topo_buf_printf(&wanted, ", or `%s`", CLAUSES[at]);
            cli_parser_expected(p, cli_arena_keep(p->reader->arena, &wanted));
        } else if (statement->clauses[at]) {
            cli_parser_fail(p, "`%s` is given twice", CLAUSES[at]);
        } else {
            statement->clauses[at] = at < CLI_CLAUSE_AUXILIARY ? cli_parse_expression(p) : &yes;
        }
    }
    if (allowed & HAS(BECAUSE) && !statement->clauses[CLI_CLAUSE_BECAUSE])
        cli_parser_expected(p, "`because \"...\"`");
}

/* The first braces that hold a comma, or NULL. */
static const char *find_choices(const char *word) {
    const char *open = strchr(word, '{');
    while (open &&
           !(open[1 + strcspn(open + 1, "{},")] == ',' && open[1 + strcspn(open + 1, "{}")] == '}'))
        open = strchr(open + 1, '{');
    return open;
}

static void add_choices(file *f, const cli_statement *pattern, const char *word) {
    cli_parser *p = &f->parser;
    const char *open = find_choices(word);
    if (!open) {
        cli_parser_note_braces(p, word);
        if (++f->count > MAX_STATEMENTS)
            cli_parser_fail(p, "a file may have at most %d statements", MAX_STATEMENTS);
        *f->last = cli_need(topo_arena_copy(p->reader->arena, pattern, sizeof *pattern));
        (*f->last)->word = word;
        f->last = &(*f->last)->next;
        return;
    }
    const char *rest = strchrnul(open, '}') + 1;
    for (const char *at = open + 1; at < rest && !p->failed; at += strcspn(at, ",}") + 1)
        add_choices(f, pattern,
                    cli_arena_printf(p->reader->arena, "%.*s%.*s%s", (int)(open - word), word,
                                     (int)strcspn(at, ",}"), at, rest));
}

static void parse_statement(file *f) {
    cli_parser *p = &f->parser;
    cli_statement statement = {p->path, p->line, .word = ""};
    statement.verb = parse_verb(p);
    word_form form = VERBS[statement.verb].word;
    if (form != NO_WORD)
        statement.word = form == WORDS      ? parse_words(p)
                         : form == ONE_WORD ? parse_word(p)
                                            : cli_parser_name(p);
    if (form == ONE_NAME && (!statement.word || !cli_parser_take(p, "=")))
        cli_parser_expected(p, "NAME = VALUE");
    if (VERBS[statement.verb].value != NO_VALUE)
        statement.value = cli_parse_expression(p);
    if (VERBS[statement.verb].value == A_SHAPE && statement.value->op != CLI_OP_LIST)
        cli_parser_fail(p, "a shape, such as [hidden], must follow the name");
    parse_clauses(p, &statement);
    if (statement.word && strlen(statement.word) > (size_t)4 * MAX_WORD)
        cli_parser_fail(p, "it has too many names");
    if (statement.word && !p->failed)
        add_choices(f, &statement, statement.word);
}

bool cli_rules_parse(const cli_reader *reader, const char *path, const char *text,
                     topo_map *mentioned, const cli_statement **first) {
    cli_statement *statements = NULL;
    file f = {{reader, path, text, 1, .mentioned = mentioned}, &statements};
    cli_parser *p = &f.parser;
    while (*p->at) {
        p->indent = strspn(p->at, " \t");
        if (!strchr("#\n", p->at[p->indent]))
            parse_statement(&f);
        p->at = strchrnul(p->at, '\n');
        p->at += *p->at == '\n';
        p->line++;
    }
    *first = statements;
    return !p->failed;
}
