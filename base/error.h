/* Errors: a gRPC status code, and a sentence that names the thing, the values and the way out.
 *
 * A function that can fail returns false or NULL and fills in the caller's topo_error. On success
 * it leaves the error alone, so callers need not initialise one.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>

#include "base/macros.h"

/* The values are gRPC's. */
typedef enum {
    TOPO_OK = 0,
    TOPO_CANCELLED = 1,
    TOPO_UNKNOWN = 2,
    TOPO_INVALID_ARGUMENT = 3,
    TOPO_DEADLINE_EXCEEDED = 4,
    TOPO_NOT_FOUND = 5,
    TOPO_ALREADY_EXISTS = 6,
    TOPO_PERMISSION_DENIED = 7,
    TOPO_RESOURCE_EXHAUSTED = 8,
    TOPO_FAILED_PRECONDITION = 9,
    TOPO_ABORTED = 10,
    TOPO_OUT_OF_RANGE = 11,
    TOPO_UNIMPLEMENTED = 12,
    TOPO_INTERNAL = 13,
    TOPO_UNAVAILABLE = 14,
    TOPO_DATA_LOSS = 15,
    TOPO_UNAUTHENTICATED = 16,
} topo_code;

#define TOPO_CODE_COUNT 17

/* The longest message, in bytes. */
#define TOPO_ERROR_MAX 4096

typedef struct {
    topo_code code;
    char message[TOPO_ERROR_MAX + 1];
} topo_error;

/* "NOT_FOUND", as gRPC spells it. */
const char *topo_code_name(topo_code code);

/* Fills in `error`, which may be NULL. A long message is cut between characters. */
void topo_error_set(topo_error *error, topo_code code, const char *format, ...) TOPO_PRINTF(3, 4);
void topo_error_setv(topo_error *error, topo_code code, const char *format, va_list args)
    TOPO_PRINTF(3, 0);

/* Puts "CONTEXT: " in front of the message of `error`, which may be NULL. */
void topo_error_prefix(topo_error *error, const char *format, ...) TOPO_PRINTF(2, 3);

/* For `return topo_fail(error, TOPO_NOT_FOUND, "no job %s", name);`. These are macros so that the
 * compiler and the analyser see the false. */
#define topo_fail(error, code, ...) (topo_error_set(error, code, __VA_ARGS__), topo_failed())
#define topo_fail_memory(error) topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "out of memory")

static inline bool topo_failed(void) {
    return false;
}
