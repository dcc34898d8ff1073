/* Text from users: checking it, parsing numbers in it, and showing it safely. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buf.h"

/* The length of the well-formed UTF-8 character at `text`, or 0 if there is none. */
size_t topo_utf8_char(const char *text, size_t size);

bool topo_utf8_valid(const char *text, size_t size);

/* `size`, less an unfinished character at the end of those bytes. */
size_t topo_utf8_trim(const char *text, size_t size);

/* Parses all of `text` as decimal digits: no sign, space or prefix. False on overflow too. */
TOPO_MUST_USE bool topo_parse_u64(const char *text, size_t size, uint64_t *out);

/* Parses "30s", "1.5m", "250ms" or "2h" into milliseconds. A bare number is seconds. */
TOPO_MUST_USE bool topo_parse_duration(const char *text, uint64_t *out_ms);

/* Appends `text` so that it stays on one line and cannot steer a terminal: control characters and
 * malformed bytes become \n, \t or \xNN. */
void topo_append_printable(topo_buf *out, const char *text);

/* Appends `text` as a JSON string, quotes included. Malformed bytes become U+FFFD. */
void topo_append_json_string(topo_buf *out, const char *text);

/* The number of single-character edits between two names, ignoring case, for "did you mean".
 * SIZE_MAX if either has more than 64 bytes. */
size_t topo_edit_distance(const char *a, const char *b);
