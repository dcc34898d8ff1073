/* An engine's command line: the user's words, and then the flags that the job adds.
 *
 * A flag that the user gave already is not added again, and one that contradicts the job is an
 * error. The first error is kept, so a caller adds freely and checks once at the end.
 */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"

/* A flag of an engine that topod has a say in. The functions take its index in the table. */
typedef struct {
    const char *name;  /* "--tensor-parallel-size" */
    const char *alias; /* "-tp", or NULL */
    bool is_switch;    /* it takes no value, and "--no-" before its name turns it off */
} cli_flag;

typedef struct {
    const cli_flag *flags;
    size_t count;
    bool lenient;        /* the engine takes "_" for "-", and any unambiguous start of a name */
    const char *config;  /* the flag that names a YAML file of further flags, or NULL */
    const char *command; /* a word before which flags are a wrapper's, as in `nice -n 5`, or NULL */
} cli_flag_table;

typedef struct cli_given_flag cli_given_flag;

typedef struct {
    const cli_flag_table *table;
    char **words;          /* NULL where one was dropped */
    size_t start, count;   /* the engine's own are those from `start` */
    cli_given_flag *given; /* for each flag of the table */
    topo_arena *arena;
    topo_error *error;
    bool failed;
} cli_arguments;

/* `words` ends with NULL. */
void cli_arguments_init(cli_arguments *args, const cli_flag_table *table, char *const *words,
                        topo_arena *arena, topo_error *error);

/* Ends with NULL. NULL after an error. */
TOPO_MUST_USE char **cli_arguments_finish(cli_arguments *args);

void cli_arguments_fail(cli_arguments *args, const char *format, ...) TOPO_PRINTF(2, 3);

/* What the user gave, or NULL. For a switch, "true" or "false". */
const char *cli_flag_given(const cli_arguments *args, size_t flag);
bool cli_flag_is_on(const cli_arguments *args, size_t flag);

/* The flag must have this value. `implied`: the engine needs no flag for that. */
void cli_flag_require(cli_arguments *args, size_t flag, const char *value, bool implied);
void cli_flag_require_number(cli_arguments *args, size_t flag, uint32_t value, bool implied);
void cli_flag_require_switch(cli_arguments *args, size_t flag, bool on);

/* Adds the flag unless the user gave it, with whatever value. */
void cli_flag_offer(cli_arguments *args, size_t flag, const char *value);

/* The user must not have given it. `reason` follows "but". */
void cli_flag_forbid(cli_arguments *args, size_t flag, const char *reason);

/* Takes the user's out, and adds it with `value` unless that is NULL. */
void cli_flag_replace(cli_arguments *args, size_t flag, const char *value);
