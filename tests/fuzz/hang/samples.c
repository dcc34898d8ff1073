/* Whatever workers send, what their host makes of it passes the daemon's check.
 *
 * The input is a series of: a byte of tenths of a second, a byte of size, and a datagram. */
#include <stdlib.h>

#include "client/cli/launch/progress/tracker.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/hang/judge.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cli_tracker *tracker = cli_tracker_new((uint32_t[]){0, 1, 2, 3}, 4, 2000, 0);
    uint64_t now_ms = 0;
    for (size_t at = 0, length; at + 2 <= size; at += 2 + length) {
        now_ms += (uint64_t)100 * data[at];
        length = TOPO_MIN(data[at + 1], size - at - 2);
        topo_arena arena = {0};
        cli_tracker_take(tracker, data + at + 2, length, now_ms, &arena, NULL);
        topo_arena_fini(&arena);
        if (!cli_tracker_tick(tracker, now_ms))
            continue;
        const Topod__V1__Progress *progress = cli_tracker_progress(tracker);
        if (!topo_progress_check(progress, NULL))
            abort();
        fuzz_judge((const Topod__V1__Progress *[]){progress, progress});
    }
    cli_tracker_free(tracker);
    return 0;
}
