#include "client/lib/follow.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/id.h"
#include "client/lib/proxy.h"
#include "client/lib/stream.h"
#include "rpc/decode.h"

/* A stream that lasts this long was sound, and the pauses between attempts start afresh. */
#define SOUND_MS 1000
#define FAREWELL_MS 1000

/* A daemon that answers no new Join within the first time is left, and so is one that answers no
 * heartbeat within two of its intervals, or the second time. A proxy may be answering its pings. */
#define FIRST_ANSWER_MS 8000
#define MIN_PATIENCE_MS 2000

struct client_follower {
    client_follow_options options;
    uint64_t job_deadline_ms;
    bool joins;
    const ProtobufCMessageDescriptor *reply_type;
    pthread_t thread;
    int event_fd;

    /* The thread's own. */
    client_stream stream;
    client_proxy *proxy; /* or NULL */
    topo_arena arena;
    ProtobufCMessage *request;
    char process_id[TOPO_ID_SIZE];
    rpc_address address;

    pthread_mutex_t lock; /* over the rest */
    topo_buf latest;      /* the last reply, encoded */
    bool answered, unread;
    topo_buf report; /* the last one, as an encoded JoinRequest */
    bool report_unsent;
    bool connected, leaving;
    topo_error trouble; /* TOPO_OK while all is well */
    topo_error failure; /* TOPO_OK until the end */
};

static void *decode(const ProtobufCMessageDescriptor *type, const topo_buf *bytes,
                    topo_arena *arena, topo_error *error) {
    return rpc_decode(type, NULL, topo_buf_text(bytes), bytes->size, arena, error);
}

/* Encodes `message` in place of what `bytes` has, which a failure leaves as it was. */
static bool replace(topo_buf *bytes, const ProtobufCMessage *message, topo_error *error) {
    topo_buf fresh = {0};
    bool ok = rpc_encode(message, &fresh);
    topo_buf_fini(ok ? bytes : &fresh);
    if (ok)
        *bytes = fresh;
    return ok || topo_fail_memory(error);
}

/* ---- The thread ---- */

static void set_trouble(client_follower *follower, topo_code code, const char *message) {
    pthread_mutex_lock(&follower->lock);
    if (follower->trouble.code != code || strcmp(follower->trouble.message, message) != 0)
        eventfd_write(follower->event_fd, 1);
    topo_error_set(&follower->trouble, code, "%s", message);
    pthread_mutex_unlock(&follower->lock);
}

/* The first request of a new stream, which carries on from the last. NULL on failure. */
static ProtobufCMessage *opening(client_follower *follower, topo_arena *arena, topo_error *error) {
    ProtobufCMessage *request = client_message_copy(follower->request, arena);
    if (!request) {
        topo_fail_memory(error);
        return NULL;
    }
    char **token = client_member(request, "resume_token", PROTOBUF_C_TYPE_STRING);
    const void *last = request;
    pthread_mutex_lock(&follower->lock);
    if (token && follower->answered) {
        last = decode(follower->reply_type, &follower->latest, arena, error);
        *token = (char *)client_string(last, "resume_token");
    } else if (follower->report.size) {
        const Topod__V1__JoinRequest *first = (const Topod__V1__JoinRequest *)request;
        Topod__V1__JoinRequest *join = decode(request->descriptor, &follower->report, arena, error);
        if (join) {
            join->job = first->job;
            join->host = first->host;
        }
        last = request = (ProtobufCMessage *)join;
        follower->report_unsent = false;
    }
    pthread_mutex_unlock(&follower->lock);
    return last ? request : NULL;
}

/* Sends what the caller has left for the daemon. */
static bool send_pending(client_follower *follower, topo_arena *arena, topo_error *error) {
    pthread_mutex_lock(&follower->lock);
    bool unsent = follower->report_unsent, leaving = follower->leaving;
    const ProtobufCMessage *report =
        unsent ? decode(follower->request->descriptor, &follower->report, arena, error) : NULL;
    follower->report_unsent = false;
    pthread_mutex_unlock(&follower->lock);

    rpc_request *call = follower->stream.call;
    if (call && report)
        rpc_request_send(call, report);
    if (call && leaving)
        rpc_request_half_close(call);
    return report || !unsent;
}

