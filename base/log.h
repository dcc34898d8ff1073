/* The log: one line an event, through base/stderr.h. Any thread may log, and none waits.
 *
 *   2026-01-31T23:59:59.999Z info applied job="chat" revision="3"
 *   {"time":"2026-01-31T23:59:59.999Z","level":"info","message":"applied","job":"chat",...}
 *
 * Messages and values are escaped, so users' text cannot start a line of its own.
 */
#pragma once

#include <stddef.h>

#include "base/macros.h"

typedef enum {
    TOPO_LOG_DEBUG,
    TOPO_LOG_INFO,
    TOPO_LOG_WARNING,
    TOPO_LOG_ERROR
} topo_log_level;
typedef enum {
    TOPO_LOG_TEXT,
    TOPO_LOG_JSON
} topo_log_format;

typedef struct {
    const char *name;  /* a literal */
    const char *value; /* NULL leaves the field out */
} topo_log_field;

/* Call it before other threads start. The defaults are info and text. */
void topo_log_configure(topo_log_level least, topo_log_format format);

void topo_log(topo_log_level level, const char *format, ...) TOPO_PRINTF(2, 3);
void topo_log_fields(topo_log_level level, const char *message, const topo_log_field *fields,
                     size_t count);
