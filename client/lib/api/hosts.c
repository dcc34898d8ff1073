/* topod.h's calls for hosts, and its streams. */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/lib/api/call.h"
#include "client/lib/channel.h"
#include "client/lib/follow.h"
#include "client/lib/message.h"
#include "client/lib/progress.h"
#include "grpc/health/v1/health.pb-c.h"

struct topod_stream {
    topod_client *client;
    client_follower *follower;
    const api_type *gives;
};

/* Unless it may stay `quiet`, a stream is open once its first reply has come. */
static topod_stream *open_stream(api_call *call, const ProtobufCMessage *request,
                                 client_follow_options options, const api_type *gives, bool quiet) {
    topod_stream *stream = malloc(sizeof *stream);
    if (!stream) {
        topo_fail_memory(&call->error);
        return NULL;
    }
    *stream = (topod_stream){(topod_client *)call->client,
                             client_follow(call->client, request, options, &call->error), gives};
    if (stream->follower &&
        (quiet ||
         client_follower_await(stream->follower, client_timeout_ms(call->client), &call->error)))
        return stream;
    topod_stream_close(stream);
    return NULL;
}

int topod_stream_fd(const topod_stream *stream) {
    return stream ? client_follower_fd(stream->follower) : -1;
}

void topod_stream_cancel(topod_stream *stream) {
    if (stream)
        client_follower_cancel(stream->follower);
}

void topod_stream_close(topod_stream *stream) {
    if (stream)
        client_follower_free(stream->follower);
    free(stream);
}

/* api_begin() for a function that needs a stream that `gives` this type. */
static bool begin(api_call *call, topod_stream *stream, const api_type *gives) {
    return api_begin(call, stream ? stream->client : NULL) && stream &&
           (stream->gives == gives ||
            topo_fail(&call->error, TOPO_INVALID_ARGUMENT, "this is a stream of %s, not of %s",
                      stream->gives->name, gives->name));
}

static void time_out(api_call *call, topod_stream *stream, uint64_t timeout_ms, const char *state) {
    topo_error trouble;
    bool troubled = client_follower_trouble(stream->follower, &trouble);
    topo_error_set(&call->error, TOPO_DEADLINE_EXCEEDED, "waited %gs: %s%s%s",
                   (double)timeout_ms / 1e3, state, troubled ? "; reconnecting: " : "",
                   troubled ? trouble.message : "");
}

static const void *next(topod_stream *stream, const api_type *gives, uint64_t timeout_ms,
                        topod_error *error) {
    api_call call;
    void *reply = NULL;
    if (begin(&call, stream, gives) &&
        client_follower_next(stream->follower, timeout_ms, &call.arena, &reply, &call.error) ==
            CLIENT_IDLE)
        time_out(&call, stream, timeout_ms, "nothing has changed");
    api_set_result(&call, gives, reply);
    return api_end(&call, error);
}

topod_stream *topod_join(topod_client *client, const char *job, const topod_host *host,
                         topod_error *error) {
    char machine[HOST_NAME_MAX + 1] = "";
    Topod__V1__Host message = TOPOD__V1__HOST__INIT;
    if (gethostname(machine, sizeof machine - 1) == 0)
        message.name = machine;
    Topod__V1__JoinRequest request = TOPOD__V1__JOIN_REQUEST__INIT;
    request.job = api_text(job);
    request.host = &message;

    api_call call;
    topod_host given;
    topod_stream *stream = NULL;
    if (api_begin(&call, client) && API_WIDEN(topod_host, host, &given, &call.error) &&
        api_fill(&call, &api_host, host, &message.base)) {
        client_follow_options options = {.job_wait_ms = given.wait ? CLIENT_FOREVER : 0};
        stream = open_stream(&call, &request.base, options, &api_membership, false);
    }
    api_finish(&call, stream != NULL, error);
    return stream;
}

const topod_membership *topod_next_membership(topod_stream *join, uint64_t timeout_ms,
                                              topod_error *error) {
    return next(join, &api_membership, timeout_ms, error);
}

