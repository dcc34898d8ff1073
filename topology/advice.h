/* The way out of a refusal: the nearest sizes under which the whole spec would work. */
#pragma once

#include "base/buf.h"
#include "topod/v1/job.pb-c.h"

/* The most bytes that topo_advise appends. */
#define TOPO_ADVICE_MAX 340

/* Appends one line, such as "tp 1, 2 or 4 would work", or nothing if other sizes would not help.
 * `device_count` bounds the ranks; 0 does not. It tries sizes until a fixed budget is spent. */
void topo_advise(const Topod__V1__JobSpec *spec, uint32_t device_count, topo_buf *out);
