#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Reads `data` as a spec file. Aborts if a refusal names no line, or if what is accepted does not
 * come back the same from each form that topoctl writes. */
void fuzz_spec_file(const uint8_t *data, size_t size, bool only_json);
