/* Whatever a host says, if it passes the daemon's check, gives a sound verdict or none. */
#include "rpc/decode.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/hang/judge.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    topo_arena arena = {0};
    const Topod__V1__Progress *progress =
        rpc_decode(&topod__v1__progress__descriptor, NULL, data, size, &arena, NULL);
    if (progress && topo_progress_check(progress, NULL)) {
        fuzz_judge((const Topod__V1__Progress *[]){progress, progress});
        fuzz_judge((const Topod__V1__Progress *[]){progress, NULL});
    }
    topo_arena_fini(&arena);
    return 0;
}
