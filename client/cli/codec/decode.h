/* Any message from JSON or YAML, by its protobuf-c descriptor.
 *
 * Fields take either of protobuf's spellings, enum values their full or short names in any case,
 * and numbers may be quoted. What could be a slip is refused: an unknown or repeated field, two
 * members of a oneof, a fraction, a number out of range.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/error.h"

/* Decodes `text`, which has been through topo_clean_text(), into a message of `type` in `arena`.
 * It is JSON if `only_json`, and otherwise either. NULL on failure, with a message that starts with
 * the line. */
TOPO_MUST_USE void *cli_decode(const ProtobufCMessageDescriptor *type, const char *text,
                               bool only_json, topo_arena *arena, topo_error *error);

/* The same for a file, or standard input for "-". Errors start with its name. */
TOPO_MUST_USE void *cli_decode_file(const ProtobufCMessageDescriptor *type, const char *path,
                                    topo_arena *arena, topo_error *error);
