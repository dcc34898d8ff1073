#include "base/writer.h"

#include <assert.h>
#include <inttypes.h>

#include "base/text.h"

/* ---- JSON ---- */

static void put(topo_writer *writer, const char *text) {
    topo_buf_puts(&writer->text, text);
    if (writer->file) {
        fputs(topo_buf_text(&writer->text), writer->file);
        topo_buf_truncate(&writer->text, 0);
    }
}

static void break_line(topo_writer *writer, size_t depth) {
    topo_buf_printf(&writer->text, "\n%*s", (int)(2 * depth), "");
}

/* What comes before a value that lies in `depth` containers. */
static void begin_value(topo_writer *writer, size_t depth, const char *key) {
    if (!depth)
        return;
    bool row = writer->open[depth - 1].row;
    if (writer->open[depth - 1].filled)
        topo_buf_puts(&writer->text, row ? ", " : ",");
    writer->open[depth - 1].filled = true;
    if (!row)
        break_line(writer, depth);
    if (key) {
        topo_append_json_string(&writer->text, key);
        topo_buf_puts(&writer->text, ": ");
    }
}

static void json_open(topo_writer *writer, const char *key) {
    begin_value(writer, writer->depth - 1, key);
    put(writer, writer->open[writer->depth - 1].array ? "[" : "{");
}

static void json_close(topo_writer *writer) {
    size_t top = writer->depth - 1;
    if (writer->open[top].filled && !writer->open[top].row)
        break_line(writer, top);
    put(writer, writer->open[top].array ? "]" : "}");
}

static void json_value(topo_writer *writer, const char *key, const char *text, bool is_string) {
    begin_value(writer, writer->depth, key);
    if (is_string)
        topo_append_json_string(&writer->text, text);
    put(writer, is_string ? "" : text);
}

/* ---- Any syntax ---- */

static const topo_syntax *syntax_of(const topo_writer *writer) {
    static const topo_syntax json = {json_open, json_close, json_value};
    return writer->syntax ? writer->syntax : &json;
}

static void open_container(topo_writer *writer, const char *key, bool array, bool row) {
    assert(writer->depth < TOPO_WRITER_DEPTH); /* no schema is recursive */
    size_t top = writer->depth++;
    writer->open[top].array = array;
    writer->open[top].row = row || (top ? writer->open[top - 1].row : writer->one_line);
    writer->open[top].filled = false;
    syntax_of(writer)->open(writer, key);
}

void topo_write_object(topo_writer *writer, const char *key) {
    open_container(writer, key, false, false);
}

void topo_write_array(topo_writer *writer, const char *key) {
    open_container(writer, key, true, false);
}

void topo_write_row(topo_writer *writer, const char *key) {
    open_container(writer, key, true, true);
}

void topo_write_end(topo_writer *writer) {
    syntax_of(writer)->close(writer);
    writer->depth--;
}

void topo_write_text(topo_writer *writer, const char *key, const char *text) {
    syntax_of(writer)->value(writer, key, text, true);
}

void topo_write_number(topo_writer *writer, const char *key, uint64_t number) {
    char digits[sizeof "18446744073709551615"];
    snprintf(digits, sizeof digits, "%" PRIu64, number);
    syntax_of(writer)->value(writer, key, digits, false);
}

void topo_write_signed(topo_writer *writer, const char *key, int64_t number) {
    char digits[sizeof "-9223372036854775808"];
    snprintf(digits, sizeof digits, "%" PRId64, number);
    syntax_of(writer)->value(writer, key, digits, false);
}

void topo_write_bool(topo_writer *writer, const char *key, bool value) {
    syntax_of(writer)->value(writer, key, value ? "true" : "false", false);
}
