/* What the etcd store parses. An input is a URL on its first line, and then etcd's replies, each
 * after its size in two bytes: pages of a listing until the mirror is loaded, and then the watch's.
 */
#include <stdlib.h>

#include "rpc/decode.h"
#include "server/store/etcd/mirror.h"
#include "server/store/etcd/url.h"
#include "tests/fuzz/fuzz.h"

static void require(bool holds) {
    if (!holds)
        abort();
}

static bool check_batch(void *arg, const store_batch *batch, topo_error *error) {
    (void)arg, (void)error;
    for (size_t i = 0; i < batch->count; i++) {
        const store_change *change = &batch->changes[i];
        require(change->version > 0 && *change->key && strlen(change->key) <= STORE_KEY_MAX);
        require(i == 0 || strcmp(batch->changes[i - 1].key, change->key) < 0);
        require(change->value || (!batch->resync && change->size == 0));
        store_checksum(change->key, change->value, change->size); /* reads it all */
    }
    return true;
}

static void take_reply(store_mirror *mirror, const uint8_t *data, size_t size) {
    topo_arena arena = {0};
    topo_error error = {0};
    bool ok = true;
    if (mirror->loaded) {
        Etcdserverpb__WatchResponse *reply =
            rpc_decode(&etcdserverpb__watch_response__descriptor, NULL, data, size, &arena, NULL);
        int64_t before = mirror->revision;
        ok = !reply || store_mirror_apply(mirror, reply->events, reply->n_events, &error);
        require(!ok || mirror->revision >= before);
    } else {
        Etcdserverpb__RangeResponse *page =
            rpc_decode(&etcdserverpb__range_response__descriptor, NULL, data, size, &arena, NULL);
        ok = !page || !page->header ||
             store_mirror_list(mirror, page, page->header->revision, &error);
    }
    require(ok || (!mirror->loaded && *error.message));
    topo_arena_fini(&arena);
}

static void check_garbage(store_mirror *mirror) {
    store_blob_id garbage[8];
    store_mirror_mark(mirror);
    size_t count = store_mirror_sweep(mirror, garbage, TOPO_COUNT(garbage));
    TOPO_MAP_FOREACH (slot, &mirror->records.entries) {
        const store_blob_id *used = &((const store_entry *)slot->value)->blob;
        for (size_t i = 0; used->lease && i < count; i++)
            require(memcmp(used, &garbage[i], sizeof *used) != 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *end = data + size, *at = size ? memchr(data, '\n', size) : NULL;
    char *text = at ? strndup((const char *)data, (size_t)(at++ - data)) : NULL;
    store_url url;
    topo_error error;
    bool parsed = text && store_url_parse(text, &url, &error);
    free(text);
    if (!parsed)
        return 0;
    require(url.member_count > 0 && strchr(url.root, '@') == url.root + strlen(url.root) - 1);

    store_mirror mirror = {url.root, check_batch};
    while (end - at >= 2) {
        size_t reply_size = TOPO_MIN((size_t)(at[0] << 8 | at[1]), (size_t)(end - at - 2));
        take_reply(&mirror, at + 2, reply_size);
        check_garbage(&mirror);
        at += 2 + reply_size;
    }
    store_mirror_reset(&mirror);
    return 0;
}
