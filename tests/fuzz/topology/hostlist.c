/* A host list that parses gives good names, which compress to a list of the same names. */
#include <assert.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "topology/hostlist.h"
#include "topology/hostname.h"

#define SAMPLE 64

static int sign(int number) {
    return (number > 0) - (number < 0);
}

static void check_round_trip(const char *const *names, uint32_t count, topo_arena *arena) {
    topo_buf text = {0};
    topo_hostlist list;
    topo_hostlist_compress(&text, names, count);
    bool parsed = topo_hostlist_parse(&list, topo_buf_text(&text), arena, NULL);
    assert(parsed && list.count == count);
    for (uint32_t i = 0; i < count; i++) {
        char name[TOPO_MAX_HOST_NAME + 1];
        topo_hostlist_name(&list, i, name);
        assert(strcmp(name, names[i]) == 0);
    }
    topo_buf_fini(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    topo_arena arena = {0};
    topo_hostlist list;
    topo_error error;
    if (topo_hostlist_parse(&list, topo_arena_copy(&arena, data, size), &arena, &error)) {
        const char *names[SAMPLE];
        uint32_t count = TOPO_MIN(list.count, SAMPLE);
        for (uint32_t i = 0; i < count; i++) {
            char name[TOPO_MAX_HOST_NAME + 1];
            topo_hostlist_name(&list, i < count / 2 ? i : list.count - (count - i), name);
            names[i] = topo_arena_strdup(&arena, name);
            int order = topo_natural_compare(names[0], name);
            assert(topo_host_name_check(name, NULL));
            assert(sign(order) == -sign(topo_natural_compare(name, names[0])));
            assert(!order == (topo_host_compare(names[0], name) == TOPO_HOST_SAME));
        }
        check_round_trip(names, count, &arena);
    }
    topo_arena_fini(&arena);
    return 0;
}
