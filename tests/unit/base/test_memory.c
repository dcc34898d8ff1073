#include "base/arena.h"
#include "base/buf.h"
#include "tests/unit/test.h"

TEST(arena_allocations_never_overlap) {
    enum {
        COUNT = 500
    };
    _Alignas(max_align_t) char first[64];
    topo_arena arena;
    topo_arena_init(&arena, first, sizeof first);
    unsigned char *blocks[COUNT];
    size_t sizes[COUNT];
    uint64_t seed = 2;
    for (size_t i = 0; i < COUNT; i++) {
        sizes[i] = test_random(&seed, i % 50 == 49 ? 100000 : 40);
        blocks[i] = topo_arena_alloc(&arena, sizes[i]);
        assert_int_equal((uintptr_t)blocks[i] % 8, 0);
        memset(blocks[i], (int)(i % 251), sizes[i]);
    }
    assert_ptr_equal(blocks[0], first);
    for (size_t i = 0; i < COUNT; i++)
        for (size_t at = 0; at < sizes[i]; at++)
            assert_int_equal(blocks[i][at], i % 251);
    topo_arena_fini(&arena);
}

TEST(arena_limit_counts_all_allocations) {
    topo_arena arena = {.limit = 100};
    assert_non_null(topo_arena_alloc(&arena, 64));
    assert_null(topo_arena_alloc(&arena, 64));
    assert_true(arena.failed);
    topo_arena_fini(&arena);
    assert_string_equal(topo_arena_printf(&arena, "%d%s", 6, "4"), "64");
    assert_null(topo_arena_calloc(&arena, SIZE_MAX / 2, 4));
    topo_arena_fini(&arena);
}

TEST(buffer_stays_terminated_and_remembers_a_failure) {
    topo_buf buf = {0};
    assert_string_equal(topo_buf_text(&buf), "");
    for (int i = 0; i < 100; i++)
        topo_buf_printf(&buf, "%02d", i);
    topo_buf_consume(&buf, 194);
    topo_buf_truncate(&buf, 4);
    assert_null(topo_buf_extend(&buf, SIZE_MAX - 1));
    topo_buf_puts(&buf, "lost");
    assert_true(buf.failed);
    assert_string_equal(buf.data, "9798");
    topo_buf_fini(&buf);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arena_allocations_never_overlap),
        cmocka_unit_test(arena_limit_counts_all_allocations),
        cmocka_unit_test(buffer_stays_terminated_and_remembers_a_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
