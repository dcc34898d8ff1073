/* What every function of topod.h does: build a request, call, and turn the reply into a result.
 *
 *   api_call call;
 *   if (api_begin(&call, client) && api_fill(&call, &api_query, query, &request.base))
 *       api_exchange(&call, &request.base, &api_rank);
 *   return api_end(&call, error);
 */
#pragma once

#include "client/lib/api/types.h"
#include "client/lib/client.h"
#include "client/lib/topod.h"

typedef struct {
    client_handle *client; /* NULL if the caller's was, and then there is no error to report */
    uint64_t timeout_ms;
    topo_arena arena; /* becomes the result's */
    void *result;
    topo_error error;
} api_call;

/* A topod_client is the generic client, under its public name. False for NULL. */
bool api_begin(api_call *call, topod_client *client);

/* api_fill_message(). A query or a change also gives the call its time-out. */
bool api_fill(api_call *call, const api_type *type, const void *given, ProtobufCMessage *request);

/* The reply to `request`, in the call's arena; or NULL. */
void *api_send(api_call *call, const ProtobufCMessage *request);

/* Makes `reply`, which lies in the call's arena, the result. Does nothing for NULL. */
void api_set_result(api_call *call, const api_type *type, const ProtobufCMessage *reply);

/* Those two, one after the other. */
void api_exchange(api_call *call, const ProtobufCMessage *request, const api_type *type);

/* Returns the result; or else frees the arena, reports the failure and returns NULL. */
const void *api_end(api_call *call, topod_error *error);

/* A whole call, for a request that is complete. */
const void *api_plain(topod_client *client, const ProtobufCMessage *request, const api_type *type,
                      topod_error *error);

/* For a function without a result: frees the arena, reports the failure unless `ok`, and returns
 * `ok`. */
bool api_finish(api_call *call, bool ok, topod_error *error);

/* Copies a failure to `error`, which may be NULL. Returns false. */
bool api_report(const topo_error *failure, topod_error *error);

/* A caller's string, as a request's field. */
static inline char *api_text(const char *text) {
    return (char *)(text ? text : "");
}