static bool publish(client_follower *follower, const ProtobufCMessage *reply, topo_error *error) {
    client_observe(follower->stream.client, follower->request, reply);
    client_proxy_share(follower->proxy, client_string(follower->request, "job"),
                       client_u64(reply, "revision"));
    set_trouble(follower, TOPO_OK, "");
    pthread_mutex_lock(&follower->lock);
    bool ok = replace(&follower->latest, reply, error);
    follower->answered |= ok;
    follower->unread |= ok;
    eventfd_write(follower->event_fd, 1);
    pthread_mutex_unlock(&follower->lock);
    return ok;
}

/* The heartbeats of one stream. */
typedef struct {
    uint64_t interval_ms;
    uint64_t next_ms;   /* when one is to be sent, or CLIENT_FOREVER */
    uint64_t answer_ms; /* when the daemon must have said something, or CLIENT_FOREVER */
} heartbeats;

/* Notes a sign of life. Returns whether that is all that the reply is. */
static bool hear(heartbeats *beats, const ProtobufCMessage *reply) {
    beats->answer_ms = CLIENT_FOREVER;
    if (reply->descriptor != &topod__v1__join_response__descriptor)
        return false;
    uint32_t interval_ms = ((const Topod__V1__JoinResponse *)reply)->heartbeat_ms;
    if (interval_ms && !beats->interval_ms)
        beats->next_ms = client_deadline(beats->interval_ms = interval_ms);
    return interval_ms != 0;
}

static bool beat(heartbeats *beats, rpc_request *call, bool idle, topo_error *error) {
    static const Topod__V1__JoinRequest empty = TOPOD__V1__JOIN_REQUEST__INIT;
    uint64_t now_ms = topo_monotonic_ms();
    if (idle && now_ms >= beats->answer_ms)
        return topo_fail(error, TOPO_UNAVAILABLE, "the daemon has stopped answering");
    if (!call || now_ms < beats->next_ms)
        return true;
    rpc_request_send(call, &empty.base);
    beats->next_ms = now_ms + beats->interval_ms;
    beats->answer_ms =
        TOPO_MIN(beats->answer_ms, now_ms + TOPO_MAX(2 * beats->interval_ms, MIN_PATIENCE_MS));
    return true;
}

/* Passes messages both ways until the stream ends, and says why it did. */
static void relay(client_follower *follower, topo_error *error) {
    /* A resumed Watch may have nothing to say, so time alone shows that it was accepted. */
    uint64_t timeout_ms = SOUND_MS, farewell_ms = CLIENT_FOREVER;
    heartbeats beats = {.next_ms = CLIENT_FOREVER,
                        .answer_ms =
                            client_deadline(follower->joins ? FIRST_ANSWER_MS : CLIENT_FOREVER)};
    for (bool ok = true; ok;) {
        topo_arena arena = {0};
        void *reply = NULL;
        client_event event =
            client_stream_next(&follower->stream, timeout_ms, &arena, &reply, error);
        if (event == CLIENT_MESSAGE)
            ok = hear(&beats, reply) || publish(follower, reply, error);
        else if (event == CLIENT_IDLE && !follower->joins)
            set_trouble(follower, TOPO_OK, "");
        else if (event != CLIENT_IDLE)
            ok = event == CLIENT_END && topo_fail(error, TOPO_UNAVAILABLE, "the stream was closed");
        ok = ok && send_pending(follower, &arena, error);
        topo_arena_fini(&arena);

        pthread_mutex_lock(&follower->lock);
        if (follower->leaving && farewell_ms == CLIENT_FOREVER)
            farewell_ms = client_deadline(FAREWELL_MS);
        pthread_mutex_unlock(&follower->lock);
        bool leaving = farewell_ms != CLIENT_FOREVER;
        ok = ok && (leaving || beat(&beats, follower->stream.call, event == CLIENT_IDLE, error));
        uint64_t now_ms = topo_monotonic_ms();
        uint64_t due_ms = leaving ? farewell_ms : TOPO_MIN(beats.next_ms, beats.answer_ms);
        timeout_ms = due_ms == CLIENT_FOREVER ? CLIENT_FOREVER : due_ms - TOPO_MIN(now_ms, due_ms);
        if (ok && now_ms >= farewell_ms)
            ok = topo_fail(error, TOPO_CANCELLED, "cancelled");
    }
}