/* The first state that is ready, starting from the latest; or NULL. */
static const ProtobufCMessage *await_ready(api_call *call, topod_stream *join,
                                           uint64_t timeout_ms) {
    uint64_t deadline_ms = client_deadline(timeout_ms);
    client_follower_repeat(join->follower);
    for (;;) {
        topo_arena arena = {0};
        void *message;
        uint64_t left_ms = deadline_ms - TOPO_MIN(topo_monotonic_ms(), deadline_ms);
        client_event event =
            client_follower_next(join->follower, left_ms, &arena, &message, &call->error);
        if (event != CLIENT_MESSAGE) {
            topo_arena_fini(&arena);
            return NULL;
        }
        topo_arena_fini(&call->arena);
        call->arena = arena;
        const Topod__V1__JoinResponse *reply = message;
        if (reply->readiness && reply->readiness->ready)
            return &reply->base;
        /* This stands if no other state comes in time. */
        time_out(call, join, timeout_ms, client_string(&reply->base, "readiness.summary"));
    }
}

const topod_membership *topod_wait_ready(topod_stream *join, uint64_t timeout_ms,
                                         topod_error *error) {
    api_call call;
    if (begin(&call, join, &api_membership))
        api_set_result(&call, &api_membership, await_ready(&call, join, timeout_ms));
    return api_end(&call, error);
}

bool topod_report(topod_stream *join, const topod_worker_report *report, topod_error *error) {
    api_call call;
    Topod__V1__JoinRequest request = TOPOD__V1__JOIN_REQUEST__INIT;
    if (begin(&call, join, &api_membership))
        request.report = api_to_message(&api_worker_report, report, &call.arena, &call.error);
    return api_finish(
        &call, request.report && client_follower_report(join->follower, &request, &call.error),
        error);
}

topod_stream *topod_watch(topod_client *client, const char *job, const char *resume_token,
                          topod_error *error) {
    Topod__V1__WatchRequest request = TOPOD__V1__WATCH_REQUEST__INIT;
    request.job = api_text(job);
    request.resume_token = api_text(resume_token);
    api_call call;
    topod_stream *stream = api_begin(&call, client)
                               ? open_stream(&call, &request.base, (client_follow_options){0},
                                             &api_job_state, *request.resume_token != '\0')
                               : NULL;
    api_finish(&call, stream != NULL, error);
    return stream;
}

const topod_job_state *topod_next_job_state(topod_stream *watch, uint64_t timeout_ms,
                                            topod_error *error) {
    return next(watch, &api_job_state, timeout_ms, error);
}

topod_stream *topod_watch_health(topod_client *client, const char *service, topod_error *error) {
    Grpc__Health__V1__HealthCheckRequest request = GRPC__HEALTH__V1__HEALTH_CHECK_REQUEST__INIT;
    request.service = api_text(service);
    api_call call;
    topod_stream *stream =
        api_begin(&call, client)
            ? open_stream(&call, &request.base, (client_follow_options){.once = true}, &api_health,
                          false)
            : NULL;
    api_finish(&call, stream != NULL, error);
    return stream;
}

const topod_health *topod_next_health(topod_stream *watch, uint64_t timeout_ms,
                                      topod_error *error) {
    return next(watch, &api_health, timeout_ms, error);
}

const topod_status *topod_get_status(topod_client *client, const char *job, topod_error *error) {
    Topod__V1__GetStatusRequest request = TOPOD__V1__GET_STATUS_REQUEST__INIT;
    request.job = api_text(job);
    return api_plain(client, &request.base, &api_status, error);
}

const topod_runs *topod_list_runs(topod_client *client, const char *job, topod_error *error) {
    Topod__V1__ListRunsRequest request = TOPOD__V1__LIST_RUNS_REQUEST__INIT;
    request.job = api_text(job);
    return api_plain(client, &request.base, &api_runs, error);
}

const topod_replaced *topod_replace_host(topod_client *client, const char *job,
                                         const char *old_host, const char *new_host,
                                         const topod_change *change, topod_error *error) {
    Topod__V1__ReplaceHostRequest request = TOPOD__V1__REPLACE_HOST_REQUEST__INIT;
    request.job = api_text(job);
    request.old_host = api_text(old_host);
    request.new_host = api_text(new_host);
    api_call call;
    if (api_begin(&call, client) && api_fill(&call, &api_change, change, &request.base))
        api_exchange(&call, &request.base, &api_replaced);
    return api_end(&call, error);
}

void topod_progress(uint64_t step) {
    client_report_step(step, NULL);
}
