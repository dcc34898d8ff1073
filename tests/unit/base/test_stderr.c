#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/stderr.h"
#include "tests/unit/test.h"

#define LINES 40000 /* of 64 bytes, which is more than the queue and a pipe hold */

static void report(uint64_t count) {
    char line[32];
    topo_stderr_write(line, (size_t)snprintf(line, sizeof line, "-%" PRIu64 "\n", count));
}

/* A child writes LINES numbered lines to a pipe, and exits. Returns once it has written them. */
static FILE *flood(int flags, pid_t *child) {
    int output[2], written[2];
    assert_int_equal(pipe(output) | pipe(written) | fflush(NULL), 0);
    *child = fork();
    if (*child == 0) {
        dup2(output[1], STDERR_FILENO);
        fcntl(STDERR_FILENO, F_SETFL, flags);
        topo_stderr_on_drops(report);
        for (int i = 0; i < LINES; i++) {
            char line[65];
            topo_stderr_write(line, (size_t)snprintf(line, sizeof line, "%63d\n", i));
        }
        close(written[1]);
        exit(topo_stderr_dropped() == 0);
    }
    close(output[1]);
    close(written[1]);
    assert_int_equal(read(written[0], &(char){0}, 1), 0);
    close(written[0]);
    return fdopen(output[0], "r");
}

static void assert_ends_well(pid_t child) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

TEST(each_line_arrives_whole_and_in_order_or_is_counted) {
    for (int flags = 0; flags <= O_NONBLOCK; flags += O_NONBLOCK) {
        pid_t child;
        FILE *output = flood(flags, &child);
        long arrived = 0, dropped = 0, last = -1;
        for (char line[128]; fgets(line, sizeof line, output);) {
            long number = strtol(line, NULL, 10);
            if (number < 0) {
                dropped -= number;
                continue;
            }
            assert_true(strlen(line) == 64 && number > last);
            last = number;
            arrived++;
        }
        assert_int_equal(arrived + dropped, LINES);
        assert_ends_well(child);
        fclose(output);
    }
}

TEST(a_process_whose_reader_never_reads_still_exits) {
    pid_t child;
    FILE *output = flood(0, &child);
    assert_ends_well(child);
    fclose(output);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_line_arrives_whole_and_in_order_or_is_counted),
        cmocka_unit_test(a_process_whose_reader_never_reads_still_exits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