/* Returns false if the caller is leaving. */
static bool set_connected(client_follower *follower, bool connected) {
    pthread_mutex_lock(&follower->lock);
    follower->connected = connected;
    bool leaving = follower->leaving;
    pthread_mutex_unlock(&follower->lock);
    return !leaving;
}

/* One stream, from its connection to its end, which `error` describes. */
static void run_stream(client_follower *follower, client_retry *retry, topo_error *error) {
    client_stream *stream = &follower->stream;
    stream->from_server = false;
    if (!client_channel_connect(stream->channel, retry, error))
        return;
    uint64_t start_ms = topo_monotonic_ms();
    topo_arena arena = {0};
    char **address = client_member(follower->request, "host.address", PROTOBUF_C_TYPE_STRING);
    if (address && !**address && follower->options.find_address &&
        client_channel_own_address(stream->channel, &follower->address))
        *address = follower->address.host;
    set_connected(follower, true);
    const ProtobufCMessage *request = opening(follower, &arena, error);
    bool begun = request && client_stream_begin(stream, request, follower->joins, error);
    topo_arena_fini(&arena);
    if (begun)
        relay(follower, error);
    client_proxy_share(follower->proxy, NULL, 0);
    client_stream_end(stream);
    if (topo_monotonic_ms() - start_ms >= SOUND_MS)
        retry->rounds = 0;
}

static bool is_final(const client_follower *follower, const topo_error *error) {
    if (follower->stream.channel->cancelled || (follower->answered && follower->options.once))
        return true;
    /* No refusal has these codes. The last two are a daemon, or a proxy, in passing difficulty. */
    if (error->code == TOPO_UNAVAILABLE || error->code == TOPO_ABORTED ||
        error->code == TOPO_RESOURCE_EXHAUSTED || error->code == TOPO_INTERNAL)
        return false;
    if (error->code == TOPO_NOT_FOUND && !follower->answered)
        return topo_monotonic_ms() >= follower->job_deadline_ms;
    if (error->code == TOPO_ALREADY_EXISTS && !follower->answered)
        return !follower->options.await_name;
    /* Once admitted, only the daemon's own word ends it: not a bad certificate on one replica. And
     * a host, whose workers may be running, goes only for a word about itself or its job. */
    bool verdict = error->code == TOPO_NOT_FOUND || error->code == TOPO_FAILED_PRECONDITION ||
                   error->code == TOPO_ALREADY_EXISTS || error->code == TOPO_INVALID_ARGUMENT;
    return !follower->answered || (follower->stream.from_server && (verdict || !follower->joins));
}

static void *follow(void *user) {
    client_follower *follower = user;
    /* A round at a time, so that the caller hears what is wrong. */
    client_retry retry = client_retry_start(CLIENT_FOREVER, true);
    topo_error error;
    for (;;) {
        run_stream(follower, &retry, &error);
        if (!set_connected(follower, false) || is_final(follower, &error))
            break;
        set_trouble(follower, error.code, error.message);
        client_channel_move_on(follower->stream.channel, &retry, "");
        client_retry_extend(&retry);
    }
    client_proxy_free(follower->proxy);
    follower->proxy = NULL;
    pthread_mutex_lock(&follower->lock);
    if (follower->failure.code == TOPO_OK)
        follower->failure = error;
    eventfd_write(follower->event_fd, 1);
    pthread_mutex_unlock(&follower->lock);
    return NULL;
}

