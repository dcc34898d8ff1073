/* Prints the milliseconds of CPU that one verdict takes, when every rank of a job has stalled.
 *
 *   verdict DP        the job has tp 8, pp 16 and so many replicas, on hosts of 8
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "tests/unit/hang/cluster.h"

int main(int argc, char **argv) {
    uint32_t dp = argc == 2 ? (uint32_t)strtoul(argv[1], NULL, 10) : 0, culprit = 128 * dp - 3;
    if (dp < 2)
        return fputs("usage: verdict DP\n", stderr), EXIT_FAILURE;
    cluster all;
    cluster_init(&all, vllm_spec(8, 16, dp), 8);
    const char *const step[] = {"tp", "pp", "tp", "dp"};
    cluster_run(&all, step, TOPO_COUNT(step), culprit, 0, TIMEOUT_MS);

    clock_t start = clock();
    const Topod__V1__Hang *hang = cluster_verdict(&all, false);
    double ms = 1e3 * (double)(clock() - start) / CLOCKS_PER_SEC;
    if (!hang || hang->n_ranks != 1 || hang->ranks[0] != culprit)
        return fputs("verdict: the wrong rank is blamed\n", stderr), EXIT_FAILURE;
    printf("%f\n", ms);
    cluster_fini(&all);
    return EXIT_SUCCESS;
}
