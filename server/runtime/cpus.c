#include "server/runtime/cpus.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

#define FILE_MAX 65536

/* The number that is word `index` of a file; 0 if it is none, such as "max" or "-1". */
static uint64_t read_number(const char *folder, const char *name, int index) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    topo_buf text = {0};
    if (!topo_read_file(path, FILE_MAX, &text, NULL))
        return 0;
    const char *word = text.data;
    for (; index && strchr(word, ' '); index--)
        word = strchr(word, ' ') + 1;
    uint64_t number;
    bool ok = topo_parse_u64(word, strcspn(word, " \n"), &number);
    topo_buf_fini(&text);
    return ok ? number : 0;
}

static uint64_t quota_of(const char *folder, bool unified) {
    uint64_t quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    uint64_t period = read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    return quota && period ? (quota - 1) / period + 1 : UINT64_MAX;
}

/* `line` is "ID:CONTROLLERS:PATH", with no controllers in cgroup v2. */
static uint64_t quota_of_line(char *line, const char *root) {
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    if (!line || (*controllers && !strstr(controllers, "cpu")))
        return UINT64_MAX;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, line);
    uint64_t least = UINT64_MAX;
    while (strlen(folder) > strlen(root)) {
        uint64_t quota = quota_of(folder, !*controllers);
        least = TOPO_MIN(least, quota);
        *strrchr(folder, '/') = '\0';
    }
    return least;
}

uint64_t srv_cgroup_cpus(const char *membership, const char *root) {
    topo_buf text = {0};
    uint64_t least = UINT64_MAX;
    if (!topo_read_file(membership, FILE_MAX, &text, NULL))
        return least;
    for (char *rest = text.data; rest;) {
        uint64_t quota = quota_of_line(strsep(&rest, "\n"), root);
        least = TOPO_MIN(least, quota);
    }
    topo_buf_fini(&text);
    return least;
}

uint64_t srv_available_cpus(void) {
    uint64_t quota = srv_cgroup_cpus("/proc/self/cgroup", "/sys/fs/cgroup");
    cpu_set_t allowed[8]; /* for the 8,192 CPUs that a kernel can have */
    uint64_t affinity = sched_getaffinity(0, sizeof allowed, allowed) == 0
                            ? (uint64_t)CPU_COUNT_S(sizeof allowed, allowed)
                            : 1;
    return TOPO_MIN(quota, affinity);
}