/* ---- The caller's side ---- */

static bool copy_request(client_follower *follower, const ProtobufCMessage *request,
                         topo_error *error) {
    topo_buf bytes = {0};
    if (replace(&bytes, request, error))
        follower->request = decode(request->descriptor, &bytes, &follower->arena, error);
    topo_buf_fini(&bytes);
    if (!follower->request || !client_method_of(request, true, &follower->stream.method, error))
        return false;
    follower->reply_type = follower->stream.method.reply;
    Topod__V1__Host *host =
        follower->joins ? ((Topod__V1__JoinRequest *)follower->request)->host : NULL;
    if (host)
        host->heartbeats = true;
    char **id = client_member(follower->request, "host.process_id", PROTOBUF_C_TYPE_STRING);
    if (!id || **id)
        return true;
    *id = follower->process_id;
    return topo_random_id(*id, error);
}

static bool start_thread(client_follower *follower, topo_error *error) {
    follower->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int status = follower->event_fd < 0 ? errno : 0;
    if (status == 0) {
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        status = pthread_create(&follower->thread, NULL, follow, follower);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    return status == 0 || topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "cannot start a thread: %s",
                                    uv_strerror(uv_translate_sys_error(status)));
}

static void destroy(client_follower *follower) {
    client_proxy_free(follower->proxy);
    if (follower->stream.channel)
        client_channel_free(follower->stream.channel);
    if (follower->event_fd >= 0)
        close(follower->event_fd);
    topo_buf_fini(&follower->latest);
    topo_buf_fini(&follower->report);
    topo_arena_fini(&follower->arena);
    pthread_mutex_destroy(&follower->lock);
    free(follower);
}

client_follower *client_follow(client_handle *client, const ProtobufCMessage *request,
                               client_follow_options options, topo_error *error) {
    client_follower *follower = calloc(1, sizeof *follower);
    if (!follower) {
        topo_fail_memory(error);
        return NULL;
    }
    follower->options = options;
    follower->job_deadline_ms = client_deadline(options.job_wait_ms);
    follower->joins = request->descriptor == &topod__v1__join_request__descriptor;
    follower->event_fd = -1;
    pthread_mutex_init(&follower->lock, NULL);
    follower->stream.client = client;
    follower->stream.channel = client_take_channel(client, error);
    if (follower->stream.channel && options.proxy_folder)
        follower->proxy =
            client_proxy_new(follower->stream.channel, &client->settings, options.proxy_folder);
    if (follower->stream.channel && copy_request(follower, request, error) &&
        start_thread(follower, error))
        return follower;
    destroy(follower);
    return NULL;
}

static bool is_ours(const client_follower *follower, topo_error *error) {
    return follower->stream.channel->pid == getpid() ||
           topo_fail(error, TOPO_FAILED_PRECONDITION,
                     "this stream belongs to the process that opened it, not to a forked child");
}

/* With the lock held, which it lets go meanwhile: waits for an unread reply, or the end. */
static client_event wait_for_news(client_follower *follower, uint64_t timeout_ms,
                                  topo_error *error) {
    for (uint64_t deadline = client_deadline(timeout_ms);;) {
        const topo_error *failure = &follower->failure;
        if (follower->unread && failure->code != TOPO_CANCELLED)
            return CLIENT_MESSAGE;
        if (failure->code != TOPO_OK) {
            topo_error_set(error, failure->code, "%s", failure->message);
            return CLIENT_FAILED;
        }
        eventfd_t ignored;
        eventfd_read(follower->event_fd, &ignored);
        uint64_t now = topo_monotonic_ms();
        if (now >= deadline)
            return CLIENT_IDLE;
        struct pollfd event = {.fd = follower->event_fd, .events = POLLIN};
        pthread_mutex_unlock(&follower->lock);
        poll(&event, 1, (int)TOPO_MIN(deadline - now, (uint64_t)INT_MAX));
        pthread_mutex_lock(&follower->lock);
    }
}

