/* The CPU time of one GetRank reply in each of the three encoders, which is why two are kept beside
 * protobuf-c's. The reply is of a job of 131,072 ranks. */
#include <stdio.h>
#include <time.h>

#include "base/macros.h"
#include "rpc/encode.h"
#include "server/api/rank_reply.h"
#include "topod/v1/topology_service.pb-c.h"

#define ROUNDS 11
#define REPEATS 50000

static uint8_t bytes[4096];
static topo_buf buffer;

/* As a caller must, it asks for the size first. */
static size_t with_protobuf_c(const ProtobufCMessage *reply) {
    return protobuf_c_message_get_packed_size(reply) <= sizeof bytes
               ? protobuf_c_message_pack(reply, bytes)
               : 0;
}

static size_t with_rpc_encode(const ProtobufCMessage *reply) {
    topo_buf_truncate(&buffer, 0);
    return rpc_encode(reply, &buffer) ? buffer.size : 0;
}

static size_t with_its_own(const ProtobufCMessage *reply) {
    return srv_pack_rank_reply(reply, bytes, sizeof bytes);
}

static struct {
    const char *name;
    size_t (*encode)(const ProtobufCMessage *reply);
    clock_t least;
} encoders[] = {
    {"protobuf-c", with_protobuf_c},
    {"rpc_encode", with_rpc_encode},
    {"srv_pack_rank_reply", with_its_own},
};

static int measure(const ProtobufCMessage *reply) {
    size_t size = with_protobuf_c(reply);
    for (size_t turn = 0; turn < ROUNDS * TOPO_COUNT(encoders); turn++) {
        size_t which = turn % TOPO_COUNT(encoders);
        clock_t start = clock();
        for (int i = 0; i < REPEATS; i++)
            if (encoders[which].encode(reply) != size)
                return 1;
        clock_t taken = clock() - start;
        if (turn == which || taken < encoders[which].least)
            encoders[which].least = taken;
    }
    for (size_t i = 0; i < TOPO_COUNT(encoders); i++)
        printf("%-20s %5.0f ns for %zu bytes\n", encoders[i].name,
               1e9 * (double)encoders[i].least / CLOCKS_PER_SEC / REPEATS, size);
    return 0;
}

int main(void) {
    static char *names[] = {"dp", "pp", "pcp", "tp", "dcp", "ep", "etp"};
    Topod__V1__Group__Stride stride = TOPOD__V1__GROUP__STRIDE__INIT, *strides[] = {&stride};
    stride.size = stride.step = 8;
    Topod__V1__Group groups[TOPO_COUNT(names)], *listed[TOPO_COUNT(names)];
    for (size_t i = 0; i < TOPO_COUNT(names); i++) {
        groups[i] = (Topod__V1__Group)TOPOD__V1__GROUP__INIT;
        groups[i].name = names[i];
        groups[i].id = groups[i].first_rank = 70000;
        groups[i].size = 8;
        groups[i].index = 3;
        groups[i].strides = strides;
        groups[i].n_strides = 1;
        listed[i] = &groups[i];
    }
    Topod__V1__GetRankResponse reply = TOPOD__V1__GET_RANK_RESPONSE__INIT;
    reply.revision = 1;
    reply.rank = 70003;
    reply.rank_count = 131072;
    reply.groups = listed;
    reply.n_groups = TOPO_COUNT(listed);
    reply.host = "gpu08750";
    reply.device = "gpu08750/3";
    reply.local_rank = 3;
    reply.local_rank_count = 8;
    reply.node_rank = 8750;
    reply.node_count = 16384;
    return measure(&reply.base);
}
