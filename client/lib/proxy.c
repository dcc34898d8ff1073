#include "client/lib/proxy.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/map.h"
#include "client/lib/message.h"
#include "rpc/server.h"
#include "topod/v1/topology_service.pb-c.h"

#define MAX_QUERY ((size_t)256 << 10) /* as the daemon's */
#define MAX_KEPT ((size_t)8 << 20)

/* To a type without fields, all of a message is unknown, and is passed on as it came. */
static const ProtobufCMessageDescriptor any_message = {
    .magic = PROTOBUF_C__MESSAGE_DESCRIPTOR_MAGIC,
    .name = "message",
    .sizeof_message = sizeof(ProtobufCMessage),
};

/* `shared` is the type of its request, if its answers may be shared. */
#define QUERY(name, shared)                                                                        \
    { "/topod.v1." name, .request = &any_message, .max_request = MAX_QUERY, .user = (shared) }

static const rpc_method queries[] = {
    QUERY("TopologyService/GetRank", &topod__v1__get_rank_request__descriptor),
    QUERY("TopologyService/GetGroups", &topod__v1__get_groups_request__descriptor),
    QUERY("TopologyService/GetShards", NULL),
    QUERY("TopologyService/GetTensor", NULL),
    QUERY("TopologyService/GetDevices", NULL),
    QUERY("TopologyService/PlanReshard", NULL),
    QUERY("AdminService/GetJob", NULL),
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

    const char *job; /* queries about this revision of it are shared; none for 0 */
    uint64_t revision;
    topo_map shared; /* of queries, by key */
    size_t kept;     /* the bytes of those that are answered */
};

/* ---- Queries ---- */

/* It lasts while it is being asked, or is shared. */
typedef struct {
    rpc_request *request; /* NULL once that is done */
    topo_list waiters;
    topo_buf reply;
    client_proxy *sharer; /* NULL unless it is in that one's map */
    topo_buf key;         /* the method's path, and the request */
} query;

/* A worker's call. It lies in that call's arena. */
typedef struct {
    topo_list link;
    rpc_call *call;
    query *query; /* NULL once it is answered */
} waiter;

static void release(query *self) {
    if (self->request || self->sharer)
        return;
    topo_buf_fini(&self->reply);
    topo_buf_fini(&self->key);
    free(self);
}

static void stop_sharing(query *self) {
    if (self->sharer)
        topo_map_remove(&self->sharer->shared, self->key.data, self->key.size);
    self->sharer = NULL;
}

void client_proxy_share(client_proxy *proxy, const char *job, uint64_t revision) {
    if (!proxy || revision == proxy->revision)
        return;
    TOPO_MAP_FOREACH (entry, &proxy->shared) {
        ((query *)entry->value)->sharer = NULL;
        release(entry->value);
    }
    topo_map_fini(&proxy->shared);
    proxy->kept = 0;
    proxy->job = job;
    proxy->revision = revision;
}

static void answer(rpc_call *call, const query *self) {
    rpc_call_send_encoded(call, topo_buf_text(&self->reply), self->reply.size);
    rpc_call_finish(call, TOPO_OK, NULL);
}

static void on_reply(void *user, ProtobufCMessage *reply) {
    query *self = user;
    self->reply.failed = !rpc_encode(reply, &self->reply);
}

static void on_status(void *user, const rpc_status *status) {
    query *self = user;
    topo_code code = self->reply.failed ? TOPO_RESOURCE_EXHAUSTED : status->code;
    for (topo_list *link; (link = topo_list_pop(&self->waiters));) {
        waiter *each = TOPO_CONTAINER_OF(link, waiter, link);
        each->query = NULL;
        if (code == TOPO_OK)
            answer(each->call, self);
        else
            rpc_call_finish(each->call, code, status->message);
    }
    size_t size = sizeof *self + self->key.capacity + self->reply.capacity;
    if (self->sharer && code == TOPO_OK && self->sharer->kept + size <= MAX_KEPT)
        self->sharer->kept += size;
    else
        stop_sharing(self);
    self->request = NULL;
    release(self);
}

/* Makes the key of a call whose answer may be shared. */
static bool make_key(const client_proxy *proxy, rpc_call *call, const ProtobufCMessage *message,
                     topo_buf *key) {
    const rpc_method *method = rpc_call_method(call);
    const char *own = proxy->channel->settings->authorization, *its = rpc_call_authorization(call);
    if (!method->user || !proxy->revision || (own && its ? strcmp(own, its) != 0 : own != its))
        return false;
    topo_buf_puts(key, method->path);
    size_t start = key->size;
    if (!rpc_encode(message, key))
        return false;
    const void *request = rpc_decode(method->user, NULL, key->data + start, key->size - start,
                                     rpc_call_arena(call), NULL);
    const protobuf_c_boolean *newest =
        request ? client_member(request, "freshness.newest", PROTOBUF_C_TYPE_BOOL) : NULL;
    return request && !(newest && *newest) && client_u64(request, "revision") == proxy->revision &&
           strcmp(client_string(request, "job"), proxy->job) == 0;
}

static query *ask_daemon(client_channel *channel, rpc_call *call, const ProtobufCMessage *message) {
    rpc_header authorization = {"authorization", rpc_call_authorization(call)};
    query *self = channel->connection ? calloc(1, sizeof *self) : NULL;
    rpc_request_options options = {.path = rpc_call_method(call)->path,
                                   .headers = &authorization,
                                   .header_count = authorization.value != NULL,
                                   .request = message,
                                   .reply = &any_message,
                                   .message = on_reply,
                                   .done = on_status,
                                   .user = self};
    if (!self || !(self->request = rpc_request_start(channel->connection, &options, NULL))) {
        free(self);
        return NULL;
    }
    topo_list_init(&self->waiters);
    return self;
}

static query *find_or_ask(client_proxy *proxy, rpc_call *call, const ProtobufCMessage *message) {
    topo_buf key = {0};
    bool shared = make_key(proxy, call, message, &key);
    query *self = shared ? topo_map_get(&proxy->shared, key.data, key.size) : NULL;
    if (!self && (self = ask_daemon(proxy->channel, call, message)) && shared &&
        topo_map_put(&proxy->shared, key.data, key.size, self)) {
        self->sharer = proxy;
        self->key = key;
    } else {
        topo_buf_fini(&key);
    }
    return self;
}

static void on_query(rpc_call *call, ProtobufCMessage *message) {
    waiter *caller = TOPO_ARENA_NEW(rpc_call_arena(call), waiter, 1);
    query *self = caller ? find_or_ask(rpc_call_server_user(call), call, message) : NULL;
    if (!self) {
        rpc_call_finish(call, TOPO_UNAVAILABLE, "the launcher cannot reach the daemon");
    } else if (!self->request) {
        answer(call, self);
    } else {
        *caller = (waiter){.call = call, .query = self};
        topo_list_append(&self->waiters, &caller->link);
        rpc_call_set_user(call, caller);
    }
}

/* If it is still waiting, the worker has gone or its deadline has passed. */
static void on_call_done(rpc_call *call, topo_code code) {
    (void)code;
    waiter *caller = rpc_call_user(call);
    if (!caller || !caller->query)
        return;
    topo_list_remove(&caller->link);
    if (topo_list_empty(&caller->query->waiters)) {
        stop_sharing(caller->query);
        rpc_request_cancel(caller->query->request);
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
    client_proxy_share(proxy, NULL, 0);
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
