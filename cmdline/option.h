/* The options of topod and topoctl, as rows of data: finding them, and reading their values.
 *
 * An option is written "--name value", "--name=value", "-o json" or "-ojson". As in vLLM, "-tp" and
 * "--tensor_parallel_size" work too. Every failure is INVALID_ARGUMENT, and wrong usage.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef enum {
    CLI_FLAG,     /* takes no value */
    CLI_TEXT,     /* any text */
    CLI_PATH,     /* text that a shell completes as a file or folder */
    CLI_CHOICE,   /* one of the words of `value`, which is written "vllm|megatron" */
    CLI_LIST,     /* text; may be repeated, or followed by several values */
    CLI_NUMBER,   /* 0 to 2^32 - 1 */
    CLI_COUNT,    /* 1 to 2^32 - 1 */
    CLI_REVISION, /* 1 to 2^64 - 1 */
    CLI_DURATION, /* "30s"; read as milliseconds */
    CLI_BYTES,    /* "80GiB", "80GB" or a bare number; read as bytes */
} cli_option_kind;

/* A table of these ends with {0}. */
typedef struct { // NOLINT(clang-analyzer-optin.performance.Padding): ordered as rows are written
    const char *name; /* without dashes */
    cli_option_kind kind;
    const char *value;    /* what help calls the value: "N". NULL for a flag */
    const char *help;     /* a phrase with a capital and no full stop */
    char letter;          /* its short form, if any */
    const char *aliases;  /* other names, with spaces between */
    const char *variable; /* the environment variable that is read if it is not typed */
    uint64_t least, most; /* if `most` is set, the range of a number instead of its kind's */
} cli_option;

/* One option as it was given. */
typedef struct {
    const cli_option *option;
    char *text;      /* "" for a flag without a value */
    uint64_t number; /* for the kinds that are numbers; 1 or 0 for a flag */
    bool from_variable;
} cli_setting;

/* The options that may be given: `at` returns each in turn, and then NULL. */
typedef struct {
    const cli_option *(*at)(const void *arg, size_t index);
    const void *arg;
} cli_option_set;

bool cli_is_option(const char *word);

/* The option that such a word names, or NULL. `*value` is what followed "=" or a letter, or NULL.
 */
const cli_option *cli_option_find(cli_option_set set, char *word, char **value);

/* Reads the option at `*at`, among words that end with NULL, and leaves `*at` on the last word that
 * it used. An unknown one fails with the nearest name. */
TOPO_MUST_USE bool cli_option_take(cli_option_set set, char ***at, cli_setting *out,
                                   topo_error *error);

/* Reads `text` as a value of `option`. `variable` is where it came from, or NULL if it was typed.
 */
TOPO_MUST_USE bool cli_option_read(const cli_option *option, char *text, const char *variable,
                                   cli_setting *out, topo_error *error);

/* Parses "80GiB", "1.5 GB", "512M" (binary, as Slurm has it) or a bare number of bytes. */
TOPO_MUST_USE bool cli_parse_bytes(const char *text, uint64_t *out);
