/* topod.v1.AdminService. */
#include "server/api/admin.h"

#include <inttypes.h>

#include "server/api/api.h"
#include "server/calls/query.h"
#include "server/jobs/change.h"

/* A reply with a larger spec is encoded in the pool. */
#define SMALL_SPEC ((size_t)64 << 10)

static void submit(srv_request *request, srv_change *change, srv_changed_fn changed) {
    change->updated_by = srv_caller_name(&request->caller);
    change->peer = request->peer;
    topo_error error;
    if (!srv_change_submit(request->jobs, change, changed, request, &error))
        srv_request_fail(request, &error);
}

static bool is_large(const srv_snapshot *snapshot) {
    return snapshot->revision->record->spec.len > SMALL_SPEC;
}

/* It lies in the arena and in the result's snapshot. NULL without memory. */
static ProtobufCMessage *describe_change(const srv_change_result *result, topo_arena *arena) {
    Topod__V1__Job job = srv_snapshot_describe(result->snapshot);
    Topod__V1__ApplyJobResponse reply = TOPOD__V1__APPLY_JOB_RESPONSE__INIT;
    reply.job = topo_arena_copy(arena, &job, sizeof job);
    reply.changed = result->changed;
    reply.n_warnings = result->warning ? 1 : result->snapshot->job->warning_count;
    reply.warnings = result->warning
                         ? topo_arena_copy(arena, &result->warning, sizeof result->warning)
                         : result->snapshot->job->warnings;
    if (result->movement)
        reply.movement = topo_arena_copy(arena, result->movement, sizeof *result->movement);
    reply.disturbs = topo_arena_strdup(arena, result->disturbs);
    return arena->failed ? NULL : topo_arena_copy(arena, &reply, sizeof reply);
}

/* For RollbackJob too, whose response has the same fields under the same numbers. */
static void on_applied(void *arg, const srv_change_result *result, const topo_error *error) {
    srv_request *request = arg;
    topo_error no_memory;
    const ProtobufCMessage *reply = error ? NULL : describe_change(result, &request->arena);
    if (!reply) {
        topo_fail_memory(&no_memory);
        srv_request_fail(request, error ? error : &no_memory);
    } else if (is_large(result->snapshot)) {
        srv_request_reply_large(request, reply, result->snapshot);
    } else {
        srv_request_reply(request, reply);
    }
}

static void refuse_missing(srv_request *request, const char *message) {
    topo_error error;
    topo_error_set(&error, TOPO_INVALID_ARGUMENT, "%s", message);
    srv_request_fail(request, &error);
}

static void apply_job(srv_request *request) {
    const Topod__V1__ApplyJobRequest *in = request->message;
    if (!in->spec) {
        refuse_missing(request, "spec is missing; give a JobSpec with at least a name");
        return;
    }
    srv_change change = {
        .kind = SRV_CHANGE_APPLY,
        .job = in->spec->name,
        .spec = in->spec,
        .expected_revision = in->expected_revision,
        .create_only = in->create_only,
        .dry_run = in->dry_run,
        .force = in->force,
        .comment = in->comment,
        .request_id = in->request_id,
    };
    submit(request, &change, on_applied);
}

static void rollback_job(srv_request *request) {
    const Topod__V1__RollbackJobRequest *in = request->message;
    if (!in->revision) {
        refuse_missing(
            request,
            "revision is missing; name the one to go back to (`topoctl history` lists them)");
        return;
    }
    srv_change change = {
        .kind = SRV_CHANGE_ROLLBACK,
        .job = in->job,
        .source_revision = in->revision,
        .expected_revision = in->expected_revision,
        .dry_run = in->dry_run,
        .force = in->force,
        .comment = *in->comment ? in->comment
                                : topo_arena_printf(&request->arena,
                                                    "rollback to revision %" PRIu64, in->revision),
        .request_id = in->request_id,
    };
    submit(request, &change, on_applied);
}

