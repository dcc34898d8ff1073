/* A small service with a method of each shape, for the tests and the fuzzers of rpc/. */
#pragma once

#include "rpc/call.h"
#include "rpc/client.h"
#include "sample.pb-c.h"

enum {
    SAMPLE_ECHO,  /* unary: replies with the request */
    SAMPLE_RAW,   /* the same, undecoded, for at most SAMPLE_RAW_LIMIT bytes */
    SAMPLE_COUNT, /* sends `count` replies, as fast as there is room */
    SAMPLE_SUM,   /* replies with the number of requests */
    SAMPLE_CHAT,  /* replies to each request */
    SAMPLE_RAW_CHAT,
    SAMPLE_METHOD_COUNT
};

#define SAMPLE_RAW_LIMIT 1000

extern const rpc_method sample_methods[SAMPLE_METHOD_COUNT];
extern const rpc_call_hooks sample_hooks;

/* The server's `user`: what its hooks have seen. A call with any credential but "Bearer good" is
 * refused as it begins. */
typedef struct {
    unsigned begun, messages, sent, done;
    unsigned done_after_begin;
    topo_code last_code;
    rpc_call *held; /* the last that asked to be held, until it is done */
} sample_server;

/* What a client has seen of one call. */
typedef struct {
    rpc_request *request;
    unsigned replies, writable, done;
    uint32_t count; /* of the last reply, as are the next two */
    size_t blob_size;
    char text[64];
    rpc_status status;
    char message[TOPO_ERROR_MAX * 3 + 1];
} sample_result;

/* A request. */
#define NOTE(...)                                                                                  \
    (&(Sample__Note){.base = PROTOBUF_C_MESSAGE_INIT(&sample__note__descriptor), __VA_ARGS__}.base)

/* Options for a call whose outcome goes to `result`, which this clears. */
rpc_request_options sample_options(int method, const ProtobufCMessage *request,
                                   sample_result *result);

/* For those who include cmocka. */
#define assert_ended(outcome, expected, words)                                                     \
    do {                                                                                           \
        assert_int_equal((outcome).done, 1);                                                       \
        assert_contains((outcome).message, words);                                                 \
        assert_int_equal((outcome).status.code, expected);                                         \
    } while (0)
