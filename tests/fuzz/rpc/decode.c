/* The guarded decode, on any bytes. Whatever it accepts must encode as protobuf-c would, and come
 * back the same. The first byte chooses the type, and whether unknown fields are refused. */
#include "rpc/decode.h"

#include <stdlib.h>
#include <string.h>

#include "onnx/onnx.pb-c.h"
#include "sample.pb-c.h"
#include "tests/fuzz/fuzz.h"
#include "topod/v1/admin_service.pb-c.h"
#include "topod/v1/topology_service.pb-c.h"

static const ProtobufCMessageDescriptor *const types[] = {
    &sample__everything__descriptor,
    &topod__v1__apply_job_request__descriptor,
    &topod__v1__get_tensor_request__descriptor,
    &onnx__model_proto__descriptor,
};

static void check_encoding(const ProtobufCMessage *message, topo_arena *arena) {
    size_t size = protobuf_c_message_get_packed_size(message);
    uint8_t *packed = topo_arena_alloc(arena, size);
    protobuf_c_message_pack(message, packed);
    const ProtobufCMessage *both[] = {
        message, rpc_decode(message->descriptor, NULL, packed, size, arena, NULL)};
    for (size_t i = 0; i < TOPO_COUNT(both); i++) {
        topo_buf encoded = {0};
        if (!both[i] || !rpc_encode(both[i], &encoded) || encoded.size != size ||
            memcmp(encoded.data, packed, size) != 0)
            abort();
        topo_buf_fini(&encoded);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size)
        return 0;
    const ProtobufCMessageDescriptor *type = types[data[0] % TOPO_COUNT(types)];
    topo_arena arena = {0};
    topo_error error;
    const ProtobufCMessage *message =
        rpc_decode(type, data[0] & 0x80 ? type : NULL, data + 1, size - 1, &arena, &error);
    if (message)
        check_encoding(message, &arena);
    else if (error.code != TOPO_INVALID_ARGUMENT && error.code != TOPO_RESOURCE_EXHAUSTED)
        abort();
    topo_arena_fini(&arena);
    return 0;
}
