/* The membership core, given any Join requests and any records in its store.
 *
 * The first byte chooses the job. Events follow: a byte for what and to whom, a byte of size, and
 * so many bytes of protobuf. */
#include <stdlib.h>

#include "rpc/decode.h"
#include "server/membership/core/members.h"
#include "server/membership/core/requests.h"

#define STREAMS 4
#define MAX_EVENTS 32

typedef struct {
    srv_session *session;
    bool closed;
} stream;

typedef struct {
    srv_record records[SRV_MAX_WRITES];
    size_t count;
} commit;

static struct rig {
    srv_members *members;
    srv_time now;
    topo_arena arena;
    uint64_t version;
    commit presence, runs;
    stream streams[STREAMS];
} rig;

static bool send_reply(void *to, const Topod__V1__JoinResponse *reply) {
    if (((stream *)to)->closed || !protobuf_c_message_check(&reply->base))
        abort();
    return true;
}

static void end(void *arg, const topo_error *error, bool refused) {
    (void)error, (void)refused;
    *(stream *)arg = (stream){0};
}

static bool keep(commit *kept, const srv_record *records, size_t count) {
    for (kept->count = 0; kept->count < count; records++) {
        const void *value =
            records->value ? topo_arena_copy(&rig.arena, records->value, records->size) : NULL;
        kept->records[kept->count++] = (srv_record){topo_arena_strdup(&rig.arena, records->key),
                                                    value, records->size, ++rig.version};
    }
    return true;
}

static uint64_t heard_ms(void *arg) {
    (void)arg;
    return rig.now.ms;
}

static bool publish(void *user, const srv_record *records, size_t count) {
    (void)user;
    return keep(&rig.presence, records, count);
}

static bool write_runs(void *user, const srv_record *records, size_t count) {
    (void)user;
    return keep(&rig.runs, records, count);
}

/* The job stays as it is, but what was asked for must be a job too. */
static bool assign(void *job, const srv_assignment *assignment, const char *comment) {
    topo_job *next = topo_job_new(((topo_job *)job)->spec, assignment, NULL);
    if (!next || !*comment)
        abort();
    topo_job_free(next);
    return false;
}

static bool announce(void *user, uint64_t revision, uint64_t digest,
                     const Topod__V1__WatchResponse *state) {
    (void)user, (void)revision, (void)digest;
    if (!protobuf_c_message_check(&state->base))
        abort();
    return true;
}

static void log_event(void *user, topo_log_level level, const char *message,
                      const topo_log_field *fields, size_t count) {
    (void)user, (void)level, (void)message, (void)fields, (void)count;
}

/* What the core has written, it can read. */
static void feed(commit *written, void (*answer)(srv_members *, const topo_error *, srv_time)) {
    for (size_t i = 0; i < written->count; i++) {
        if (!srv_members_take(rig.members, &written->records[i], rig.now, NULL))
            abort();
    }
    if (written->count)
        answer(rig.members, NULL, rig.now);
    written->count = 0;
}

static void pass(uint64_t steps, uint64_t each_ms) {
    while (steps--) {
        rig.now = (srv_time){rig.now.ms + each_ms, rig.now.unix_ms + (int64_t)each_ms};
        srv_members_step(rig.members, rig.now);
        feed(&rig.presence, srv_members_published);
        feed(&rig.runs, srv_members_decided);
    }
}

static void request(stream *from, const uint8_t *data, size_t size) {
    topo_error error;
    Topod__V1__JoinRequest *got =
        rpc_decode(&topod__v1__join_request__descriptor, NULL, data, size, &rig.arena, &error);
    if (!got || from->closed || !srv_check_join(got, !from->session, &error))
        return;
    Topod__V1__JoinRequest *reports = srv_has_reports(got) ? srv_copy_reports(got) : NULL;
    if (!from->session)
        from->session = srv_members_join(rig.members, from, got->host, reports, rig.now, &error);
    else if (reports)
        srv_members_report(rig.members, from->session, reports);
}

static void happen(uint8_t what, const uint8_t *data, size_t size) {
    static const char *const keys[STREAMS] = {SRV_RUN_PREFIX "job", SRV_RUN_PREFIX "job/0",
                                              SRV_RUN_PREFIX "job/7",
                                              SRV_PRESENCE_PREFIX "job/other/2"};
    stream *to = &rig.streams[what % STREAMS];
    switch (what / STREAMS % 4) {
    case 0:
        request(to, data, size);
        break;
    case 1:
        if (to->session && !to->closed) {
            to->closed = true;
            srv_members_leave(rig.members, to->session, size % 2);
        }
        break;
    case 2:
        (void)!srv_members_take(
            rig.members,
            &(srv_record){keys[what % STREAMS], size ? data : NULL, size, ++rig.version}, rig.now,
            NULL);
        break;
    default:
        pass(12, 1000);
    }
    pass(4, 10);
}

static topo_job *make_job(uint8_t kind) {
    static Topod__V1__ParallelismInfo sizes = TOPOD__V1__PARALLELISM_INFO__INIT;
    static Topod__V1__HostGroup hosts = TOPOD__V1__HOST_GROUP__INIT, *groups[] = {&hosts};
    static Topod__V1__JobSpec spec = TOPOD__V1__JOB_SPEC__INIT;
    sizes.data_parallel_size = 2;
    hosts.names = "a,b,c";
    hosts.devices_per_host = 1;
    spec.name = "job";
    spec.parallelism = &sizes;
    spec.hosts = groups;
    spec.n_hosts = kind & 1;
    spec.independent_replicas = (kind & 6) == 2;
    spec.min_dp = (kind & 6) == 4;
    return topo_job_new(&spec, NULL, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const srv_members_effects effects = {send_reply, end,  heard_ms, publish,  write_runs,
                                                assign,     NULL, announce, log_event};
    topo_job *job = make_job(size ? data[0] : 0);
    rig = (struct rig){.now = {1000, 1700000000000}};
    rig.members = srv_members_new(
        &(srv_members_config){&effects, job, "job", "own", false, 15000, 5000}, rig.now);
    srv_members_set_store(rig.members, NULL, 1, rig.now);
    srv_members_set_job(rig.members, &(srv_job_view){SRV_JOB_READY, 1, 1, 1, job, "", 1}, rig.now);
    size_t events = 0;
    for (size_t at = 1; at + 2 <= size && events++ < MAX_EVENTS; at += 2u + data[at + 1])
        happen(data[at], data + at + 2, TOPO_MIN(data[at + 1], size - at - 2));
    if (!srv_members_refresh(rig.members, rig.now) ||
        !protobuf_c_message_check(&srv_members_status(rig.members, &rig.arena)->base) ||
        !protobuf_c_message_check(&srv_members_runs(rig.members, &rig.arena)->base))
        abort();
    srv_members_free(rig.members);
    topo_arena_fini(&rig.arena);
    topo_job_free(job);
    return 0;
}
