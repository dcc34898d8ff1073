/* Element types, as safetensors spells them. Some are smaller than a byte, so sizes are in bits. */
#pragma once

#include <stdint.h>

#include "topology/report.h"

/* 16 for "BF16". 0 for the empty name and for an unknown one. */
uint32_t topo_dtype_bits(const char *name);

/* The known name that `name` was probably meant to be ("BF16" for "bfloat16"), or NULL. */
const char *topo_dtype_nearest(const char *name);

/* The bytes of so many elements, rounded up; UINT64_MAX if they are more. */
uint64_t topo_dtype_bytes(uint32_t bits, uint64_t elements);

/* The bits of a dtype in a spec, where it may be empty. One that is unknown is reported. */
uint8_t topo_dtype_check(const char *name, const char *subject, topo_report *report);
