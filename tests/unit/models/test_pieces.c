/* The runs of a box, against a copy made an element at a time. */
#include "client/cli/commands/models/pieces.h"
#include "tests/unit/test.h"

#define DIMS 4
#define LONGEST 4
#define ELEMENT 2  /* bytes */
#define START 1000 /* of the tensor in its file */
#define MOST_BYTES (5 * 5 * 5 * 5 * ELEMENT)

typedef struct {
    uint64_t global[DIMS], local[DIMS], offset[DIMS], shape[DIMS], local_offset[DIMS];
    size_t dims;
} geometry;

static geometry random_geometry(uint64_t *seed) {
    geometry g = {.dims = test_random(seed, DIMS + 1)};
    for (size_t d = 0; d < g.dims; d++) {
        g.global[d] = 1 + test_random(seed, LONGEST);
        g.shape[d] = 1 + test_random(seed, g.global[d]);
        g.offset[d] = test_random(seed, g.global[d] - g.shape[d] + 1);
        g.local[d] = g.shape[d] + test_random(seed, 2);
        g.local_offset[d] = test_random(seed, g.local[d] - g.shape[d] + 1);
    }
    return g;
}

static cli_runs runs_of(geometry *g) {
    Topod__V1__Box box = {.n_shape = g->dims,
                          .shape = g->shape,
                          .offset = g->offset,
                          .local_offset = g->local_offset},
                   *boxes = &box;
    Topod__V1__Shard shard = {
        .global_shape = g->global, .local_shape = g->local, .n_boxes = 1, .boxes = &boxes};
    cli_stored_tensor stored = {.dtype = "F16", .offset = START};
    return cli_piece_runs(&(cli_piece){&shard, &stored}, 0);
}

/* For each byte of the shard, the offset in the file that it comes from. */
static void copy_elements(const geometry *g, size_t dim, uint64_t from, uint64_t to,
                          uint64_t *sources) {
    if (dim == g->dims) {
        for (uint64_t byte = 0; byte < ELEMENT; byte++)
            sources[to * ELEMENT + byte] = START + from * ELEMENT + byte;
        return;
    }
    for (uint64_t i = 0; i < g->shape[dim]; i++)
        copy_elements(g, dim + 1, from * g->global[dim] + g->offset[dim] + i,
                      to * g->local[dim] + g->local_offset[dim] + i, sources);
}

TEST(runs_copy_each_byte_of_a_box_to_its_place) {
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        geometry g = random_geometry(&seed);
        uint64_t expected[MOST_BYTES] = {0}, found[MOST_BYTES] = {0};
        copy_elements(&g, 0, 0, 0, expected);
        cli_runs runs = runs_of(&g);
        for (uint64_t i = 0, from, to; i < cli_runs_count(&runs, 0); i++) {
            cli_runs_at(&runs, 0, i, &from, &to);
            for (uint64_t byte = 0; byte < runs.length; byte++)
                found[to + byte] += from + byte;
        }
        assert_memory_equal(found, expected, sizeof found);
    }
}

TEST(whole_rows_are_one_run) {
    geometry g = {{4, 3, 2}, {3, 3, 2}, {2, 0, 0}, {2, 3, 2}, .dims = 3};
    cli_runs runs = runs_of(&g);
    assert_int_equal(runs.loop_count, 0);
    assert_int_equal(runs.from, START + 12 * ELEMENT);
    assert_int_equal(runs.length, 12 * ELEMENT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_copy_each_byte_of_a_box_to_its_place),
        cmocka_unit_test(whole_rows_are_one_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
