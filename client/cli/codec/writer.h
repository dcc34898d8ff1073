/* A document of JSON or YAML, streamed to a file. A failed write shows in ferror() of the file. */
#pragma once

#include "rpc/write.h"

typedef enum {
    CLI_JSON,
    CLI_JSON_LINE, /* all on one line */
    CLI_YAML,
    CLI_YAML_EVENT, /* starts with "---" */
} cli_syntax;

/* Starts a document, and its outermost object. */
void cli_writer_start(topo_writer *writer, FILE *out, cli_syntax syntax);

/* Closes all that is open, ends the document and frees the writer. */
void cli_writer_finish(topo_writer *writer);
