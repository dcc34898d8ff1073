/* Writes one document of objects, arrays and values: as JSON, unless it is given another syntax.
 *
 * Inside an object each value has a `key`; inside an array, and for the outermost, the key is NULL.
 */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/buf.h"

#define TOPO_WRITER_DEPTH 32

typedef struct topo_writer topo_writer;

/* A container's `array` and `row` are at the top of `open` while it is opened and closed. */
typedef struct {
    void (*open)(topo_writer *writer, const char *key);
    void (*close)(topo_writer *writer);
    void (*value)(topo_writer *writer, const char *key, const char *text, bool is_string);
} topo_syntax;

/* All zeros writes indented JSON to `text`. */
struct topo_writer {
    topo_buf text; /* the caller's to check and free */
    FILE *file;    /* if set, `text` is passed on as it comes, so a long result takes no memory */
    bool one_line;
    bool terse;                /* for messages: no zero values, and enums' short names */
    const topo_syntax *syntax; /* NULL for JSON */
    void *state;               /* the syntax's */

    struct {
        bool array, row, filled;
    } open[TOPO_WRITER_DEPTH];
    size_t depth;
};

/* Each of these three lasts until its topo_write_end(). A row is an array kept on one line. */
void topo_write_object(topo_writer *writer, const char *key);
void topo_write_array(topo_writer *writer, const char *key);
void topo_write_row(topo_writer *writer, const char *key);
void topo_write_end(topo_writer *writer);

void topo_write_text(topo_writer *writer, const char *key, const char *text);
void topo_write_number(topo_writer *writer, const char *key, uint64_t number);
void topo_write_signed(topo_writer *writer, const char *key, int64_t number);
void topo_write_bool(topo_writer *writer, const char *key, bool value);
