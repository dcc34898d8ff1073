#include "server/http/job_state.h"

/* For so long after a run's end, the hosts present are taken for its own, on their way out. */
#define LEAVING_MS 10000

const char *srv_job_state(const srv_host_counts *job, int64_t now_unix_ms) {
    const Topod__V1__Run *run = job->run;
    bool hung = run && run->outcome == TOPOD__V1__OUTCOME__OUTCOME_HUNG;
    bool gathering = job->present > 0 && !job->ready;
    bool launched_again = gathering && run && now_unix_ms - LEAVING_MS > run->end_unix_ms;
    switch (run ? run->state : TOPOD__V1__RUN_STATE__RUN_STATE_UNSPECIFIED) {
    case TOPOD__V1__RUN_STATE__RUN_STATE_RUNNING:
        return "running";
    case TOPOD__V1__RUN_STATE__RUN_STATE_RESTARTING:
        return hung ? "hung" : "restarting";
    case TOPOD__V1__RUN_STATE__RUN_STATE_FAILED:
        return launched_again ? "waiting" : hung ? "hung" : "failed";
    case TOPOD__V1__RUN_STATE__RUN_STATE_SUCCEEDED:
        return launched_again ? "waiting" : "succeeded";
    default:
        return gathering ? "waiting" : job->present > 0 ? "ready" : "idle";
    }
}

size_t srv_replicas_in(const srv_host_counts *job, Topod__V1__RunState state) {
    size_t count = 0;
    for (size_t i = 0; i < job->replica_count; i++)
        count += job->replicas[i]->state == state;
    return count;
}
