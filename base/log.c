#include "base/log.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"

static const char *const level_names[] = {"debug", "info", "warning", "error"};

static topo_log_level least_level = TOPO_LOG_INFO;
static topo_log_format line_format = TOPO_LOG_TEXT;

void topo_log_configure(topo_log_level least, topo_log_format format) {
    least_level = least;
    line_format = format;
}

void topo_log_fields(topo_log_level level, const char *message, const topo_log_field *fields,
                     size_t count) {
    if (level < least_level)
        return;
    bool json = line_format == TOPO_LOG_JSON;
    char time[TOPO_TIMESTAMP_SIZE];
    topo_format_timestamp(topo_unix_ms(), time);

    topo_buf line = {0};
    if (json) {
        topo_buf_printf(&line, "{\"time\":\"%s\",\"level\":\"%s\",\"message\":", time,
                        level_names[level]);
        topo_append_json_string(&line, message);
    } else {
        topo_buf_printf(&line, "%s %s ", time, level_names[level]);
        topo_append_printable(&line, message);
    }
    for (size_t i = 0; i < count; i++) {
        if (fields[i].value) {
            topo_buf_printf(&line, json ? ",\"%s\":" : " %s=", fields[i].name);
            topo_append_json_string(&line, fields[i].value);
        }
    }
    topo_buf_puts(&line, json ? "}\n" : "\n");
    if (!line.failed)
        fwrite(line.data, 1, line.size, stderr);
    topo_buf_fini(&line);
}

void topo_log(topo_log_level level, const char *format, ...) {
    if (level < least_level)
        return;
    topo_error text; /* for its bounded, UTF-8-safe formatting */
    va_list args;
    va_start(args, format);
    topo_error_setv(&text, TOPO_OK, format, args);
    va_end(args);
    topo_log_fields(level, text.message, NULL, 0);
}
