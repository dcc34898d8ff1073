/* Writes one JSON or YAML document as a stream, so a long result takes no memory.
 *
 * Inside an object each value has a `key`; inside an array the key is NULL. A failed write shows in
 * ferror() of the file.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <yaml.h>

#include "base/buf.h"

typedef enum {
    CLI_JSON,
    CLI_JSON_LINE, /* all on one line */
    CLI_YAML,
    CLI_YAML_EVENT, /* starts with "---" */
} cli_syntax;

#define CLI_WRITER_DEPTH 32

typedef struct {
    FILE *out;
    cli_syntax syntax;
    bool terse; /* the caller may set it: leave out zero values, and use enums' short names */
    struct {
        bool array, row, filled;
    } open[CLI_WRITER_DEPTH];
    size_t depth;
    topo_buf scratch;
    yaml_emitter_t yaml;
} cli_writer;

/* Starts a document, and its outermost object. */
void cli_writer_start(cli_writer *writer, FILE *out, cli_syntax syntax);

/* Closes all that is open, ends the document and frees the writer. */
void cli_writer_finish(cli_writer *writer);

/* Each of these three lasts until its cli_write_end(). A row is an array kept on one line. */
void cli_write_object(cli_writer *writer, const char *key);
void cli_write_array(cli_writer *writer, const char *key);
void cli_write_row(cli_writer *writer, const char *key);
void cli_write_end(cli_writer *writer);

void cli_write_text(cli_writer *writer, const char *key, const char *text);
void cli_write_number(cli_writer *writer, const char *key, uint64_t number);
void cli_write_signed(cli_writer *writer, const char *key, int64_t number);
void cli_write_bool(cli_writer *writer, const char *key, bool value);

/* A message as an object; or its fields, into the object that is open. Fields have their .proto
 * names, zero values are included, absent sub-messages are not, and bytes are base64. */
void cli_write_message(cli_writer *writer, const char *key, const ProtobufCMessage *message);
void cli_write_fields(cli_writer *writer, const ProtobufCMessage *message);
