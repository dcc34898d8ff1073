/* Tensor names without expanding templates, against expanding them. */
#include "base/map.h"
#include "tests/unit/topology/specs.h"
#include "topology/names.h"

#define LAYERS 4
#define EXPERTS 3

static char *random_name(void) {
    static const char *const NUMBERS[] = {"0", "1", "2", "3", "4", "01"};
    const char *slots[3];
    for (size_t i = 0; i < 3; i++)
        slots[i] = NUMBERS[below(TOPO_COUNT(NUMBERS))];
    if (below(4))
        slots[below(3)] = "{layer}";
    if (below(2))
        slots[below(3)] = "{expert}";
    return TEXT("%s.%s_%s", slots[0], slots[1], slots[2]);
}

static char *filled_in(const char *name, const char *mark, uint32_t number) {
    const char *at = strstr(name, mark);
    return at ? TEXT("%.*s%u%s", (int)(at - name), name, number, at + strlen(mark))
              : TEXT("%s", name);
}

/* Adds the tensor's names to `owners`. False if one was there. */
static bool expand(TensorSpec *tensor, topo_map *owners) {
    size_t layers = tensor->n_layers                  ? tensor->n_layers
                    : strstr(tensor->name, "{layer}") ? LAYERS
                                                      : 1;
    uint32_t experts = strstr(tensor->name, "{expert}") ? EXPERTS : 1;
    size_t expected = owners->count + layers * experts;
    for (uint32_t at = 0; at < layers * experts; at++) {
        uint32_t layer = tensor->n_layers ? tensor->layers[at / experts] : at / experts;
        char *name = filled_in(filled_in(tensor->name, "{layer}", layer), "{expert}", at % experts);
        assert_true(topo_map_puts(owners, name, tensor));
    }
    return owners->count == expected;
}

static void check_lookups(const topo_job *job, const topo_map *owners) {
    for (uint32_t at = 0; at < 125; at++) {
        char *name = TEXT("%u.%u_%u", at / 25, at / 5 % 5, at % 5), again[TOPO_MAX_NAME + 1];
        topo_instance found;
        bool known = topo_names_find(job->names, name, &found);
        assert_ptr_equal(known ? found.tensor->spec : NULL, topo_map_gets(owners, name));
        if (known) {
            topo_instance_name(found, again);
            assert_string_equal(again, name);
        }
    }
}

TEST(names_collide_and_are_found_just_as_when_expanded) {
    size_t distinct_count = 0;
    for (uint64_t seed = 0; seed < 3000; seed++) {
        specs_reset(seed);
        JobSpec *spec = vllm_spec(1, 1, 1);
        spec->model->layers = LAYERS;
        spec->model->experts = EXPERTS;
        topo_map owners = {0};
        bool distinct = true;
        char *name = random_name();
        for (uint32_t count = 2 + below(5); count > 0; count--) {
            name = strstr(name, "{layer}") && below(3) == 0 ? name : random_name();
            TensorSpec *tensor = add_tensor(spec, name, 0, NULL);
            for (uint32_t layer = 0; strstr(name, "{layer}") && layer < LAYERS; layer++)
                if (below(3) == 0)
                    *ADD(tensor, layers) = layer;
            distinct &= expand(tensor, &owners);
        }
        topo_error error;
        topo_job *job = topo_job_new(spec, NULL, &error);
        assert_int_equal(job != NULL, distinct);
        if (job)
            check_lookups(job, &owners);
        else
            assert_non_null(topo_map_get(&owners, error.message, strcspn(error.message, ":")));
        distinct_count += distinct;
        topo_job_free(job);
        topo_map_fini(&owners);
    }
    assert_in_range(distinct_count, 1000, 2500);
}

TEST(an_explanation_lists_every_violation_where_an_error_counts_the_rest) {
    specs_reset(0);
    JobSpec *spec = vllm_spec(2, 1, 1);
    topo_buf text = {0};
    topo_job_explain(spec, &text);
    assert_int_equal(text.size, 0);
    for (int i = 0; i < 500; i++)
        add_split(add_tensor(spec, TEXT("w%d", i), 1, (uint64_t[]){3}), 0, "tp")->rule = 3;
    topo_error error;
    assert_null(topo_job_new(spec, NULL, &error));
    assert_contains(error.message, " more violations\ntp 1 or 3 would work");
    topo_job_explain(spec, &text);
    assert_contains(text.data, "w499: dim 0 has length 3, which tp=2 does not divide\ntp 1 or 3");
    topo_buf_fini(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_collide_and_are_found_just_as_when_expanded),
        cmocka_unit_test(an_explanation_lists_every_violation_where_an_error_counts_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
