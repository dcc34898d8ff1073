#include "client/lib/proxy.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "rpc/server.h"

#define MAX_QUERY ((size_t)256 << 10) /* as the daemon's */

/* To a type without fields, all of a message is unknown, and is passed on as it came. */
static const ProtobufCMessageDescriptor any_message = {
    .magic = PROTOBUF_C__MESSAGE_DESCRIPTOR_MAGIC,
    .name = "message",
    .sizeof_message = sizeof(ProtobufCMessage),
};

#define QUERY(name)                                                                                \
    { "/topod.v1." name, .request = &any_message, .max_request = MAX_QUERY }

static const rpc_method queries[] = {
    QUERY("TopologyService/GetRank"),    QUERY("TopologyService/GetGroups"),
    QUERY("TopologyService/GetShards"),  QUERY("TopologyService/GetTensor"),
    QUERY("TopologyService/GetDevices"), QUERY("TopologyService/PlanReshard"),
    QUERY("AdminService/GetJob"),
};

bool client_is_query(const char *path) {
    for (size_t i = 0; i < TOPO_COUNT(queries); i++)
        if (strcmp(path, queries[i].path) == 0)
            return true;
    return false;
}

struct client_proxy {
    client_channel *channel;
    rpc_server *server;
    uv_poll_t poll;
    int listener;
    int name;    /* an O_PATH descriptor of the socket's file */
    int closing; /* how many of the server and the poll are */
};

/* ---- Queries ---- */

/* It lasts until `request` is done. */
typedef struct {
    rpc_call *call; /* the worker's; NULL once that is done */
    rpc_request *request;
} query;

static void on_reply(void *user, ProtobufCMessage *reply) {
    const query *self = user;
    if (self->call)
        rpc_call_send(self->call, reply);
}

static void on_status(void *user, const rpc_status *status) {
    query *self = user;
    if (self->call) {
        rpc_call_set_user(self->call, NULL);
        rpc_call_finish(self->call, status->code, status->message);
    }
    free(self);
}

static void on_query(rpc_call *call, ProtobufCMessage *message) {
    client_channel *channel = ((client_proxy *)rpc_call_server_user(call))->channel;
    rpc_header authorization = {"authorization", rpc_call_authorization(call)};
    query *self = channel->connection ? malloc(sizeof *self) : NULL;
    rpc_request_options options = {.path = rpc_call_method(call)->path,
                                   .headers = &authorization,
                                   .header_count = authorization.value != NULL,
                                   .request = message,
                                   .reply = &any_message,
                                   .message = on_reply,
                                   .done = on_status,
                                   .user = self};
    if (self && (self->request = rpc_request_start(channel->connection, &options, NULL))) {
        self->call = call;
        rpc_call_set_user(call, self);
    } else {
        free(self);
        rpc_call_finish(call, TOPO_UNAVAILABLE, "the launcher cannot reach the daemon");
    }
}

/* The worker has gone, or its deadline has passed. */
static void on_call_done(rpc_call *call, topo_code code) {
    (void)code;
    query *self = rpc_call_user(call);
    if (self) {
        self->call = NULL;
        rpc_request_cancel(self->request);
    }
}

/* ---- The socket ---- */

static void on_acceptable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events; /* accept reports any trouble */
    client_proxy *proxy = TOPO_CONTAINER_OF(poll, client_proxy, poll);
    int fd = accept4(proxy->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        rpc_server_adopt(proxy->server, fd);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        /* Out of descriptors. From now on, newcomers are refused and go to the daemon. */
        uv_poll_stop(poll);
        shutdown(proxy->listener, SHUT_RDWR);
    }
}

/* The socket is found through its descriptor, so a launcher that is killed leaves no file. */
static bool listen_in(client_proxy *proxy, const char *folder) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path, sizeof address.sun_path, "%s/proxy", folder);
    proxy->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if ((size_t)length >= sizeof address.sun_path ||
        bind(proxy->listener, (struct sockaddr *)&address, sizeof address) != 0)
        return false;
    proxy->name = open(address.sun_path, O_PATH | O_CLOEXEC);
    unlink(address.sun_path);
    return proxy->name >= 0 && listen(proxy->listener, SOMAXCONN) == 0 &&
           uv_poll_init(&proxy->channel->loop, &proxy->poll, proxy->listener) == 0;
}

client_proxy *client_proxy_new(client_channel *channel, client_settings *settings,
                               const char *folder) {
    client_proxy *proxy = malloc(sizeof *proxy);
    if (!proxy)
        return NULL;
    *proxy = (client_proxy){.channel = channel, .listener = -1, .name = -1};
    rpc_server_options options = {.methods = queries,
                                  .method_count = TOPO_COUNT(queries),
                                  .hooks = {.message = on_query, .done = on_call_done},
                                  .user = proxy};
    if (!listen_in(proxy, folder) ||
        !(proxy->server = rpc_server_new(&channel->loop, &options, NULL))) {
        client_proxy_free(proxy);
        return NULL;
    }
    uv_poll_start(&proxy->poll, UV_READABLE, on_acceptable);
    settings->proxy = topo_arena_printf(&settings->arena, "/proc/%d/fd/%d", getpid(), proxy->name);
    return proxy;
}

static void on_server_closed(void *proxy) {
    ((client_proxy *)proxy)->closing--;
}

static void on_poll_closed(uv_handle_t *poll) {
    TOPO_CONTAINER_OF(poll, client_proxy, poll)->closing--;
}

void client_proxy_free(client_proxy *proxy) {
    if (!proxy)
        return;
    proxy->closing = (proxy->server != NULL) + (proxy->poll.loop != NULL);
    if (proxy->server)
        rpc_server_close(proxy->server, on_server_closed);
    if (proxy->poll.loop)
        uv_close((uv_handle_t *)&proxy->poll, on_poll_closed);
    while (proxy->closing)
        uv_run(&proxy->channel->loop, UV_RUN_NOWAIT);
    close(proxy->listener);
    close(proxy->name);
    free(proxy);
}
