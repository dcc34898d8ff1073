#include "client/cli/engines/server_info.h"

#include <string.h>

#include "rpc/client.h"

#define METHOD "/vllm.Control/GetServerInfo"
#define TLS_SCHEME "tls://"

typedef struct {
    Vllm__ServerInfo *reply;
    topo_error status;
    bool connected, done;
} call;

static void on_ready(void *user) {
    ((call *)user)->connected = true;
}

static void on_reply(void *user, ProtobufCMessage *reply) {
    ((call *)user)->reply = (Vllm__ServerInfo *)reply;
}

static void on_done(void *user, const rpc_status *status) {
    call *self = user;
    self->done = true;
    topo_error_set(&self->status, status->code, "%s", status->message);
}

static void exchange(call *self, rpc_client_options options, uint64_t timeout_ms,
                     topo_arena *arena) {
    uv_loop_t loop;
    int status = uv_loop_init(&loop);
    if (status != 0) {
        topo_error_set(&self->status, TOPO_RESOURCE_EXHAUSTED, "%s", uv_strerror(status));
        return;
    }
    Vllm__GetServerInfoRequest request = VLLM__GET_SERVER_INFO_REQUEST__INIT;
    rpc_request_options asked = {.path = METHOD,
                                 .timeout_ms = timeout_ms,
                                 .request = &request.base,
                                 .reply = &vllm__server_info__descriptor,
                                 .arena = arena,
                                 .message = on_reply,
                                 .done = on_done,
                                 .user = self};
    options.ready = on_ready;
    options.user = self;
    rpc_client *client = rpc_client_new(&loop, &options, &self->status);
    if (client && rpc_request_start(client, &asked, &self->status))
        while (!self->done)
            uv_run(&loop, UV_RUN_ONCE);
    rpc_client_close(client);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
}

static bool explain(const call *self, const char *at, uint64_t timeout_ms, topo_error *error) {
    const topo_error *status = &self->status;
    if (status->code == TOPO_UNIMPLEMENTED)
        return topo_fail(error, status->code,
                         "the server at %s does not have the method " METHOD "; vLLM's Rust front "
                         "end has it, and Python's --grpc does not",
                         at);
    if (status->code == TOPO_DEADLINE_EXCEEDED)
        return topo_fail(error, status->code,
                         "the engine at %s did not answer within %gs; --timeout waits longer", at,
                         (double)timeout_ms / 1e3);
    if (status->code != TOPO_OK && !self->connected)
        return topo_fail(error, status->code,
                         "cannot reach an engine at %s: %s; it must be up, and this its gRPC port, "
                         "not its HTTP one",
                         at, status->message);
    if (status->code != TOPO_OK)
        return topo_fail(error, status->code, "the engine at %s failed GetServerInfo: %s: %s", at,
                         topo_code_name(status->code), status->message);
    const ProtobufCMessage *sizes = (const ProtobufCMessage *)self->reply->parallelism;
    return (sizes && protobuf_c_message_get_packed_size(sizes)) ||
           topo_fail(error, TOPO_UNAVAILABLE, "the engine at %s gave no ParallelismInfo", at);
}

Vllm__ServerInfo *cli_get_server_info(const char *at, uint64_t timeout_ms, topo_arena *arena,
                                      topo_error *error) {
    bool secure = strncmp(at, TLS_SCHEME, strlen(TLS_SCHEME)) == 0;
    const char *address = secure ? at + strlen(TLS_SCHEME) : at;
    rpc_client_options options = {.connect_timeout_ms =
                                      (uint32_t)TOPO_MIN(2 * timeout_ms, UINT32_MAX)};
    if (!rpc_address_parse(address, strlen(address), -1, &options.address, error) ||
        (secure && !(options.tls = rpc_tls_new_client(&(rpc_tls_options){0}, error))))
        return NULL;
    call self = {0};
    exchange(&self, options, timeout_ms, arena);
    rpc_tls_unref(options.tls);
    return explain(&self, at, timeout_ms, error) ? self.reply : NULL;
}
