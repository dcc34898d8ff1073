/* Membership for a daemon that no host has joined. */
#include "server/membership/membership.h"

#include <stdlib.h>

#include "server/service.h"

struct srv_membership {
    srv_core *core;
};

const srv_service srv_membership_service = {"topod.v1.MembershipService", NULL, 0};

#pragma GCC diagnostic ignored "-Wunused-parameter"

srv_membership *srv_membership_new(srv_core *core, const srv_membership_options *options,
                                   topo_error *error) {
    return calloc(1, sizeof(srv_membership));
}
void srv_membership_drain(srv_membership *membership) {
}
void srv_membership_free(srv_membership *membership) {
    free(membership);
}
bool srv_membership_feed(srv_membership *membership, const store_batch *batch, topo_error *error) {
    return true;
}
void srv_membership_store_health(srv_membership *membership, const store_health *health) {
}
void srv_membership_job_changed(srv_membership *membership, const char *job) {
}
bool srv_membership_describe_present(srv_membership *membership, const char *job, topo_buf *out) {
    return false;
}
uint64_t srv_membership_running_revision(srv_membership *membership, const char *job) {
    return 0;
}
bool srv_assignment_carry(const Topod__V1__JobSpec *old_spec,
                          const Topod__Store__V1__Assignment *old_assignment,
                          const Topod__V1__JobSpec *spec, uint32_t rank_count, topo_arena *arena,
                          Topod__Store__V1__Assignment **out, topo_error *error) {
    *out = NULL;
    return true;
}
srv_host_counts srv_membership_counts(srv_membership *membership, const char *job) {
    return (srv_host_counts){0};
}
Topod__V1__GetStatusResponse *srv_membership_status(srv_membership *membership, const char *job,
                                                    topo_arena *arena, topo_error *error) {
    topo_error_set(error, TOPO_UNIMPLEMENTED, "membership is not built yet");
    return NULL;
}