client_event client_follower_next(client_follower *follower, uint64_t timeout_ms, topo_arena *arena,
                                  void **reply, topo_error *error) {
    if (!is_ours(follower, error))
        return CLIENT_FAILED;
    pthread_mutex_lock(&follower->lock);
    client_event event = wait_for_news(follower, timeout_ms, error);
    if (event == CLIENT_MESSAGE) {
        *reply = decode(follower->reply_type, &follower->latest, arena, error);
        follower->unread = !*reply;
        eventfd_t ignored;
        if (*reply && follower->failure.code == TOPO_OK)
            eventfd_read(follower->event_fd, &ignored);
        event = *reply ? CLIENT_MESSAGE : CLIENT_FAILED;
    }
    pthread_mutex_unlock(&follower->lock);
    return event;
}

void client_follower_repeat(client_follower *follower) {
    if (!is_ours(follower, NULL))
        return;
    pthread_mutex_lock(&follower->lock);
    follower->unread = follower->answered && follower->failure.code == TOPO_OK;
    pthread_mutex_unlock(&follower->lock);
}

bool client_follower_await(client_follower *follower, uint64_t timeout_ms, topo_error *error) {
    pthread_mutex_lock(&follower->lock);
    client_event event = wait_for_news(follower, timeout_ms, error);
    const topo_error *trouble = &follower->trouble;
    if (event == CLIENT_IDLE && trouble->code != TOPO_OK)
        topo_error_set(error, trouble->code, "gave up after %gs: %s", (double)timeout_ms / 1e3,
                       trouble->message);
    else if (event == CLIENT_IDLE)
        topo_error_set(error, TOPO_DEADLINE_EXCEEDED, "topod at %s did not answer within %gs",
                       client_server(follower->stream.client), (double)timeout_ms / 1e3);
    pthread_mutex_unlock(&follower->lock);
    return event == CLIENT_MESSAGE;
}

int client_follower_fd(const client_follower *follower) {
    return follower->event_fd;
}

bool client_follower_trouble(client_follower *follower, topo_error *why) {
    if (!is_ours(follower, why))
        return true;
    pthread_mutex_lock(&follower->lock);
    topo_code code = follower->trouble.code;
    if (code != TOPO_OK)
        topo_error_set(why, code, "%s", follower->trouble.message);
    pthread_mutex_unlock(&follower->lock);
    return code != TOPO_OK;
}

bool client_follower_report(client_follower *follower, const Topod__V1__JoinRequest *reports,
                            topo_error *error) {
    if (!is_ours(follower, error))
        return false;
    pthread_mutex_lock(&follower->lock);
    bool ok = replace(&follower->report, &reports->base, error);
    follower->report_unsent |= ok;
    pthread_mutex_unlock(&follower->lock);
    client_channel_wake(follower->stream.channel);
    return ok;
}

void client_follower_cancel(client_follower *follower) {
    if (!is_ours(follower, NULL))
        return;
    pthread_mutex_lock(&follower->lock);
    topo_error_set(&follower->failure, TOPO_CANCELLED, "cancelled");
    eventfd_write(follower->event_fd, 1);
    pthread_mutex_unlock(&follower->lock);
    client_channel_cancel(follower->stream.channel);
}

void client_follower_free(client_follower *follower) {
    if (!follower || !is_ours(follower, NULL))
        return;
    pthread_mutex_lock(&follower->lock);
    follower->leaving = true;
    bool farewell = follower->joins && follower->connected;
    pthread_mutex_unlock(&follower->lock);
    (farewell ? client_channel_wake : client_channel_cancel)(follower->stream.channel);
    pthread_join(follower->thread, NULL);
    destroy(follower);
}
