/* A book of rule files: finding the one for a name, and following what it uses. */
#pragma once

#include "client/cli/formats/rules/scope.h"

typedef struct {
    const char *path;
    const char *text;
} cli_rule_source;

typedef struct cli_rule_file {
    const char *path;
    const char *name; /* for `use`: the path's last part, up to a dot */
    const cli_statement *statements;
    bool built_in;
    bool used;
    struct cli_rule_file *earlier;
} cli_rule_file;

/* Set the reader and zero the rest. Files lie in its arena. */
typedef struct {
    const cli_reader *reader;
    cli_rule_file *last;
    topo_map mentioned; /* every name that a file reads */
} cli_rule_book;

/* A statement, and the `use` that brought it in. */
typedef struct cli_rule {
    const cli_statement *statement;
    const struct cli_rule *through;
    struct cli_rule *next;
} cli_rule;

void cli_rule_book_fini(cli_rule_book *book);

/* Later files come before earlier ones, but a built-in file uses only built-in ones. */
TOPO_MUST_USE bool cli_rule_book_add(cli_rule_book *book, cli_rule_source source, bool built_in);

/* The file whose `model` or `method`, as `verb` says, has `name`, in any case; or NULL. */
cli_rule_file *cli_rule_book_find(const cli_rule_book *book, cli_verb verb, const char *name);

/* The first name of the file's `verb`, or NULL if it has no such statement. */
const char *cli_rule_file_title(const cli_rule_file *file, cli_verb verb);

/* The title of the file that has the name nearest to `name`. */
const char *cli_rule_book_nearest(const cli_rule_book *book, cli_verb verb, const char *name);

/* Gives `scope` the definitions of `file` and of those that it uses, and returns their other
 * statements in order. A file is taken in only once. */
const cli_rule *cli_rule_book_open(cli_rule_book *book, cli_rule_file *file, cli_scope *scope);

/* Whether its `if` holds, and that of every `use` on the way to it. It is then the one to blame. */
bool cli_rule_applies(cli_scope *scope, const cli_rule *rule);
