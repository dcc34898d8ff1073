#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/runtime/cpus.h"
#include "tests/unit/test.h"

static void put(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

TEST(the_smallest_quota_on_the_way_to_the_root_counts) {
    assert_int_equal(mkdir("pod", 0700) | mkdir("pod/box", 0700), 0);
    put("self", "0::/pod/box\n");
    put("pod/box/cpu.max", "max 100000\n");
    assert_int_equal(srv_cgroup_cpus("self", "."), UINT64_MAX);
    put("pod/cpu.max", "250000 100000\n");
    assert_int_equal(srv_cgroup_cpus("self", "."), 3);
    put("cpu.max", "50000 100000\n");
    assert_int_equal(srv_cgroup_cpus("self", "."), 1);
}

TEST(the_first_version_of_cgroups_is_read_too) {
    assert_int_equal(mkdir("cpu,cpuacct", 0700), 0);
    put("self", "5:memory:/elsewhere\n4:cpu,cpuacct:/not/mounted/here\n");
    put("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(srv_cgroup_cpus("self", "."), UINT64_MAX);
    put("cpu,cpuacct/cpu.cfs_quota_us", "400000\n");
    assert_int_equal(srv_cgroup_cpus("self", "."), 4);
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_smallest_quota_on_the_way_to_the_root_counts),
        cmocka_unit_test(the_first_version_of_cgroups_is_read_too),
    };
    char folder[] = "/tmp/topod-test-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return 1;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return nftw(folder, remove_one, 8, FTW_DEPTH | FTW_PHYS) != 0 || failed;
}
