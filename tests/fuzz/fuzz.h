/* What every fuzz target defines. It aborts on a broken invariant, and otherwise returns 0. */
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
