#include "server/membership/stream.h"

#include <stdlib.h>

#include "base/clock.h"
#include "rpc/copy.h"
#include "server/access/audit.h"
#include "server/membership/core/requests.h"
#include "server/membership/driver.h"

/* So many heartbeats go into the host time-out, if they are no further apart than the second. */
#define HEARTBEATS_PER_TIMEOUT 5
#define MAX_HEARTBEAT_MS 3000

typedef struct {
    size_t size;
    uint8_t bytes[];
} encoded_reply;

struct srv_stream {
    /* These never change. */
    srv_membership *membership;
    srv_loop *loop;
    const char *job, *caller, *peer;
    Topod__V1__Host *host;

    rpc_call *call; /* the loop's; NULL once it is done */

    /* The coordinator's. While there is a session, that has a reference. */
    bool joined, left;
    srv_driver *driver;
    srv_session *session;

    atomic_size_t references;
    topo_message up, down;
    atomic_bool up_posted, down_posted, closed, ended;
    _Atomic(uint64_t) heard_ms;
    _Atomic(Topod__V1__JoinRequest *) reports;
    _Atomic(encoded_reply *) reply;
    bool silent;        /* written before `closed` */
    topo_code end_code; /* and these two before `ended` */
    char *end_message;
    char texts[];
};

static srv_stream *ref(srv_stream *stream) {
    atomic_fetch_add(&stream->references, 1);
    return stream;
}

static void unref(srv_stream *stream) {
    if (atomic_fetch_sub(&stream->references, 1) > 1)
        return;
    rpc_copy_free(stream->host);
    rpc_copy_free(atomic_load(&stream->reports));
    free(atomic_load(&stream->reply));
    free(stream->end_message);
    free(stream);
}

static void log_stream(const srv_stream *stream, const char *message) {
    topo_log_field fields[] = {{"job", stream->job},
                               {"host", stream->host->name},
                               {"caller", stream->caller},
                               {"peer", stream->peer}};
    topo_log_fields(TOPO_LOG_DEBUG, message, fields, TOPO_COUNT(fields));
}

/* ---- To the client ---- */

void srv_stream_flush(srv_stream *stream) {
    if (!stream->call)
        return;
    bool ended = atomic_load(&stream->ended);
    encoded_reply *reply =
        ended || rpc_call_has_room(stream->call) ? atomic_exchange(&stream->reply, NULL) : NULL;
    if (reply)
        rpc_call_send_encoded(stream->call, reply->bytes, reply->size);
    free(reply);
    if (ended)
        rpc_call_finish(stream->call, stream->end_code, stream->end_message);
}

static void on_down(topo_message *message) {
    srv_stream *stream = TOPO_CONTAINER_OF(message, srv_stream, down);
    atomic_store(&stream->down_posted, false);
    srv_stream_flush(stream);
    unref(stream);
}

static void post_down(srv_stream *stream) {
    if (!atomic_exchange(&stream->down_posted, true))
        topo_mailbox_post(&stream->loop->mailbox, &ref(stream)->down, on_down);
}

bool srv_stream_send(void *arg, const Topod__V1__JoinResponse *reply) {
    srv_stream *stream = arg;
    size_t size = protobuf_c_message_get_packed_size(&reply->base);
    encoded_reply *encoded = malloc(sizeof *encoded + size);
    if (!encoded)
        return false;
    encoded->size = protobuf_c_message_pack(&reply->base, encoded->bytes);
    free(atomic_exchange(&stream->reply, encoded));
    post_down(stream);
    return true;
}

static void post_end(srv_stream *stream, const topo_error *error) {
    stream->end_code = error->code;
    stream->end_message = strdup(error->message);
    atomic_store(&stream->ended, true);
    post_down(stream);
}

void srv_stream_end(void *arg, const topo_error *error, bool refused) {
    srv_stream *stream = arg;
    stream->session = NULL;
    if (error && refused)
        srv_audit(&(srv_audit_event){"join", stream->job, stream->caller, stream->peer}, error);
    if (error)
        post_end(stream, error);
    unref(stream);
}

/* ---- On the coordinator ---- */

uint64_t srv_stream_heard_ms(void *arg) {
    return atomic_load(&((srv_stream *)arg)->heard_ms);
}

