/* The lines of a host file or topology.conf, as words.
 *
 * "#" starts a comment, a backslash at the end of a line continues it, and spaces around "=" do
 * not count. A word may have spaces between double quotes.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* Set the first two and zero the rest. */
typedef struct {
    topo_arena *arena;
    const char *next; /* the text that is left, with "\n" line ends */
    size_t lines_read;
    size_t number; /* of the current line; of its first part, if it is continued */
    char *text;    /* the current line, without its comment; in the arena */
    char *rest;    /* its words that have not been taken */
} cli_lines;

/* Moves to the next line that has a word, if there is one. */
bool cli_lines_next(cli_lines *lines);

/* The current line's next word, which the caller may change and keep; or NULL. */
char *cli_lines_word(cli_lines *lines);

/* Ends "KEY=VALUE" after its key and returns its value, without quotes; or NULL if it has no "=".
 */
char *cli_word_value(char *word);

/* Puts the current line and its number in front of `error`, and returns false. */
bool cli_lines_blame(const cli_lines *lines, topo_error *error);
