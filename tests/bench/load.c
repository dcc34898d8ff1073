/* The load generator, the same for every server. Unlike h2load it varies its requests, and checks
 * the status and the bytes of every reply.
 *
 *   load ADDRESS PATH REQUESTS CONNECTIONS STREAMS [CA]
 *
 * It takes commands on stdin, so that its caller can measure the server between them, and answers
 * each with a line of JSON. It connects at the first call, and hangs up when stdin ends.
 *
 *   expect FILE   from now on, request i must get reply i of this file
 *   call N        makes N calls, with STREAMS at a time on each connection, cycling the requests
 *   pace N        the same, one a millisecond, without waiting for replies
 *   open WHAT     opens STREAMS streams on each connection, and waits for a reply on all. WHAT is
 *                 "both" if the client's side stays open too, and "replies" if not
 *   await FILE    waits until every stream's latest reply contains this file's message
 *   send FILE     sends message i of this file on stream i
 *   idle MS       only answers the server, for so long
 *   dump FILE     writes the latest reply to each request, or on each stream
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "rpc/client.h"
#include "tests/bench/messages.h"
#include "tests/bench/support.h"

#define CONNECT_TIMEOUT_MS 120000

typedef struct {
    rpc_client *client;
    rpc_request *stream;
    size_t index; /* of its request or stream */
    uint64_t start_ns;
    bool satisfied;
} call;

static struct {
    uv_loop_t *loop;
    rpc_client_options server;
    const char *path;
    ProtobufCMessage **requests;
    size_t request_count;
    rpc_client **clients;
    size_t connections, streams;
    message_list expected, latest;
    call *calls;
    size_t wanted, started, finished, wrong;
    uint64_t *latencies_ns;
    bool paced;
    topo_buf awaited;
} load;

static rpc_client *client_at(size_t index) {
    rpc_client **client = &load.clients[index % load.connections];
    if (!*client && !(*client = rpc_client_new(load.loop, &load.server, NULL)))
        die("connecting", "out of memory");
    return *client;
}

static const topo_buf *keep_reply(const call *self, const ProtobufCMessage *reply) {
    topo_buf *latest = &load.latest.items[self->index];
    topo_buf_truncate(latest, 0);
    if (!rpc_encode(reply, latest))
        die("a reply", "out of memory");
    return latest;
}

static void on_reply(void *user, ProtobufCMessage *reply) {
    const call *self = user;
    const topo_buf *got = keep_reply(self, reply);
    const topo_buf *expected = load.expected.count ? &load.expected.items[self->index] : got;
    load.wrong += got->size != expected->size || memcmp(got->data, expected->data, got->size) != 0;
}

static void start_call(call *self);

static void on_call_done(void *user, const rpc_status *status) {
    call *self = user;
    if (status->code != TOPO_OK)
        die(topo_code_name(status->code), status->message);
    load.latencies_ns[load.finished++] = topo_monotonic_ns() - self->start_ns;
    if (!load.paced && load.started < load.wanted)
        start_call(self);
}

static rpc_request *start(call *self, rpc_request_options options) {
    options.path = load.path;
    options.reply = &opaque_type;
    options.user = self;
    rpc_request *request = rpc_request_start(self->client, &options, NULL);
    if (!request)
        die("a call", "out of memory");
    return request;
}

static void start_call(call *self) {
    self->index = load.started++ % load.request_count;
    self->start_ns = topo_monotonic_ns();
    start(self, (rpc_request_options){.request = load.requests[self->index],
                                      .message = on_reply,
                                      .done = on_call_done});
}

static void run_to_the_end(void) {
    while (load.finished < load.wanted)
        uv_run(load.loop, UV_RUN_ONCE);
}

static void on_tick(uv_timer_t *timer) {
    call *self = &load.calls[load.started];
    self->client = client_at(load.started);
    start_call(self);
    if (load.started == load.wanted)
        uv_close((uv_handle_t *)timer, NULL);
}

