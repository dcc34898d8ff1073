#include "tests/unit/membership/stage.h"

#include <inttypes.h>

#include "server/membership/copy.h"
#include "server/membership/run.h"
#include "server/membership/spares.h"
#include "tests/unit/test.h"
#include "topology/assign.h"

static void *new_message(stage *self, const ProtobufCMessageDescriptor *type) {
    void *message = topo_arena_alloc(&self->arena, type->sizeof_message);
    assert_non_null(message);
    protobuf_c_message_init(type, message);
    return message;
}

Topod__V1__JobSpec *stage_spec(stage *self, uint32_t ranks, const char *hosts, uint32_t devices) {
    Topod__V1__JobSpec *spec = new_message(self, &topod__v1__job_spec__descriptor);
    spec->name = "job";
    spec->parallelism = new_message(self, &topod__v1__parallelism_info__descriptor);
    spec->parallelism->data_parallel_size = ranks;
    if (hosts) {
        Topod__V1__HostGroup *group = new_message(self, &topod__v1__host_group__descriptor);
        group->names = (char *)hosts;
        group->devices_per_host = devices;
        spec->hosts = topo_arena_copy(&self->arena, &group, sizeof group);
        spec->n_hosts = 1;
    }
    return spec;
}

void stage_init(stage *self, uint32_t ranks, const char *hosts, uint32_t devices) {
    *self = (stage){.now_ms = 1};
    srv_roster_init(&self->roster, STAGE_GRACE_MS, self->now_ms);
    stage_set(self, stage_spec(self, ranks, hosts, devices), NULL);
}

void stage_fini(stage *self) {
    srv_roster_fini(&self->roster);
    topo_job_free(self->job);
    topo_arena_fini(&self->arena);
}

void stage_wait(stage *self, uint64_t ms) {
    self->now_ms += ms;
    assert_true(srv_roster_review(&self->roster, self->now_ms, self->now_ms));
}

void stage_set(stage *self, const Topod__V1__JobSpec *spec, const srv_assignment *assignment) {
    topo_error error;
    if (assignment)
        assignment = srv_copy_into(&assignment->base, &self->arena);
    topo_job *job = topo_job_new(spec, assignment, &error);
    if (!job)
        fail_msg("%s", error.message);
    assert_true(srv_roster_set_job(&self->roster, job, self->now_ms));
    topo_job_free(self->job);
    self->job = job;
    self->revision++;
    stage_wait(self, 0);
}

void stage_apply(stage *self, const Topod__V1__JobSpec *spec) {
    srv_assignment *assignment;
    assert_true(topo_assign_carry(self->job->spec, self->job->assignment, spec,
                                  spec->parallelism->data_parallel_size, &self->arena, &assignment,
                                  NULL));
    stage_set(self, spec, assignment);
}

srv_claim_record *stage_claim(stage *self, const char *host, uint32_t devices,
                              const char *location) {
    srv_claim_record *claim = new_message(self, &topod__store__v1__claim__descriptor);
    claim->serial = ++self->serial;
    claim->head_version = 2 * self->revision;
    claim->join_unix_ms = (int64_t)self->now_ms;
    claim->report = new_message(self, &topod__v1__worker_report__descriptor);
    claim->host = new_message(self, &topod__v1__host__descriptor);
    claim->host->name = topo_arena_strdup(&self->arena, host);
    claim->host->process_id = topo_arena_printf(&self->arena, "%" PRIu64, claim->serial);
    claim->host->devices = devices;
    claim->host->location = TOPO_ARENA_NEW(&self->arena, char *, TOPO_MAX_LOCATION);
    char *rest = location ? topo_arena_strdup(&self->arena, location) : NULL;
    while (rest)
        claim->host->location[claim->host->n_location++] = strsep(&rest, ",");
    return claim;
}

static const char *key_of(stage *self, const srv_claim_record *claim) {
    return topo_arena_printf(&self->arena, "%" PRIu64, claim->serial);
}

const srv_claim *stage_publish(stage *self, const srv_claim_record *claim) {
    srv_presence_record record = TOPOD__STORE__V1__PRESENCE__INIT;
    record.claims = (srv_claim_record **)&claim;
    record.n_claims = 1;
    topo_arena arena = {0};
    const srv_presence_record *copy = srv_copy_into(&record.base, &arena);
    const char *key = key_of(self, claim);
    assert_true(srv_roster_put(&self->roster, key, 1, copy, &arena, self->now_ms, NULL));
    stage_wait(self, 0);
    return ((srv_part *)topo_map_gets(&self->roster.parts, key))->claims[0];
}

void stage_withdraw(stage *self, const srv_claim_record *claim) {
    srv_roster_remove(&self->roster, key_of(self, claim), self->now_ms);
    stage_wait(self, 0);
}

srv_claim_record *stage_join(stage *self, const char *host) {
    srv_claim_record *claim = stage_claim(self, host, 1, NULL);
    stage_publish(self, claim);
    return claim;
}

static bool decide_once(stage *self) {
    topo_buf comment = {0};
    const srv_assignment *assignment = srv_spares_assign(&self->roster, &self->arena, &comment);
    topo_buf_fini(&comment);
    if (assignment) {
        stage_set(self, self->job->spec, assignment);
        return true;
    }
    const char *id = topo_arena_printf(&self->arena, "%" PRIu64, ++self->serial);
    srv_run_context context = {self->revision, "", id, (int64_t)self->now_ms};
    const srv_run_record *run = srv_run_advance(&self->roster, &context, &self->arena);
    if (run) {
        srv_roster_set_run(&self->roster, srv_copy_into(&run->base, &self->arena), self->now_ms);
        stage_wait(self, 0);
    }
    return run != NULL;
}

void stage_decide(stage *self) {
    for (int count = 0; decide_once(self); count++)
        assert_true(count < 10);
}

const char *stage_devices(stage *self) {
    const char *list = "";
    for (uint32_t i = 0; self->job->devices.named && i < self->job->devices.count; i++) {
        char name[TOPO_MAX_NAME + 1];
        topo_devices_name(&self->job->devices, i, name);
        list = topo_arena_printf(&self->arena, "%s%s%s", list, i ? " " : "", name);
    }
    return list;
}
