#include "base/map.h"
#include "tests/unit/test.h"

TEST(map_agrees_with_an_array_under_random_changes) {
    enum {
        KEYS = 300
    };
    uint32_t keys[KEYS];
    bool present[KEYS] = {0};
    for (uint32_t i = 0; i < KEYS; i++)
        keys[i] = i;
    topo_map map = {0};
    uint64_t seed = 1;
    size_t count = 0;
    for (int step = 0; step < 50000; step++) {
        size_t i = test_random(&seed, KEYS);
        assert_ptr_equal(topo_map_get(&map, &keys[i], 4), present[i] ? &keys[i] : NULL);
        count -= present[i];
        if (test_random(&seed, 2)) {
            assert_true(topo_map_put(&map, &keys[i], 4, &keys[i]));
            present[i] = true;
            count++;
        } else {
            assert_ptr_equal(topo_map_remove(&map, &keys[i], 4), present[i] ? &keys[i] : NULL);
            present[i] = false;
        }
        assert_int_equal(map.count, count);
    }
    TOPO_MAP_FOREACH (entry, &map) {
        assert_true(present[*(uint32_t *)entry->value]);
        count--;
    }
    assert_int_equal(count, 0);
    topo_map_fini(&map);
}

TEST(hash_tells_lengths_and_seeds_apart) {
    assert_int_not_equal(topo_hash(0, "a\0", 1), topo_hash(0, "a\0", 2));
    assert_int_not_equal(topo_hash(0, "a", 1), topo_hash(7, "a", 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array_under_random_changes),
        cmocka_unit_test(hash_tells_lengths_and_seeds_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
