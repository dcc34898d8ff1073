/* simulate SEED          tells the story of one seed
 * simulate FIRST COUNT   plays so many, and names those that break a rule */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "tests/sim/sim.h"

#define MAX_FAILURES 20

int main(int argc, char **argv) {
    uint64_t first, count = 1, failures = 0, played = 0, attempts = 0;
    if (argc < 2 || argc > 3 || !topo_parse_u64(argv[1], strlen(argv[1]), &first) ||
        (argc == 3 && !topo_parse_u64(argv[2], strlen(argv[2]), &count))) {
        fputs("usage: simulate SEED | simulate FIRST COUNT\n", stderr);
        return 2;
    }
    static sim s;
    for (; played < count && failures < MAX_FAILURES; played++) {
        bool kept = sim_play(&s, first + played, argc == 2);
        attempts += s.attempt_count;
        if (kept)
            continue;
        printf("seed %" PRIu64 ": %s\n", first + played, s.verdict);
        failures++;
    }
    printf("%" PRIu64 " seeds from %" PRIu64 " ran %" PRIu64 " attempts, and %" PRIu64 " failed\n",
           played, first, attempts, failures);
    /* The rules are easily kept where nothing runs. */
    return failures || (count >= 100 && attempts < count);
}