static void join(srv_stream *stream, Topod__V1__JoinRequest *reports) {
    srv_membership *membership = stream->membership;
    topo_error error;
    stream->joined = true;
    stream->driver = membership->draining ? NULL : srv_driver_open(membership, stream->job);
    if (stream->driver) {
        stream->session = srv_members_join(stream->driver->members, stream, stream->host, reports,
                                           srv_driver_begin(stream->driver), &error);
        srv_driver_end(stream->driver);
    } else {
        rpc_copy_free(reports);
        topo_error_set(&error, TOPO_UNAVAILABLE, "%s",
                       membership->draining ? SRV_DRAINING_MESSAGE : "out of memory");
    }
    if (!stream->session) {
        post_end(stream, &error);
        return;
    }
    ref(stream);
    log_stream(stream, "host joined");
}

static void on_up(topo_message *message) {
    srv_stream *stream = TOPO_CONTAINER_OF(message, srv_stream, up);
    atomic_store(&stream->up_posted, false);
    /* In this order, so that the last report of a stream that has closed is not missed. */
    bool closed = atomic_load(&stream->closed);
    Topod__V1__JoinRequest *reports = atomic_exchange(&stream->reports, NULL);
    if (!stream->joined)
        join(stream, reports);
    else if (reports && stream->session)
        srv_members_report(stream->driver->members, stream->session, reports);
    else
        rpc_copy_free(reports);
    srv_driver *driver = stream->session ? stream->driver : NULL;
    if (driver && closed && !stream->left) {
        stream->left = true;
        log_stream(stream, "host left");
        srv_members_leave(driver->members, stream->session, stream->silent);
    }
    if (driver)
        srv_driver_end(driver);
    unref(stream);
}

/* ---- From the client ---- */

static void post_up(srv_stream *stream) {
    if (!atomic_exchange(&stream->up_posted, true))
        topo_mailbox_post(&stream->loop->runtime->mailbox, &ref(stream)->up, on_up);
}

/* Copies `text` to `*next`, and moves that past it. */
static const char *keep(char **next, const char *text) {
    const char *copy = *next;
    *next = stpcpy(*next, text) + 1;
    return copy;
}

static srv_stream *open_stream(srv_membership *membership, srv_loop *loop, rpc_call *call,
                               const char *caller, const Topod__V1__JoinRequest *request) {
    const char *peer = rpc_call_peer(call)->address;
    srv_stream *stream =
        calloc(1, sizeof *stream + strlen(request->job) + strlen(caller) + strlen(peer) + 3);
    if (!stream || !(stream->host = rpc_copy_new(&request->host->base))) {
        free(stream);
        return NULL;
    }
    char *next = stream->texts;
    stream->job = keep(&next, request->job);
    stream->caller = keep(&next, caller);
    stream->peer = keep(&next, peer);
    stream->membership = membership;
    stream->loop = loop;
    stream->call = call;
    atomic_init(&stream->references, 1);
    return stream;
}

static void expect_life(srv_stream *stream, bool answer) {
    uint32_t timeout_ms =
        (uint32_t)TOPO_MIN(stream->membership->options.host_timeout_ms, UINT32_MAX);
    rpc_call_keep_alive(stream->call, timeout_ms);
    if (!stream->host->heartbeats)
        return;
    rpc_call_expect_message(stream->call, timeout_ms);
    Topod__V1__JoinResponse heartbeat = TOPOD__V1__JOIN_RESPONSE__INIT;
    heartbeat.heartbeat_ms = TOPO_MIN(timeout_ms / HEARTBEATS_PER_TIMEOUT + 1, MAX_HEARTBEAT_MS);
    if (answer && rpc_call_has_room(stream->call))
        rpc_call_send(stream->call, &heartbeat.base);
}

bool srv_stream_receive(srv_stream **stream, srv_membership *membership, srv_loop *loop,
                        rpc_call *call, const char *caller, Topod__V1__JoinRequest *request,
                        topo_error *error) {
    bool first = !*stream, has_reports = srv_has_reports(request);
    if (!srv_check_join(request, first, error))
        return false;
    Topod__V1__JoinRequest *reports = NULL;
    if ((has_reports && !(reports = srv_copy_reports(request))) ||
        (first && !(*stream = open_stream(membership, loop, call, caller, request)))) {
        rpc_copy_free(reports);
        return topo_fail_memory(error);
    }
    atomic_store(&(*stream)->heard_ms, topo_monotonic_ms());
    expect_life(*stream, first || !has_reports);
    if (reports)
        rpc_copy_free(atomic_exchange(&(*stream)->reports, reports));
    if (first || reports)
        post_up(*stream);
    return true;
}

void srv_stream_close(srv_stream *stream) {
    stream->silent = rpc_call_fell_silent(stream->call);
    stream->call = NULL;
    atomic_store(&stream->closed, true);
    post_up(stream);
    unref(stream);
}
