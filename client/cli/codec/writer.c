#include "client/cli/codec/writer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "base/text.h"
#include "client/cli/support/alloc.h"

/* `made` is the result of initialising `event`, which fails only for want of memory. */
static void emit(topo_writer *writer, yaml_event_t *event, int made) {
    yaml_emitter_t *yaml = writer->state;
    cli_need(made ? event : NULL);
    if (yaml->error)
        yaml_event_delete(event);
    else if (!yaml_emitter_emit(yaml, event) && yaml->error == YAML_MEMORY_ERROR)
        cli_need(NULL);
}

static void emit_scalar(topo_writer *writer, const char *text, yaml_scalar_style_t style) {
    yaml_event_t event;
    emit(writer, &event,
         yaml_scalar_event_initialize(&event, NULL, NULL, (yaml_char_t *)text, -1, 1, 1, style));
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

static void emit_text(topo_writer *writer, const char *text) {
    if (!topo_utf8_valid(text, strlen(text))) {
        topo_append_printable(&writer->text, text);
        text = topo_buf_text(&writer->text);
    }
    emit_scalar(writer, text,
                needs_quotes(text) ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE);
    topo_buf_truncate(&writer->text, 0);
}

static void yaml_open(topo_writer *writer, const char *key) {
    yaml_event_t event;
    bool row = writer->open[writer->depth - 1].row;
    if (key)
        emit_text(writer, key);
    emit(writer, &event,
         writer->open[writer->depth - 1].array
             ? yaml_sequence_start_event_initialize(
                   &event, NULL, NULL, 1, row ? YAML_FLOW_SEQUENCE_STYLE : YAML_ANY_SEQUENCE_STYLE)
             : yaml_mapping_start_event_initialize(&event, NULL, NULL, 1, YAML_ANY_MAPPING_STYLE));
}

static void yaml_close(topo_writer *writer) {
    yaml_event_t event;
    emit(writer, &event,
         writer->open[writer->depth - 1].array ? yaml_sequence_end_event_initialize(&event)
                                               : yaml_mapping_end_event_initialize(&event));
}

static void yaml_value(topo_writer *writer, const char *key, const char *text, bool is_string) {
    if (key)
        emit_text(writer, key);
    if (is_string)
        emit_text(writer, text);
    else
        emit_scalar(writer, text, YAML_PLAIN_SCALAR_STYLE);
}

static void start_yaml(topo_writer *writer, bool marked) {
    static const topo_syntax syntax = {yaml_open, yaml_close, yaml_value};
    yaml_emitter_t *yaml = cli_need(malloc(sizeof *yaml));
    cli_need(yaml_emitter_initialize(yaml) ? yaml : NULL);
    yaml_emitter_set_output_file(yaml, writer->file);
    yaml_emitter_set_unicode(yaml, 1);
    yaml_emitter_set_width(yaml, -1);
    writer->syntax = &syntax;
    writer->state = yaml;
    yaml_event_t event;
    emit(writer, &event, yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING));
    emit(writer, &event, yaml_document_start_event_initialize(&event, NULL, NULL, NULL, !marked));
}

void cli_writer_start(topo_writer *writer, FILE *out, cli_syntax syntax) {
    *writer = (topo_writer){.file = out, .one_line = syntax == CLI_JSON_LINE};
    if (syntax == CLI_YAML || syntax == CLI_YAML_EVENT)
        start_yaml(writer, syntax == CLI_YAML_EVENT);
    topo_write_object(writer, NULL);
}

void cli_writer_finish(topo_writer *writer) {
    while (writer->depth)
        topo_write_end(writer);
    if (writer->syntax) {
        yaml_event_t event;
        emit(writer, &event, yaml_document_end_event_initialize(&event, 1));
        emit(writer, &event, yaml_stream_end_event_initialize(&event));
        yaml_emitter_delete(writer->state);
        free(writer->state);
    } else {
        fputc('\n', writer->file);
    }
    cli_need(writer->text.failed ? NULL : writer);
    topo_buf_fini(&writer->text);
}
