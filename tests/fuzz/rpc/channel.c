/* The client's I/O-free connection, given any bytes from a server to which it has made three calls.
 * The first byte is the size of the pieces in which the rest arrives. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/rpc/pair.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static pair ends;
    static sample_result results[3];
    if (!size)
        return 0;
    if (!pair_init(&ends, (rpc_limits){0}, 100))
        abort();
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &results[0]);
    pair_call(&ends, SAMPLE_COUNT, NOTE(.hold = true), &results[1]);
    pair_call(&ends, SAMPLE_CHAT, NULL, &results[2]);
    ends.deaf = true;

    size_t piece = data[0] ? data[0] : size;
    for (size_t at = 1; at < size; at += piece) {
        rpc_session_feed(&ends.channel.session, data + at, TOPO_MIN(piece, size - at));
        pair_stall(&ends, 1);
    }
    pair_fini(&ends);
    for (size_t i = 0; i < TOPO_COUNT(results); i++)
        if (results[i].done != 1 ||
            !topo_utf8_valid(results[i].message, strlen(results[i].message)))
            abort();
    if (results[0].replies > 1 || (results[0].status.code == TOPO_OK && results[0].replies != 1))
        abort();
    return 0;
}
