/* An encoded message in a buffer of its own, behind room for gRPC's prefix. So it passes out of a
 * stream, to another thread and into a stream without being copied: for a message of megabytes,
 * that would hold up a loop for as long as a hundred queries do. All zeros is an empty message. */
#pragma once

#include "rpc/decode.h"

#define RPC_PREFIX_SIZE 5

typedef struct {
    topo_buf frame;
} rpc_parcel;

static inline size_t rpc_parcel_size(const rpc_parcel *parcel) {
    return parcel->frame.size ? parcel->frame.size - RPC_PREFIX_SIZE : 0;
}

static inline const char *rpc_parcel_bytes(const rpc_parcel *parcel) {
    return parcel->frame.size ? parcel->frame.data + RPC_PREFIX_SIZE : "";
}

/* Replaces what it holds. Fails for want of memory. */
TOPO_MUST_USE static inline bool rpc_parcel_pack(rpc_parcel *parcel,
                                                 const ProtobufCMessage *message) {
    topo_buf_truncate(&parcel->frame, 0);
    return topo_buf_extend(&parcel->frame, RPC_PREFIX_SIZE) && rpc_encode(message, &parcel->frame);
}

/* As rpc_decode. */
TOPO_MUST_USE static inline void *rpc_parcel_unpack(const rpc_parcel *parcel,
                                                    const ProtobufCMessageDescriptor *type,
                                                    const ProtobufCMessageDescriptor *strict,
                                                    topo_arena *arena, topo_error *error) {
    return rpc_decode(type, strict, rpc_parcel_bytes(parcel), rpc_parcel_size(parcel), arena,
                      error);
}

static inline void rpc_parcel_fini(rpc_parcel *parcel) {
    topo_buf_fini(&parcel->frame);
}
