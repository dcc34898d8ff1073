#include "tests/fuzz/hang/judge.h"

#include <stdlib.h>
#include <string.h>

#include "server/membership/core/hang/hang.h"

static const Topod__V1__Progress *progress_of(const void *context, uint32_t node_rank) {
    return ((const Topod__V1__Progress *const *)context)[node_rank];
}

static const topo_job *the_job(void) {
    static Topod__V1__ParallelismInfo sizes = TOPOD__V1__PARALLELISM_INFO__INIT;
    static Topod__V1__HostGroup hosts = TOPOD__V1__HOST_GROUP__INIT, *groups[] = {&hosts};
    static Topod__V1__JobSpec spec = TOPOD__V1__JOB_SPEC__INIT;
    static topo_job *job;
    sizes.tensor_parallel_size = 4;
    sizes.data_parallel_size = 2;
    hosts.names = "a,b";
    hosts.devices_per_host = 4;
    spec.name = "job";
    spec.parallelism = &sizes;
    spec.hosts = groups;
    spec.n_hosts = 1;
    return job ? job : (job = topo_job_new(&spec, NULL, NULL));
}

static bool is_sound(const Topod__V1__Hang *hang) {
    bool sound = strlen(hang->summary) <= 512 &&
                 (hang->n_ranks == 0) == (hang->kind == TOPOD__V1__HANG__KIND__KIND_STUCK);
    for (const char *at = hang->summary; *at; at++)
        sound &= *at >= ' ' && *at <= '~';
    for (size_t i = 0; i < hang->n_ranks; i++)
        sound &= hang->ranks[i] < 8;
    return sound;
}

void fuzz_judge(const Topod__V1__Progress *hosts[2]) {
    srv_hang_world world = {.job = the_job(), .progress_of = progress_of, .context = hosts};
    topo_arena arena = {0};
    for (int failed = 0; failed < 2; failed++) {
        const Topod__V1__Hang *hang = srv_hang_find(&world, failed, &arena);
        bool suspected =
            srv_hang_suspected(hosts[0], failed) || srv_hang_suspected(hosts[1], failed);
        if (hang && !(suspected && is_sound(hang)))
            abort();
    }
    const Topod__V1__Straggler *straggler = srv_straggler_find(&world, &arena);
    if (straggler && straggler->rank >= 8)
        abort();
    topo_arena_fini(&arena);
}
