#include "client/cli/launch/core/neighbours.h"

#include "base/map.h"
#include "client/cli/support/alloc.h"
#include "rpc/copy.h"
#include "topology/bounds.h"

uint64_t cli_host_id(const char *name) {
    return topo_hash(0, name, strlen(name));
}

static void remove_at(cli_neighbours *neighbours, size_t index) {
    rpc_copy_free(neighbours->all[index].peer);
    neighbours->all[index] = neighbours->all[--neighbours->count];
}

void cli_neighbours_fini(cli_neighbours *neighbours) {
    while (neighbours->count)
        remove_at(neighbours, 0);
    *neighbours = (cli_neighbours){0};
}

void cli_neighbours_update(cli_neighbours *neighbours, Topod__V1__Peer *const *peers, size_t count,
                           bool none_is_lost) {
    for (size_t i = neighbours->count; i--;) {
        const Topod__V1__Peer *known = neighbours->all[i].peer;
        size_t j = 0;
        while (j < count && strcmp(peers[j]->key, known->key) != 0)
            j++;
        if (j == count && (known->bystander || none_is_lost))
            remove_at(neighbours, i);
    }
    for (size_t j = 0; j < count && neighbours->count < CLI_MAX_NEIGHBOURS; j++) {
        size_t i = 0;
        while (i < neighbours->count && strcmp(peers[j]->key, neighbours->all[i].peer->key) != 0)
            i++;
        if (i < neighbours->count)
            continue;
        neighbours->all[neighbours->count++] = (cli_neighbour){
            .id = cli_host_id(peers[j]->host), .peer = cli_need(rpc_copy_new(&peers[j]->base))};
        neighbours->question.asked_ms = 0;
    }
}

uint64_t cli_neighbours_ask(cli_neighbours *neighbours, const cli_note *question, cli_ask_fn *ask,
                            void *user) {
    const cli_note *last = &neighbours->question;
    uint64_t now_ms = question->asked_ms;
    if (now_ms > last->asked_ms + CLI_STALL_MS)
        neighbours->listening_ms = now_ms;
    if (now_ms >= last->asked_ms + CLI_ASK_MS || question->over != last->over ||
        question->finished != last->finished) {
        neighbours->question = *question;
        for (size_t i = 0; i < neighbours->count; i++)
            ask(user, neighbours->all[i].peer, question);
    }
    return neighbours->count ? last->asked_ms + CLI_ASK_MS : CLI_NEVER;
}

cli_neighbour *cli_neighbours_find(const cli_neighbours *neighbours, const cli_note *note) {
    if (note->world != neighbours->question.world ||
        note->attempt_start_unix_ms != neighbours->question.attempt_start_unix_ms)
        return NULL;
    for (size_t i = 0; i < neighbours->count; i++) {
        if (neighbours->all[i].id == note->from)
            return (cli_neighbour *)&neighbours->all[i];
    }
    return NULL;
}

const char *cli_neighbours_lost(const cli_neighbours *neighbours, uint64_t now_ms) {
    const char *bystander = NULL;
    bool any_answers = false;
    for (const cli_neighbour *each = neighbours->all; each < neighbours->all + neighbours->count;
         each++) {
        bool silent = now_ms >= TOPO_MAX(each->heard_ms, neighbours->listening_ms) + CLI_SILENCE_MS;
        any_answers |= each->heard_ms && !silent;
        if (!each->heard_ms || !silent || each->finished)
            continue;
        if (!each->peer->bystander)
            return each->peer->host;
        bystander = each->peer->host;
    }
    return any_answers ? NULL : bystander;
}

bool cli_neighbours_lack_one(const cli_neighbours *neighbours, uint64_t now_ms) {
    size_t known = 0, heard = 0;
    for (size_t i = 0; i < neighbours->count; i++) {
        known += !neighbours->all[i].peer->bystander;
        heard += !neighbours->all[i].peer->bystander && neighbours->all[i].heard_ms;
    }
    return !known || (heard < known && now_ms >= neighbours->listening_ms + CLI_SILENCE_MS);
}

bool cli_neighbours_are_hidden(cli_neighbours *neighbours, uint64_t now_ms) {
    if (!neighbours->count || neighbours->any_heard || neighbours->said_hidden ||
        now_ms < neighbours->listening_ms + CLI_SILENCE_MS)
        return false;
    return neighbours->said_hidden = true;
}

/* ---- Endings ---- */

void cli_endings_fini(cli_endings *endings) {
    topo_buf_fini(&endings->starts);
}

bool cli_endings_have(const cli_endings *endings, uint32_t world, int64_t attempt_start_unix_ms) {
    const int64_t *starts = (const void *)endings->starts.data;
    return world < endings->starts.size / sizeof *starts && attempt_start_unix_ms > 0 &&
           attempt_start_unix_ms <= starts[world];
}

static void set(cli_endings *endings, uint32_t world, int64_t attempt_start_unix_ms) {
    size_t size = (world + (size_t)1) * sizeof(int64_t),
           more = size - TOPO_MIN(endings->starts.size, size);
    if (more)
        memset(cli_need(topo_buf_extend(&endings->starts, more)), 0, more);
    ((int64_t *)(void *)endings->starts.data)[world] = attempt_start_unix_ms;
}

void cli_endings_add(cli_endings *endings, uint32_t world, int64_t attempt_start_unix_ms) {
    if (world <= TOPO_MAX_RANKS && attempt_start_unix_ms > 0 &&
        !cli_endings_have(endings, world, attempt_start_unix_ms))
        set(endings, world, attempt_start_unix_ms);
}

void cli_endings_start(cli_endings *endings, uint32_t world, int64_t attempt_start_unix_ms) {
    if (cli_endings_have(endings, world, attempt_start_unix_ms))
        set(endings, world, attempt_start_unix_ms - 1);
}
