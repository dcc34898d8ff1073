#include "client/cli/codec/writer.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "client/cli/support/alloc.h"

static bool is_yaml(const cli_writer *writer) {
    return writer->syntax == CLI_YAML || writer->syntax == CLI_YAML_EVENT;
}

/* ---- YAML ---- */

/* `made` is the result of initialising `event`, which fails only for want of memory. */
static void emit(cli_writer *writer, yaml_event_t *event, int made) {
    cli_need(made ? event : NULL);
    if (writer->yaml.error)
        yaml_event_delete(event);
    else if (!yaml_emitter_emit(&writer->yaml, event) && writer->yaml.error == YAML_MEMORY_ERROR)
        cli_need(NULL);
}

static void emit_scalar(cli_writer *writer, const char *text, yaml_scalar_style_t style) {
    yaml_event_t event;
    emit(writer, &event,
         yaml_scalar_event_initialize(&event, NULL, NULL, (const yaml_char_t *)text, -1, 1, 1,
                                      style));
}

/* Whether some YAML reader would take these bare characters for a number, date, boolean or null. */
static bool needs_quotes(const char *text) {
    static const char *const words[] = {"y",    "n",     "yes", "no",  "on",
                                        "true", "false", "off", "null"};
    for (size_t i = 0; i < TOPO_COUNT(words); i++) {
        if (strcasecmp(text, words[i]) == 0)
            return true;
    }
    return !isalpha((unsigned char)*text) || strchr(text, '\n');
}

static void emit_text(cli_writer *writer, const char *text) {
    if (!topo_utf8_valid(text, strlen(text))) {
        topo_append_printable(&writer->scratch, text);
        text = cli_need(writer->scratch.failed ? NULL : writer->scratch.data);
    }
    emit_scalar(writer, text,
                needs_quotes(text) ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE);
    topo_buf_truncate(&writer->scratch, 0);
}

/* ---- JSON ---- */

static void put_string(cli_writer *writer, const char *text) {
    topo_append_json_string(&writer->scratch, text);
    fputs(cli_need(writer->scratch.failed ? NULL : writer->scratch.data), writer->out);
    topo_buf_truncate(&writer->scratch, 0);
}

static void put_line_break(cli_writer *writer, size_t depth) {
    fprintf(writer->out, "\n%*s", (int)(2 * depth), "");
}

/* ---- Both ---- */

/* Writes what comes before a value. */
static void begin_value(cli_writer *writer, const char *key) {
    if (!writer->depth)
        return;
    bool first = !writer->open[writer->depth - 1].filled;
    writer->open[writer->depth - 1].filled = true;
    if (is_yaml(writer)) {
        if (key)
            emit_text(writer, key);
        return;
    }
    bool row = writer->open[writer->depth - 1].row;
    if (!first)
        fputs(row ? ", " : ",", writer->out);
    if (!row)
        put_line_break(writer, writer->depth);
    if (key) {
        put_string(writer, key);
        fputs(": ", writer->out);
    }
}

static void open_container(cli_writer *writer, const char *key, bool array, bool row) {
    assert(writer->depth < CLI_WRITER_DEPTH); /* no schema is recursive */
    begin_value(writer, key);
    row = row || writer->syntax == CLI_JSON_LINE ||
          (writer->depth && writer->open[writer->depth - 1].row);
    writer->open[writer->depth].array = array;
    writer->open[writer->depth].row = row;
    writer->open[writer->depth++].filled = false;

    yaml_event_t event;
    if (!is_yaml(writer))
        fputc(array ? '[' : '{', writer->out);
    else if (array)
        emit(writer, &event,
             yaml_sequence_start_event_initialize(
                 &event, NULL, NULL, 1, row ? YAML_FLOW_SEQUENCE_STYLE : YAML_ANY_SEQUENCE_STYLE));
    else
        emit(writer, &event,
             yaml_mapping_start_event_initialize(&event, NULL, NULL, 1, YAML_ANY_MAPPING_STYLE));
}

void cli_write_object(cli_writer *writer, const char *key) {
    open_container(writer, key, false, false);
}

void cli_write_array(cli_writer *writer, const char *key) {
    open_container(writer, key, true, false);
}

void cli_write_row(cli_writer *writer, const char *key) {
    open_container(writer, key, true, true);
}

void cli_write_end(cli_writer *writer) {
    size_t depth = --writer->depth;
    bool array = writer->open[depth].array;
    if (is_yaml(writer)) {
        yaml_event_t event;
        emit(writer, &event,
             array ? yaml_sequence_end_event_initialize(&event)
                   : yaml_mapping_end_event_initialize(&event));
        return;
    }
    if (writer->open[depth].filled && !writer->open[depth].row)
        put_line_break(writer, depth);
    fputc(array ? ']' : '}', writer->out);
}

void cli_write_text(cli_writer *writer, const char *key, const char *text) {
    begin_value(writer, key);
    if (is_yaml(writer))
        emit_text(writer, text);
    else
        put_string(writer, text);
}

static void write_literal(cli_writer *writer, const char *key, const char *literal) {
    begin_value(writer, key);
    if (is_yaml(writer))
        emit_scalar(writer, literal, YAML_PLAIN_SCALAR_STYLE);
    else
        fputs(literal, writer->out);
}

void cli_write_number(cli_writer *writer, const char *key, uint64_t number) {
    char digits[sizeof "18446744073709551615"];
    snprintf(digits, sizeof digits, "%" PRIu64, number);
    write_literal(writer, key, digits);
}

void cli_write_signed(cli_writer *writer, const char *key, int64_t number) {
    char digits[sizeof "-9223372036854775808"];
    snprintf(digits, sizeof digits, "%" PRId64, number);
    write_literal(writer, key, digits);
}

void cli_write_bool(cli_writer *writer, const char *key, bool value) {
    write_literal(writer, key, value ? "true" : "false");
}

void cli_writer_start(cli_writer *writer, FILE *out, cli_syntax syntax) {
    *writer = (cli_writer){.out = out, .syntax = syntax};
    if (is_yaml(writer)) {
        cli_need(yaml_emitter_initialize(&writer->yaml) ? writer : NULL);
        yaml_emitter_set_output_file(&writer->yaml, out);
        yaml_emitter_set_unicode(&writer->yaml, 1);
        yaml_emitter_set_width(&writer->yaml, -1);
        yaml_event_t event;
        emit(writer, &event, yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING));
        emit(writer, &event,
             yaml_document_start_event_initialize(&event, NULL, NULL, NULL, syntax == CLI_YAML));
    }
    cli_write_object(writer, NULL);
}

void cli_writer_finish(cli_writer *writer) {
    while (writer->depth)
        cli_write_end(writer);
    if (is_yaml(writer)) {
        yaml_event_t event;
        emit(writer, &event, yaml_document_end_event_initialize(&event, 1));
        emit(writer, &event, yaml_stream_end_event_initialize(&event));
        yaml_emitter_delete(&writer->yaml);
    } else {
        fputc('\n', writer->out);
    }
    topo_buf_fini(&writer->scratch);
}
