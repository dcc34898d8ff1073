#include "base/clock.h"

#include <stdio.h>
#include <time.h>

uint64_t topo_monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t topo_monotonic_ms(void) {
    return topo_monotonic_ns() / 1000000;
}

int64_t topo_unix_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void topo_format_timestamp(int64_t unix_ms, char out[TOPO_TIMESTAMP_SIZE]) {
    time_t seconds = (time_t)(unix_ms / 1000);
    struct tm parts;
    char whole[sizeof "2026-01-31T23:59:59"];
    if (unix_ms >= 0 && gmtime_r(&seconds, &parts) &&
        strftime(whole, sizeof whole, "%FT%T", &parts))
        snprintf(out, TOPO_TIMESTAMP_SIZE, "%s.%03uZ", whole, (unsigned)((uint64_t)unix_ms % 1000));
    else
        snprintf(out, TOPO_TIMESTAMP_SIZE, "?");
}
