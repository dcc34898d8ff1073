#include "base/log.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/stderr.h"
#include "base/text.h"

static const char *const level_names[] = {"debug", "info", "warning", "error"};

static topo_log_level least_level = TOPO_LOG_INFO;
static topo_log_format line_format = TOPO_LOG_TEXT;

static void report_drops(uint64_t count) {
    topo_log(TOPO_MAX(least_level, TOPO_LOG_WARNING),
             "dropped %" PRIu64 " lines of the log, because standard error was not being read",
             count);
}

void topo_log_configure(topo_log_level least, topo_log_format format) {
    least_level = least;
    line_format = format;
    topo_stderr_on_drops(report_drops);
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
        topo_stderr_write(line.data, line.size);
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
