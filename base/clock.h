/* The two clocks. Code that can be given the time takes it as an argument instead. */
#pragma once

#include <stdint.h>

/* For deadlines and durations. Never goes back. */
uint64_t topo_monotonic_ns(void);
uint64_t topo_monotonic_ms(void);

/* For people and records. */
int64_t topo_unix_ms(void);

#define TOPO_TIMESTAMP_SIZE sizeof "2026-01-31T23:59:59.999Z"

/* Writes `unix_ms` in RFC 3339's form, in UTC. A time that it cannot show becomes "?". */
void topo_format_timestamp(int64_t unix_ms, char out[TOPO_TIMESTAMP_SIZE]);