static int compare_latencies(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void make_calls(size_t count, bool paced) {
    static uv_timer_t timer;
    size_t at_once = paced ? count : TOPO_MIN(count, load.connections * load.streams);
    load.calls = allocate(at_once, sizeof *load.calls);
    load.latencies_ns = allocate(count, sizeof *load.latencies_ns);
    load.wanted = count;
    load.started = load.finished = load.wrong = 0;
    load.paced = paced;
    if (paced) {
        uv_timer_init(load.loop, &timer);
        uv_timer_start(&timer, on_tick, 1, 1);
    }
    for (size_t i = 0; !paced && i < at_once; i++) {
        load.calls[i].client = client_at(i);
        start_call(&load.calls[i]);
    }
    run_to_the_end();
    qsort(load.latencies_ns, count, sizeof *load.latencies_ns, compare_latencies);
    printf("\"wrong\": %zu, \"p99_ns\": %zu", load.wrong,
           (size_t)load.latencies_ns[count * 99 / 100]);
    free(load.latencies_ns);
    free(load.calls);
}

static void judge_stream(call *self) {
    const topo_buf *latest = &load.latest.items[self->index];
    bool satisfied = latest->data && memmem(latest->data, latest->size,
                                            topo_buf_text(&load.awaited), load.awaited.size);
    load.finished = load.finished + satisfied - self->satisfied;
    self->satisfied = satisfied;
}

static void on_stream_reply(void *user, ProtobufCMessage *reply) {
    keep_reply(user, reply);
    judge_stream(user);
}

static void on_stream_done(void *user, const rpc_status *status) {
    (void)user;
    die("a stream ended", status->message);
}

static void open_streams(bool both_ways) {
    load.wanted = load.connections * load.streams;
    load.finished = 0;
    load.latest = messages_new(load.wanted);
    load.calls = allocate(load.wanted, sizeof *load.calls);
    for (size_t i = 0; i < load.wanted; i++) {
        const ProtobufCMessage *first = load.requests[i % load.request_count];
        load.calls[i] = (call){.client = client_at(i), .index = i};
        rpc_request *request = start(&load.calls[i], (rpc_request_options){
                                                         .request = both_ways ? NULL : first,
                                                         .reply_stream = true,
                                                         .message = on_stream_reply,
                                                         .done = on_stream_done,
                                                     });
        load.calls[i].stream = request;
        if (both_ways)
            rpc_request_send(request, first);
    }
    run_to_the_end();
}

static void await_replies(const char *path) {
    load.awaited = messages_read(path).items[0];
    for (size_t i = 0; i < load.wanted; i++)
        judge_stream(&load.calls[i]);
    run_to_the_end();
}

static ProtobufCMessage *opaque(const topo_buf *bytes) {
    static topo_arena arena;
    topo_error error;
    ProtobufCMessage *message =
        rpc_decode(&opaque_type, NULL, bytes->data, bytes->size, &arena, &error);
    if (!message)
        die("a request", error.message);
    return message;
}

static void send_on_streams(const char *path) {
    static message_list encoded;
    encoded = messages_read(path);
    for (size_t i = 0; i < TOPO_MIN(encoded.count, load.wanted); i++)
        rpc_request_send(load.calls[i].stream, opaque(&encoded.items[i]));
}

static void on_idle_end(uv_timer_t *timer) {
    uv_stop(timer->loop);
}

static void idle(uint64_t ms) {
    static uv_timer_t timer;
    if (!timer.loop)
        uv_timer_init(load.loop, &timer);
    uv_update_time(load.loop);
    uv_timer_start(&timer, on_idle_end, ms, 0);
    uv_run(load.loop, UV_RUN_DEFAULT);
}

static void obey(const char *command, const char *argument) {
    if (strcmp(command, "expect") == 0)
        load.expected = messages_read(argument);
    else if (strcmp(command, "call") == 0 || strcmp(command, "pace") == 0)
        make_calls(positive(argument), command[0] == 'p');
    else if (strcmp(command, "open") == 0)
        open_streams(strcmp(argument, "both") == 0);
    else if (strcmp(command, "await") == 0)
        await_replies(argument);
    else if (strcmp(command, "send") == 0)
        send_on_streams(argument);
    else if (strcmp(command, "idle") == 0)
        idle(positive(argument));
    else if (strcmp(command, "dump") == 0)
        messages_write(load.latest, argument);
    else
        die(command, "no such command");
}

static void read_requests(const char *path) {
    static message_list encoded;
    encoded = messages_read(path);
    load.request_count = encoded.count;
    load.requests = allocate(encoded.count, sizeof *load.requests);
    for (size_t i = 0; i < encoded.count; i++)
        load.requests[i] = opaque(&encoded.items[i]);
}

int main(int argc, char **argv) {
    static rpc_endpoint endpoint;
    topo_error error;
    if (argc != 6 && argc != 7)
        die("usage", "load ADDRESS PATH REQUESTS CONNECTIONS STREAMS [CA]");
    load.server =
        (rpc_client_options){.endpoint = &endpoint, .connect_timeout_ms = CONNECT_TIMEOUT_MS};
    parse_loopback(argv[1], &load.server.address, &endpoint);
    if (argc == 7 &&
        !(load.server.tls = rpc_tls_new_client(&(rpc_tls_options){.ca = argv[6]}, &error)))
        die("TLS", error.message);
    load.loop = uv_default_loop();
    load.path = argv[2];
    read_requests(argv[3]);
    load.connections = positive(argv[4]);
    load.streams = positive(argv[5]);
    load.clients = allocate(load.connections, sizeof *load.clients);
    load.latest = messages_new(load.request_count);

    char command[16];
    char argument[4096];
    while (scanf("%15s %4095[^\n]", command, argument) == 2) {
        putchar('{');
        obey(command, argument);
        puts("}");
        fflush(stdout);
    }
    return 0;
}
