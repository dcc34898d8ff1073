/* An encoded message in a buffer of its own, behind room for gRPC's prefix. So it passes out of a
 * stream, to another thread and into a stream without being copied: for a message of megabytes,
 * that would hold up a loop for as long as a hundred queries do. All zeros is an empty message. */
#pragma once

#include "rpc/decode.h"

#define RPC_PREFIX_SIZE 5

typedef struct {
    topo_buf frame;
} rpc_buffer;

static inline size_t rpc_buffer_size(const rpc_buffer *buffer) {
    return buffer->frame.size ? buffer->frame.size - RPC_PREFIX_SIZE : 0;
}

static inline const char *rpc_buffer_bytes(const rpc_buffer *buffer) {
    return buffer->frame.size ? buffer->frame.data + RPC_PREFIX_SIZE : "";
}

/* Replaces what it holds. Fails for want of memory. */
TOPO_MUST_USE static inline bool rpc_buffer_pack(rpc_buffer *buffer,
                                                 const ProtobufCMessage *message) {
    topo_buf_truncate(&buffer->frame, 0);
    return topo_buf_extend(&buffer->frame, RPC_PREFIX_SIZE) && rpc_encode(message, &buffer->frame);
}

/* As rpc_decode. */
TOPO_MUST_USE static inline void *rpc_buffer_unpack(const rpc_buffer *buffer,
                                                    const ProtobufCMessageDescriptor *type,
                                                    const ProtobufCMessageDescriptor *strict,
                                                    topo_arena *arena, topo_error *error) {
    return rpc_decode(type, strict, rpc_buffer_bytes(buffer), rpc_buffer_size(buffer), arena,
                      error);
}

static inline void rpc_buffer_fini(rpc_buffer *buffer) {
    topo_buf_fini(&buffer->frame);
}
