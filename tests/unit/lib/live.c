#include "tests/unit/lib/live.h"

#include <stdio.h>
#include <stdlib.h>

topod_client *client;
topod_error error;

static const void *kept[256];
static size_t kept_count;

const void *keep(const void *result) {
    if (!result || kept_count == sizeof kept / sizeof *kept) {
        fail_msg("%s: %s", topod_code_name(error.code), error.message);
        abort();
    }
    return kept[kept_count++] = result;
}

void ask(const char *action) {
    printf("? %s\n", action);
    fflush(stdout);
    assert_int_equal(getchar(), '\n');
}

const topod_applied *try_apply(const char *name, uint32_t tp, uint32_t dp,
                               const topod_change *change) {
    const topod_split *splits[] = {
        TOPOD_NEW(topod_split, .axes = (const char *[]){"tp"}, .axis_count = 1)};
    const topod_tensor_spec *tensors[] = {
        TOPOD_NEW(topod_tensor_spec, .name = "w", .shape = (uint64_t[]){8, 3}, .dim_count = 2,
                  .dtype = "F32", .splits = splits, .split_count = 1)};
    const topod_job_spec *spec =
        TOPOD_NEW(topod_job_spec, .name = name,
                  .parallelism = TOPOD_NEW(topod_parallelism, .tensor_parallel_size = tp,
                                           .data_parallel_size = dp),
                  .model = TOPOD_NEW(topod_model, .tensors = tensors, .tensor_count = 1));
    return topod_apply_job(client, spec, change, &error);
}

static int connect_client(void **state) {
    (void)state;
    client = topod_connect(NULL, &error);
    return client ? 0 : fputs(error.message, stderr);
}

static int free_all(void **state) {
    (void)state;
    topod_disconnect(client);
    while (kept_count > 0)
        topod_free(kept[--kept_count]);
    return 0;
}

/* With no argument it lists the tests. */
int main(int argc, char **argv) {
    const struct CMUnitTest *const files[] = {call_tests, fault_tests, host_tests};
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        for (const struct CMUnitTest *test = files[i]; test->name; test++) {
            const struct CMUnitTest one[] = {*test};
            if (argc < 2)
                puts(test->name);
            else if (strcmp(argv[1], test->name) == 0)
                return cmocka_run_group_tests(one, connect_client, free_all);
        }
    }
    return argc >= 2;
}