static void on_deleted(void *request, const srv_change_result *result, const topo_error *error) {
    (void)result;
    Topod__V1__DeleteJobResponse reply = TOPOD__V1__DELETE_JOB_RESPONSE__INIT;
    if (error)
        srv_request_fail(request, error);
    else
        srv_request_reply(request, &reply.base);
}

static void delete_job(srv_request *request) {
    const Topod__V1__DeleteJobRequest *in = request->message;
    srv_change change = {
        .kind = SRV_CHANGE_DELETE,
        .job = in->job,
        .expected_revision = in->expected_revision,
        .force = in->force,
        .request_id = in->request_id,
    };
    submit(request, &change, on_deleted);
}

static bool get_job_target(const void *request, srv_target *target, topo_error *error) {
    (void)error;
    static const Topod__V1__Freshness newest = {.newest = true};
    const Topod__V1__GetJobRequest *in = request;
    *target = (srv_target){.job = in->job, .revision = in->revision, .freshness = &newest};
    return true;
}

static const ProtobufCMessage *get_job(srv_query *query, topo_error *error) {
    if (!query->slow && is_large(query->snapshot)) {
        query->slow = true;
        return NULL;
    }
    Topod__V1__GetJobResponse *reply = TOPO_ARENA_NEW(query->arena, Topod__V1__GetJobResponse, 1);
    Topod__V1__Job *job = TOPO_ARENA_NEW(query->arena, Topod__V1__Job, 1);
    if (!reply || !job) {
        topo_fail_memory(error);
        return NULL;
    }
    *job = srv_snapshot_describe(query->snapshot);
    topod__v1__get_job_response__init(reply);
    reply->job = job;
    return &reply->base;
}

#define PATH "/topod.v1.AdminService/"

static const srv_method methods[] = {
    {
        .path = PATH "ApplyJob",
        .input = &topod__v1__apply_job_request__descriptor,
        .strict = &topod__v1__job_spec__descriptor,
        .max_request = RPC_MAX_MESSAGE,
        .role = SRV_ROLE_OPERATOR,
        .job_field = "spec.name",
        .request = apply_job,
    },
    {
        .path = PATH "GetJob",
        .input = &topod__v1__get_job_request__descriptor,
        .role = SRV_ROLE_READER,
        .query = &(const srv_query_method){get_job_target, get_job},
    },
    {
        .path = PATH "ListJobs",
        .input = &topod__v1__list_jobs_request__descriptor,
        .role = SRV_ROLE_READER,
        .job_field = SRV_NO_JOB,
        .request = srv_list_jobs,
    },
    {
        .path = PATH "DeleteJob",
        .input = &topod__v1__delete_job_request__descriptor,
        .role = SRV_ROLE_OPERATOR,
        .request = delete_job,
    },
    {
        .path = PATH "ListRevisions",
        .input = &topod__v1__list_revisions_request__descriptor,
        .role = SRV_ROLE_READER,
        .request = srv_list_revisions,
    },
    {
        .path = PATH "RollbackJob",
        .input = &topod__v1__rollback_job_request__descriptor,
        .role = SRV_ROLE_OPERATOR,
        .request = rollback_job,
    },
    {
        .path = PATH "Backup",
        .shape = RPC_SERVER_STREAM,
        .input = &topod__v1__backup_request__descriptor,
        .role = SRV_ROLE_OPERATOR,
        .job_field = SRV_NO_JOB,
        .handler = &srv_backup_handler,
    },
    {
        .path = PATH "RestoreJob",
        .shape = RPC_CLIENT_STREAM,
        .input = &topod__v1__restore_job_request__descriptor,
        .max_request = SRV_BACKUP_PIECE + 1024,
        .role = SRV_ROLE_OPERATOR,
        .job_field = "entry.job",
        .handler = &srv_restore_handler,
    },
};

const srv_service srv_admin_service = {"topod.v1.AdminService", methods, TOPO_COUNT(methods)};
