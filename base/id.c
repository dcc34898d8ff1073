#include "base/id.h"

#include <inttypes.h>
#include <stdio.h>
#include <uv.h>

bool topo_random_id(char out[TOPO_ID_SIZE], topo_error *error) {
    uint64_t bits[2];
    int status = uv_random(NULL, NULL, bits, sizeof bits, 0, NULL);
    if (status != 0)
        return topo_fail(error, TOPO_INTERNAL, "no random numbers: %s", uv_strerror(status));
    snprintf(out, TOPO_ID_SIZE, "%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
    return true;
}
