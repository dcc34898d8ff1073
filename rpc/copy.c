#include "rpc/copy.h"

#include "rpc/encode.h"

static void *copy_with(const ProtobufCMessage *message, ProtobufCAllocator *allocator) {
    topo_buf bytes = {0};
    void *copy = rpc_encode(message, &bytes)
                     ? protobuf_c_message_unpack(message->descriptor, allocator, bytes.size,
                                                 (const uint8_t *)topo_buf_text(&bytes))
                     : NULL;
    topo_buf_fini(&bytes);
    return copy;
}

static void *allocate(void *arena, size_t size) {
    return topo_arena_alloc(arena, size);
}

static void release(void *arena, void *allocation) {
    (void)arena;
    (void)allocation;
}

void *rpc_copy_into(const ProtobufCMessage *message, topo_arena *arena) {
    void *copy = copy_with(message, &(ProtobufCAllocator){allocate, release, arena});
    arena->failed |= !copy;
    return copy;
}

void *rpc_copy_new(const ProtobufCMessage *message) {
    return copy_with(message, NULL);
}

void rpc_copy_free(void *copy) {
    if (copy)
        protobuf_c_message_free_unpacked(copy, NULL);
}
