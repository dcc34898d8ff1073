#include "client/lib/api/call.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    topo_arena arena;
    alignas(max_align_t) char value[];
} result_block;

const char *topod_version(void) {
    return TOPOD_VERSION;
}

const char *topod_code_name(topod_code code) {
    return topo_code_name((topo_code)code);
}

void topod_free(const void *result) {
    if (!result)
        return;
    result_block *block = TOPO_CONTAINER_OF(result, result_block, value);
    topo_arena_fini(&block->arena);
    free(block);
}

topod_client *topod_connect(const topod_options *options, topod_error *error) {
    topod_options given;
    topo_error failure;
    client_handle *client = NULL;
    if (API_WIDEN(topod_options, options, &given, &failure))
        client = client_new(&(client_options){.server = given.server,
                                              .ca_file = given.ca_file,
                                              .cert_file = given.cert_file,
                                              .key_file = given.key_file,
                                              .server_name = given.server_name,
                                              .token = given.token,
                                              .token_file = given.token_file,
                                              .timeout_ms = given.timeout_ms,
                                              .fail_fast = given.fail_fast},
                            &failure);
    if (!client)
        api_report(&failure, error);
    return (topod_client *)client;
}

void topod_disconnect(topod_client *client) {
    client_free((client_handle *)client);
}

bool api_begin(api_call *call, topod_client *client) {
    *call = (api_call){.client = (client_handle *)client};
    return client != NULL;
}

bool api_fill(api_call *call, const api_type *type, const void *given, ProtobufCMessage *request) {
    topod_query query;
    topod_change change;
    if (type == &api_query && API_WIDEN(topod_query, given, &query, NULL))
        call->timeout_ms = query.timeout_ms;
    if (type == &api_change && API_WIDEN(topod_change, given, &change, NULL))
        call->timeout_ms = change.timeout_ms;
    return api_fill_message(type, given, request, &call->arena, &call->error);
}

void *api_send(api_call *call, const ProtobufCMessage *request) {
    return client_call_within(call->client, request, call->timeout_ms, &call->arena, &call->error);
}

void api_set_result(api_call *call, const api_type *type, const ProtobufCMessage *reply) {
    if (!reply)
        return;
    result_block *block = calloc(1, sizeof *block + type->size);
    if (block ? api_fill_struct(type, reply, block->value, &call->arena, &call->error)
              : topo_fail_memory(&call->error)) {
        block->arena = call->arena;
        call->result = block->value;
    } else {
        free(block);
    }
}

void api_exchange(api_call *call, const ProtobufCMessage *request, const api_type *type) {
    api_set_result(call, type, api_send(call, request));
}

const void *api_end(api_call *call, topod_error *error) {
    if (!call->result)
        api_finish(call, false, error);
    return call->result;
}

const void *api_plain(topod_client *client, const ProtobufCMessage *request, const api_type *type,
                      topod_error *error) {
    api_call call;
    if (api_begin(&call, client))
        api_exchange(&call, request, type);
    return api_end(&call, error);
}

bool api_finish(api_call *call, bool ok, topod_error *error) {
    topo_arena_fini(&call->arena);
    return ok || (call->client && api_report(&call->error, error));
}

bool api_report(const topo_error *failure, topod_error *error) {
    if (error) {
        error->code = (topod_code)failure->code;
        snprintf(error->message, sizeof error->message, "%s", failure->message);
    }
    return false;
}
