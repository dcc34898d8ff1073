#include "client/cli/formats/rules/book.h"

#include <strings.h>

#include "client/cli/formats/rules/value.h"
#include "cmdline/nearest.h"

void cli_rule_book_fini(cli_rule_book *book) {
    topo_map_fini(&book->mentioned);
}

bool cli_rule_book_add(cli_rule_book *book, cli_rule_source source, bool built_in) {
    const char *slash = strrchr(source.path, '/'), *name = slash ? slash + 1 : source.path;
    cli_rule_file *file = CLI_ARENA_NEW(book->reader->arena, cli_rule_file, 1);
    *file = (cli_rule_file){source.path, .built_in = built_in, .earlier = book->last};
    file->name = cli_need(topo_arena_copy(book->reader->arena, name, strcspn(name, ".")));
    book->last = file;
    return cli_rules_parse(book->reader, source.path, source.text, &book->mentioned,
                           &file->statements);
}

cli_rule_file *cli_rule_book_find(const cli_rule_book *book, cli_verb verb, const char *name) {
    for (cli_rule_file *file = book->last; name && file; file = file->earlier)
        for (const cli_statement *s = file->statements; s; s = s->next)
            if (s->verb == verb && strcasecmp(s->word, name) == 0)
                return file;
    return NULL;
}

const char *cli_rule_file_title(const cli_rule_file *file, cli_verb verb) {
    for (const cli_statement *s = file->statements; s; s = s->next)
        if (s->verb == verb)
            return s->word;
    return NULL;
}

const char *cli_rule_book_nearest(const cli_rule_book *book, cli_verb verb, const char *name) {
    cli_nearest nearest = {.typed = name};
    for (const cli_rule_file *file = book->last; file; file = file->earlier)
        for (const cli_statement *s = file->statements; s; s = s->next)
            if (s->verb == verb)
                cli_nearest_offer(&nearest, s->word);
    const cli_rule_file *file = cli_rule_book_find(book, verb, nearest.name);
    return file ? cli_rule_file_title(file, verb) : "none";
}

static cli_rule_file *find_used(const cli_rule_book *book, const cli_rule_file *user,
                                cli_scope *scope, const char *name) {
    cli_nearest nearest = {.typed = name};
    for (cli_rule_file *file = book->last; file; file = file->earlier)
        if (file != user && (file->built_in || !user->built_in) && strcmp(file->name, name) == 0)
            return file;
    for (const cli_rule_file *file = book->last; file; file = file->earlier)
        if (file != user)
            cli_nearest_offer(&nearest, file->name);
    cli_scope_fail(scope, "there are no rules called %s; the nearest are %s", name, nearest.name);
    return NULL;
}

/* Returns where the next rule goes. */
static cli_rule **take_in(cli_rule_book *book, cli_rule_file *file, cli_scope *scope,
                          const cli_rule *through, cli_rule **end) {
    if (!file || file->used)
        return end;
    file->used = true;
    for (const cli_statement *s = file->statements; s; s = s->next) {
        scope->statement = s;
        if (s->verb == CLI_VERB_LET || s->verb == CLI_VERB_DEFAULT) {
            /* A misspelt name would otherwise leave the rule that it should change in force. */
            if (!file->built_in && !topo_map_gets(&book->mentioned, s->word))
                cli_scope_fail(scope, "no rule reads %s; is it misspelt?", s->word);
            cli_scope_define(scope, s);
            continue;
        }
        cli_rule *rule = CLI_ARENA_NEW(scope->arena, cli_rule, 1);
        *rule = (cli_rule){s, through};
        if (s->verb == CLI_VERB_USE) {
            end = take_in(book, find_used(book, file, scope, s->word), scope, rule, end);
        } else {
            *end = rule;
            end = &rule->next;
        }
    }
    return end;
}

const cli_rule *cli_rule_book_open(cli_rule_book *book, cli_rule_file *file, cli_scope *scope) {
    cli_rule *first = NULL;
    take_in(book, file, scope, NULL, &first);
    scope->statement = NULL;
    return first;
}

bool cli_rule_applies(cli_scope *scope, const cli_rule *rule) {
    if (rule->through && !cli_rule_applies(scope, rule->through))
        return false;
    scope->statement = rule->statement;
    const cli_expression *condition = rule->statement->clauses[CLI_CLAUSE_IF];
    return cli_scope_step(scope) &&
           (!condition || cli_as_truth(scope, cli_evaluate(scope, condition)));
}
