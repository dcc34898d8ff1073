/* A token is accepted only in the form that was made, and one made from any position reads back. */
#include <assert.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "topology/page.h"

static void check_read(const topo_page_key *key, const char *token, topo_arena *arena) {
    topo_page_position position;
    uint64_t revision;
    topo_error error;
    bool known = topo_page_revision(key->job, 0, token, &revision, &error);
    if (*token && topo_page_read(key, token, &position, &error)) {
        const char *again = topo_page_token(key, position, arena);
        assert(known && revision == key->revision && strcmp(again, token) == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    topo_arena arena = {0};
    uint64_t words[5] = {0};
    if (size)
        memcpy(words, data, TOPO_MIN(size, sizeof words));
    topo_page_key key = {"job", words[0], words[1]};
    check_read(&key, topo_arena_copy(&arena, data, size), &arena);

    topo_page_position position;
    char *token = topo_page_token(&key, (topo_page_position){words[2], words[3]}, &arena);
    bool read = topo_page_read(&key, token, &position, NULL);
    assert(read && position.item == words[2] && position.part == words[3]);
    token[words[4] % strlen(token)] = (char)(words[4] >> 56);
    check_read(&key, token, &arena);
    topo_arena_fini(&arena);
    return 0;
}
