/* What is wrong with a spec. Checks add to a report and carry on, so that one refusal names every
 * violation. All zeros is an empty report that only counts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/text.h"

typedef struct {
    size_t room;     /* the most bytes that `lines` may have */
    topo_buf lines;  /* the first violations, a line each, with no last newline */
    size_t count;    /* all violations */
    size_t left_out; /* those that found no room */
    bool out_of_memory;
} topo_report;

/* Room that leaves a topo_error space for the count of the rest, and for advice. */
#define TOPO_REPORT_ERROR_ROOM (TOPO_ERROR_MAX - 400)

/* The two arguments of "%.*s" for a user's text of any length: its start, in whole characters. */
#define TOPO_QUOTED(text) (int)topo_utf8_trim(text, strnlen(text, 256)), (text)

void topo_report_fini(topo_report *report);

/* Adds a violation. Control characters in it are escaped, so it stays one line. */
void topo_report_add(topo_report *report, const char *format, ...) TOPO_PRINTF(2, 3);

/* The same, with "SUBJECT: " in front. A subject past the limit on names is cut short. */
void topo_report_about(topo_report *report, const char *subject, const char *format, ...)
    TOPO_PRINTF(3, 4);

/* Returns `allocation`, having noted it if it is NULL. */
static inline void *topo_report_allocated(topo_report *report, void *allocation) {
    report->out_of_memory |= !allocation;
    return allocation;
}

static inline bool topo_report_clean(const topo_report *report) {
    return !report->count && !report->out_of_memory;
}

/* Whether the text of a further violation could be kept. Otherwise it is only counted. */
static inline bool topo_report_listens(const topo_report *report) {
    return report->room && !report->left_out;
}

/* Whether further checks would be wasted: nobody will read what they find. */
static inline bool topo_report_settled(const topo_report *report) {
    return report->out_of_memory || (report->count && !report->room);
}

/* Ends `lines` with the count of those left out, and then `advice` unless that is empty. */
void topo_report_close(topo_report *report, const char *advice);

/* Turns a closed report that is not clean into an error, and returns false. */
bool topo_report_fail(const topo_report *report, topo_error *error);
