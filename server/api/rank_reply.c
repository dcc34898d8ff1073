/* The numbers are those of the fields in proto/topod/v1. A test fails if a field is missing here.
 *
 * Each function returns the cursor after what it wrote. Those that can give up return NULL, and
 * none looks at the room: the caller has made sure of the most that it can write.
 */
#include "server/api/rank_reply.h"

#include "rpc/protobuf.h"
#include "topod/v1/topology_service.pb-c.h"
#include "topology/numbers.h"

#define SHORT_MAX 127 /* the longest that has a length of one byte */
#define TEXT_ROOM ((size_t)2 + SHORT_MAX)
#define NUMBER_ROOM ((size_t)1 + RPC_VARINT_MAX)
#define ITEM_ROOM 5 /* of 32 bits, in a packed list */

#define STRIDE_ROOM (2 + 2 * NUMBER_ROOM)
#define GROUP_ROOM (2 + TEXT_ROOM + 5 * NUMBER_ROOM)
#define PARALLELISM_ROOM (2 + 7 * NUMBER_ROOM)
#define REPLY_ROOM (PARALLELISM_ROOM + 2 * TEXT_ROOM + 9 * NUMBER_ROOM)

static inline uint8_t *put_number(uint8_t *at, uint32_t field, uint64_t value) {
    return value ? rpc_put_varint(rpc_put_tag(at, field, PROTOBUF_C_WIRE_TYPE_VARINT), value) : at;
}

/* Leaves a byte for the length, which close_part fills in. */
static inline uint8_t *open_part(uint8_t *at, uint32_t field) {
    return rpc_put_tag(at, field, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) + 1;
}

static inline uint8_t *close_part(uint8_t *start, uint8_t *at) {
    start[-1] = (uint8_t)(at - start);
    return at - start <= SHORT_MAX ? at : NULL;
}

static inline uint8_t *put_text(uint8_t *at, uint32_t field, const char *text) {
    if (!*text)
        return at;
    uint8_t *start = open_part(at, field);
    for (at = start; *text && at < start + SHORT_MAX;)
        *at++ = (uint8_t)*text++;
    return *text ? NULL : close_part(start, at);
}

static uint8_t *put_list(uint8_t *at, uint32_t field, const uint32_t *items, size_t count) {
    if (!count)
        return at;
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += topo_varint_size(items[i]);
    at = rpc_put_varint(rpc_put_tag(at, field, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED), size);
    for (size_t i = 0; i < count; i++)
        at = rpc_put_varint(at, items[i]);
    return at;
}

static uint8_t *put_parallelism(uint8_t *at, const Topod__V1__ParallelismInfo *info) {
    uint8_t *start = open_part(at, 4);
    at = put_number(start, 1, info->tensor_parallel_size);
    at = put_number(at, 2, info->pipeline_parallel_size);
    at = put_number(at, 3, info->data_parallel_size);
    at = put_number(at, 4, info->data_parallel_rank);
    at = put_number(at, 5, info->decode_context_parallel_size);
    at = put_number(at, 6, info->world_size);
    at = put_number(at, 7, info->data_parallel_size_local);
    return close_part(start, at);
}

static uint8_t *put_stride(uint8_t *at, const Topod__V1__Group__Stride *stride) {
    uint8_t *start = open_part(at, 6);
    return close_part(start, put_number(put_number(start, 1, stride->size), 2, stride->step));
}

static uint8_t *put_group(uint8_t *at, const Topod__V1__Group *group) {
    uint8_t *start = open_part(at, 5);
    if (!(at = put_text(start, 1, group->name)))
        return NULL;
    at = put_number(at, 2, group->id);
    at = put_number(at, 3, group->size);
    at = put_number(at, 4, group->index);
    at = put_number(at, 5, group->first_rank);
    for (size_t i = 0; i < group->n_strides; i++)
        at = put_stride(at, group->strides[i]);
    return close_part(start, put_list(at, 7, group->ranks, group->n_ranks));
}

static size_t most_bytes(const Topod__V1__GetRankResponse *reply) {
    size_t most = REPLY_ROOM + (reply->n_layers + reply->n_experts) * ITEM_ROOM;
    for (size_t i = 0; i < reply->n_groups; i++)
        most += GROUP_ROOM + reply->groups[i]->n_strides * STRIDE_ROOM +
                reply->groups[i]->n_ranks * ITEM_ROOM;
    return most;
}

size_t srv_pack_rank_reply(const ProtobufCMessage *message, uint8_t *out, size_t room) {
    const Topod__V1__GetRankResponse *reply = (const Topod__V1__GetRankResponse *)message;
    if (most_bytes(reply) > room)
        return 0;
    uint8_t *at = put_number(out, 1, reply->revision);
    at = put_number(at, 2, reply->rank);
    at = put_number(at, 3, reply->rank_count);
    if (reply->parallelism)
        at = put_parallelism(at, reply->parallelism);
    for (size_t i = 0; at && i < reply->n_groups; i++)
        at = put_group(at, reply->groups[i]);
    if (!at || !(at = put_text(at, 6, reply->device)) || !(at = put_text(at, 7, reply->host)))
        return 0;
    at = put_number(at, 8, reply->local_rank);
    at = put_number(at, 9, reply->local_rank_count);
    at = put_number(at, 10, reply->node_rank);
    at = put_number(at, 11, reply->node_count);
    at = put_list(at, 12, reply->layers, reply->n_layers);
    at = put_list(at, 13, reply->experts, reply->n_experts);
    return (size_t)(at - out);
}
