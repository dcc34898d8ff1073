#include "server/membership/core/announce.h"

#include <inttypes.h>
#include <stdio.h>

/* That of a state is odd. */
#define DIGEST_OF_GONE 2

static bool announce(srv_members *members, uint64_t digest, const Topod__V1__WatchResponse *state) {
    if (digest != members->announced &&
        !members->config.effects->announce(members->config.user, members->view.revision, digest,
                                           state))
        return false;
    members->announced = digest;
    return true;
}

static uint64_t digest_run(uint64_t seed, const srv_run *run) {
    uint64_t facts[] = {run->state, run->attempt};
    return topo_hash(topo_hash(seed, facts, sizeof facts), run->id, strlen(run->id));
}

static bool announce_state(srv_members *members) {
    Topod__V1__WatchResponse state = TOPOD__V1__WATCH_RESPONSE__INIT;
    state.job = (char *)members->config.job;
    state.revision = members->view.revision;
    state.rank_count = members->job->layout.rank_count;
    state.ready = members->found.ready;
    state.run = &members->found.run;
    state.replicas = members->found.replicas;
    state.n_replicas = members->found.replica_count;
    uint64_t digest = digest_run(members->view.digest + members->found.ready, state.run);
    for (size_t i = 0; i < state.n_replicas; i++)
        digest = digest_run(digest, state.replicas[i]);
    digest |= 1;
    char token[SRV_TOKEN_SIZE];
    snprintf(token, sizeof token, "%016" PRIx64, digest);
    state.resume_token = token;
    return announce(members, digest, &state);
}

void srv_announce(srv_members *members) {
    bool gone = members->view.state == SRV_JOB_DELETED || members->view.state == SRV_JOB_UNKNOWN;
    if (!(gone ? announce(members, DIGEST_OF_GONE, NULL) : announce_state(members)))
        srv_wake_at(members, members->now.ms + SRV_RETRY_MS);
}

void srv_members_remind(srv_members *members) {
    members->announced = 0;
    srv_wake_at(members, 0);
}
