#include "base/error.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

const char *topo_code_name(topo_code code) {
    static const char *const names[TOPO_CODE_COUNT] = {
        "OK",
        "CANCELLED",
        "UNKNOWN",
        "INVALID_ARGUMENT",
        "DEADLINE_EXCEEDED",
        "NOT_FOUND",
        "ALREADY_EXISTS",
        "PERMISSION_DENIED",
        "RESOURCE_EXHAUSTED",
        "FAILED_PRECONDITION",
        "ABORTED",
        "OUT_OF_RANGE",
        "UNIMPLEMENTED",
        "INTERNAL",
        "UNAVAILABLE",
        "DATA_LOSS",
        "UNAUTHENTICATED",
    };
    return (unsigned)code < TOPO_CODE_COUNT ? names[code] : names[TOPO_UNKNOWN];
}

void topo_error_setv(topo_error *error, topo_code code, const char *format, va_list args) {
    if (!error)
        return;
    error->code = code;
    if (vsnprintf(error->message, sizeof error->message, format, args) > TOPO_ERROR_MAX)
        error->message[topo_utf8_trim(error->message, TOPO_ERROR_MAX)] = '\0';
}

void topo_error_set(topo_error *error, topo_code code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    topo_error_setv(error, code, format, args);
    va_end(args);
}

void topo_error_prefix(topo_error *error, const char *format, ...) {
    if (!error)
        return;
    topo_error context;
    topo_error cause = *error;
    va_list args;
    va_start(args, format);
    topo_error_setv(&context, cause.code, format, args);
    va_end(args);
    topo_error_set(error, cause.code, "%s: %s", context.message, cause.message);
}
