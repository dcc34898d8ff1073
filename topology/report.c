#include "topology/report.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"
#include "topology/bounds.h"

void topo_report_fini(topo_report *report) {
    topo_buf_fini(&report->lines);
}

TOPO_PRINTF(3, 0)
static void add(topo_report *report, const char *subject, const char *format, va_list args) {
    report->count++;
    if (!topo_report_listens(report)) {
        report->left_out++;
        return;
    }
    topo_error line;
    topo_error_setv(&line, TOPO_INVALID_ARGUMENT, format, args);
    if (subject && strlen(subject) > TOPO_MAX_NAME)
        topo_error_prefix(&line, "%.*s...", TOPO_QUOTED(subject));
    else if (subject)
        topo_error_prefix(&line, "%s", subject);

    topo_buf *lines = &report->lines;
    size_t before = lines->size;
    if (before)
        topo_buf_putc(lines, '\n');
    topo_append_printable(lines, line.message);
    report->out_of_memory |= lines->failed;
    if (lines->size <= report->room)
        return;
    /* The start of the first line is better than no line. */
    topo_buf_truncate(lines, before ? before : topo_utf8_trim(lines->data, report->room));
    report->left_out += before != 0;
}

void topo_report_add(topo_report *report, const char *format, ...) {
    va_list args;
    va_start(args, format);
    add(report, NULL, format, args);
    va_end(args);
}

void topo_report_about(topo_report *report, const char *subject, const char *format, ...) {
    va_list args;
    va_start(args, format);
    add(report, subject, format, args);
    va_end(args);
}

void topo_report_close(topo_report *report, const char *advice) {
    if (report->left_out)
        topo_buf_printf(&report->lines, "\nand %zu more violation%s", report->left_out,
                        report->left_out == 1 ? "" : "s");
    if (*advice)
        topo_buf_printf(&report->lines, "\n%s", advice);
    report->out_of_memory |= report->lines.failed;
}

bool topo_report_fail(const topo_report *report, topo_error *error) {
    if (report->out_of_memory)
        return topo_fail_memory(error);
    return topo_fail(error, TOPO_INVALID_ARGUMENT, "%s", topo_buf_text(&report->lines));
}
