/* The server's I/O-free connection, given any bytes after a client's preface.
 *
 * The first byte is the size of the pieces in which the rest arrives. The second has a bit for each
 * of: the client does not read, time passes, the server drains, the limits are small.
 */
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"
#include "tests/unit/rpc/pair.h"

enum {
    DEAF = 1,
    SLOW = 2,
    DRAINING = 4,
    CRAMPED = 8
};

/* The sample server sends as much as it is asked to. */
#define PULLS_A_PIECE 4

static void serve(pair *ends, uint8_t mode) {
    rpc_session *session = &ends->connection.session;
    topo_buf out = {0};
    for (int i = 0; i < PULLS_A_PIECE; i++) {
        rpc_session_run(session);
        topo_buf_truncate(&out, 0);
        if (!(mode & DEAF))
            rpc_session_pull(session, &out);
    }
    topo_buf_fini(&out);
    if (ends->server.held)
        rpc_call_keep_alive(ends->server.held, 50);
    if (mode & SLOW)
        pair_stall(ends, 10);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static pair ends;
    if (size < 2)
        return 0;
    size_t piece = data[0] ? data[0] : size;
    uint8_t mode = data[1];
    rpc_limits cramped = {3, 400, 100000, 200000, 100, 100};
    if (!pair_init(&ends, mode & CRAMPED ? cramped : (rpc_limits){.max_server_bytes = 8 << 20}, 0))
        abort();
    pair_run(&ends);
    ends.deaf = ends.mute = true;

    rpc_session *session = &ends.connection.session;
    for (size_t at = 2; at < size && !rpc_session_is_over(session); at += piece) {
        rpc_session_feed(session, data + at, TOPO_MIN(piece, size - at));
        if (mode & DRAINING && at > size / 2)
            rpc_connection_drain(&ends.connection);
        serve(&ends, mode);
        if (ends.service.engine.held > ends.service.engine.max_held)
            abort();
    }
    pair_fini(&ends);
    if (ends.server.done_after_begin != ends.server.begun || session->held || session->queued ||
        ends.service.engine.held || ends.service.engine.timers.first)
        abort();
    return 0;
}
