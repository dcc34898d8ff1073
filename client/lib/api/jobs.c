/* topod.h's calls for operators: jobs, their history, and backups. */
#include "client/lib/api/call.h"
#include "topod/v1/admin_service.pb-c.h"

const topod_applied *topod_apply_job(topod_client *client, const topod_job_spec *spec,
                                     const topod_change *change, topod_error *error) {
    Topod__V1__ApplyJobRequest request = TOPOD__V1__APPLY_JOB_REQUEST__INIT;
    api_call call;
    if (api_begin(&call, client) && api_fill(&call, &api_change, change, &request.base) &&
        (request.spec = api_to_message(&api_job_spec, spec, &call.arena, &call.error)))
        api_exchange(&call, &request.base, &api_applied);
    return api_end(&call, error);
}

const topod_applied *topod_rollback_job(topod_client *client, const char *job, uint64_t revision,
                                        const topod_change *change, topod_error *error) {
    Topod__V1__RollbackJobRequest request = TOPOD__V1__ROLLBACK_JOB_REQUEST__INIT;
    request.job = api_text(job);
    request.revision = revision;
    api_call call;
    if (api_begin(&call, client) && api_fill(&call, &api_change, change, &request.base))
        api_exchange(&call, &request.base, &api_applied);
    return api_end(&call, error);
}

bool topod_delete_job(topod_client *client, const char *job, const topod_change *change,
                      topod_error *error) {
    Topod__V1__DeleteJobRequest request = TOPOD__V1__DELETE_JOB_REQUEST__INIT;
    request.job = api_text(job);
    api_call call;
    bool ok = api_begin(&call, client) && api_fill(&call, &api_change, change, &request.base) &&
              api_send(&call, &request.base);
    return api_finish(&call, ok, error);
}

/* For a part that every reply of its type has. */
static bool require(api_call *call, const void *part, const char *name) {
    return part || topo_fail(&call->error, TOPO_INTERNAL, "the daemon's reply has no %s", name);
}

const topod_job *topod_get_job(topod_client *client, const char *job, uint64_t revision,
                               topod_error *error) {
    Topod__V1__GetJobRequest request = TOPOD__V1__GET_JOB_REQUEST__INIT;
    request.job = api_text(job);
    request.revision = revision;
    api_call call;
    const Topod__V1__GetJobResponse *reply =
        api_begin(&call, client) ? api_send(&call, &request.base) : NULL;
    if (reply && require(&call, reply->job, "job"))
        api_set_result(&call, &api_job, &reply->job->base);
    return api_end(&call, error);
}

const topod_jobs *topod_list_jobs(topod_client *client, topod_error *error) {
    Topod__V1__ListJobsRequest request = TOPOD__V1__LIST_JOBS_REQUEST__INIT;
    return api_plain(client, &request.base, &api_jobs, error);
}

const topod_jobs *topod_list_revisions(topod_client *client, const char *job, topod_error *error) {
    Topod__V1__ListRevisionsRequest request = TOPOD__V1__LIST_REVISIONS_REQUEST__INIT;
    request.job = api_text(job);
    return api_plain(client, &request.base, &api_revisions, error);
}

/* The stream's next event, for which the client's time-out passing is a failure. */
static client_event receive(api_call *call, client_stream *stream, void **reply) {
    uint64_t timeout_ms = client_timeout_ms(call->client);
    client_event event = client_stream_next(stream, timeout_ms, &call->arena, reply, &call->error);
    if (event != CLIENT_IDLE)
        return event;
    topo_error_set(&call->error, TOPO_DEADLINE_EXCEEDED, "topod at %s sent nothing for %gs",
                   client_server(call->client), (double)timeout_ms / 1e3);
    return CLIENT_FAILED;
}

static bool read_backup(api_call *call, client_stream *stream, topod_backup_fn each, void *user) {
    for (;; topo_arena_fini(&call->arena)) {
        void *message;
        client_event event = receive(call, stream, &message);
        if (event != CLIENT_MESSAGE)
            return event == CLIENT_END;
        const Topod__V1__BackupResponse *reply = message;
        topod_backup_entry entry = {0};
        if (!require(call, reply->entry, "entry") ||
            !api_fill_struct(&api_backup_entry, &reply->entry->base, &entry, &call->arena,
                             &call->error))
            return false;
        if (!each(&entry, user))
            return topo_fail(&call->error, TOPO_CANCELLED, "the caller stopped the backup");
    }
}

bool topod_backup(topod_client *client, topod_backup_fn each, void *user, topod_error *error) {
    Topod__V1__BackupRequest request = TOPOD__V1__BACKUP_REQUEST__INIT;
    api_call call;
    client_stream *stream = api_begin(&call, client)
                                ? client_stream_open(call.client, &request.base, false, &call.error)
                                : NULL;
    bool ok = stream && read_backup(&call, stream, each, user);
    client_stream_free(stream);
    return api_finish(&call, ok, error);
}

/* Opens `*stream` with the first entry, and sends the rest. */
static bool send_entries(api_call *call, const topod_backup_entry *const *entries, size_t count,
                         client_stream **stream) {
    if (!entries || count == 0)
        return topo_fail(&call->error, TOPO_INVALID_ARGUMENT, "there are no entries to restore");
    for (size_t i = 0; i < count; i++) {
        Topod__V1__RestoreJobRequest request = TOPOD__V1__RESTORE_JOB_REQUEST__INIT;
        request.entry = api_to_message(&api_backup_entry, entries[i], &call->arena, &call->error);
        if (!request.entry)
            return false;
        if (i == 0)
            *stream = client_stream_open(call->client, &request.base, true, &call->error);
        if (!*stream || (i > 0 && !client_stream_send(*stream, &request.base, &call->error)))
            return false;
    }
    return client_stream_send(*stream, NULL, &call->error);
}

const topod_restored *topod_restore_job(topod_client *client,
                                        const topod_backup_entry *const *entries,
                                        size_t entry_count, topod_error *error) {
    api_call call;
    client_stream *stream = NULL;
    void *reply = NULL;
    if (api_begin(&call, client) && send_entries(&call, entries, entry_count, &stream) &&
        receive(&call, stream, &reply) != CLIENT_FAILED && require(&call, reply, "message"))
        api_set_result(&call, &api_restored, reply);
    client_stream_free(stream);
    return api_end(&call, error);
}
