/* GetRank's own encoder against protobuf-c's. The replies follow the schema, so a field that is
 * added to it and not to the encoder fails here. */
#include "server/api/rank_reply.h"
#include "tests/unit/random_message.h"
#include "topod/v1/topology_service.pb-c.h"

#define PLENTY 4096
#define UNTOUCHED 0xAA

static bool has_a_long_part(const Topod__V1__GetRankResponse *reply) {
    size_t longest = TOPO_MAX(strlen(reply->device), strlen(reply->host));
    for (size_t i = 0; i < reply->n_groups; i++)
        longest = TOPO_MAX(longest, topod__v1__group__get_packed_size(reply->groups[i]));
    return longest > 127;
}

/* Returns whether it was packed. */
static bool check_packing(const ProtobufCMessage *reply, size_t room) {
    uint8_t got[PLENTY + 1], expected[PLENTY];
    got[room] = UNTOUCHED;
    size_t size = srv_pack_rank_reply(reply, got, room);
    assert_int_equal(got[room], UNTOUCHED);
    if (size) {
        assert_int_equal(size, protobuf_c_message_pack(reply, expected));
        assert_memory_equal(got, expected, size);
    }
    return size != 0;
}

TEST(a_reply_has_the_bytes_of_protobuf_c_unless_a_part_is_long) {
    uint64_t seed = 1;
    size_t counts[2] = {0};
    for (int i = 0; i < 20000; i++) {
        topo_arena arena = {0};
        Topod__V1__GetRankResponse *reply =
            (void *)random_message(&topod__v1__get_rank_response__descriptor, &arena, &seed, 0);
        reply->revision += !reply->revision;
        bool packed = check_packing(&reply->base, PLENTY);
        assert_int_equal(packed, !has_a_long_part(reply));
        counts[packed]++;
        check_packing(&reply->base, test_random(&seed, PLENTY / 4));
        topo_arena_fini(&arena);
    }
    assert_true(counts[false] > 1000 && counts[true] > 1000);
}

TEST(the_largest_numbers_stay_within_any_room) {
    uint32_t most[300];
    memset(most, 0xFF, sizeof most);
    Topod__V1__GetRankResponse reply = TOPOD__V1__GET_RANK_RESPONSE__INIT;
    reply.revision = UINT64_MAX;
    reply.layers = reply.experts = most;
    reply.n_layers = reply.n_experts = TOPO_COUNT(most);
    for (size_t room = 0; room < PLENTY; room++)
        check_packing(&reply.base, room);
    assert_true(check_packing(&reply.base, PLENTY));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reply_has_the_bytes_of_protobuf_c_unless_a_part_is_long),
        cmocka_unit_test(the_largest_numbers_stay_within_any_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
