#include "server/jobs/jobs.h"

#include <stdlib.h>

#include "server/jobs/registry.h"
#include "server/jobs/view.h"

bool srv_jobs_init(srv_jobs *jobs, srv_runtime *runtime, srv_storage *storage,
                   const srv_job_limits *limits, topo_error *error) {
    *jobs = (srv_jobs){.runtime = runtime,
                       .storage = storage,
                       .limits = *limits,
                       .views = calloc(runtime->loop_count, sizeof *jobs->views),
                       .registry = srv_registry_new(jobs)};
    return (jobs->views && jobs->registry) || topo_fail_memory(error);
}

void srv_jobs_fini(srv_jobs *jobs) {
    for (size_t i = 0; jobs->views && i < jobs->runtime->loop_count; i++)
        srv_views_fini(&jobs->views[i]);
    free(jobs->views);
    srv_registry_free(jobs->registry);
    topo_map_fini(&jobs->changing);
}
