/* Between topod.h's structs and protobuf-c's messages, by tables that pair a member with a field.
 *
 * A member has its field's type, except that a bool is C's. Numbers, strings and their arrays are
 * shared rather than copied, so what is converted must outlast the result.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/error.h"

typedef struct api_type api_type;

typedef struct {
    const char *name; /* the member's; NULL ends a table */
    const char *path; /* the field's, with dots for one in a sub-message */
    size_t offset, size;
    size_t count_offset;  /* of the member that has the length of an array; else 0 */
    const api_type *type; /* for a message */
    bool fallback;        /* in a oneof: chosen, even if zero, when no earlier member is */
} api_field;

struct api_type {
    const char *name;
    size_t size;
    /* NULL for a struct whose members go into several requests. */
    const ProtobufCMessageDescriptor *message;
    const api_field *fields;
    bool lenient; /* a member that a request has no field for is ignored, and not refused */
};

/* Copies a caller's struct of the type `name`, which may be from an older topod.h, into `out`,
 * which has this one's `size`. What it lacks becomes zero, as does all of `out` for NULL. */
TOPO_MUST_USE bool api_widen(const void *given, const char *name, void *out, size_t size,
                             topo_error *error);
#define API_WIDEN(type, given, out, error) api_widen(given, #type, out, sizeof(type), error)

/* Sets the fields of `message` from the members of `given`, which may be NULL, that are not zero.
 */
TOPO_MUST_USE bool api_fill_message(const api_type *type, const void *given,
                                    ProtobufCMessage *message, topo_arena *arena,
                                    topo_error *error);

/* The same into a new message. NULL on failure, as for a `given` of NULL. */
TOPO_MUST_USE void *api_to_message(const api_type *type, const void *given, topo_arena *arena,
                                   topo_error *error);

/* Fills in the zeroed struct `out` from `message`, with what it points to in `arena`. */
TOPO_MUST_USE bool api_fill_struct(const api_type *type, const ProtobufCMessage *message, void *out,
                                   topo_arena *arena, topo_error *error);
