/* The sample server and a client, joined in memory, on a clock that moves only when it is told to.
 */
#pragma once

#include "rpc/channel.h"
#include "rpc/service.h"
#include "tests/unit/rpc/sample.h"

typedef struct {
    rpc_service service;
    rpc_plot *plot;
    rpc_connection connection;
    sample_server server;
    rpc_engine client_engine;
    rpc_channel channel;
    size_t piece; /* bytes are fed in pieces of this size; 0 for all at once */
    bool deaf;    /* the client reads nothing, so nothing is pulled from the server */
    bool mute;    /* and the other way */
} pair;

/* False, with nothing to free, only without memory. */
bool pair_init(pair *ends, rpc_limits limits, uint32_t keepalive_ms);
void pair_fini(pair *ends);

/* Moves bytes both ways until there are none. */
void pair_run(pair *ends);

/* Lets time pass, with every timer firing when it is due; or, as after a stall, all of them late.
 */
void pair_wait(pair *ends, uint64_t ms);
void pair_stall(pair *ends, uint64_t ms);

/* Starts a call, and runs the pair. */
void pair_start(pair *ends, const rpc_request_options *options);
void pair_call(pair *ends, int method, const ProtobufCMessage *request, sample_result *result);
