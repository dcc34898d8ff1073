/* How many CPUs this process may use. libuv counts the affinity mask, and ignores cgroups. */
#pragma once

#include <stdint.h>

/* The smallest quota, rounded up to whole CPUs, of the cgroups that the file `membership` names (as
 * /proc/self/cgroup does) and their parents, under the mount point `root`. UINT64_MAX for none. */
uint64_t srv_cgroup_cpus(const char *membership, const char *root);

/* At least 1. */
uint64_t srv_available_cpus(void);
