#include "server/membership/presence.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "rpc/encode.h"
#include "server/membership/copy.h"
#include "server/membership/room.h"
#include "server/membership/session.h"
#include "topology/hostmap.h"
#include "topology/hostname.h"

/* A commit takes pages until it has passed either limit. */
#define MAX_COMMIT_PAGES 64
#define MAX_COMMIT_BYTES ((size_t)256 << 10)

/* Commits are 1 ms apart, and 1 ms more for each so many sessions, up to the second number. */
#define SESSIONS_PER_MS 8
#define MAX_PAUSE_MS 25

void srv_presence_init(srv_presence *presence, srv_room *room) {
    *presence = (srv_presence){.room = room};
}

static void free_refusals(srv_presence *presence) {
    while (presence->refusal_count)
        srv_copy_free(presence->refusals[--presence->refusal_count]);
}

void srv_presence_fini(srv_presence *presence) {
    for (size_t i = 0; i < presence->page_count; i++) {
        for (uint32_t slot = 0; slot < SRV_PART_SLOTS; slot++)
            srv_session_free(presence->pages[i]->sessions[slot]);
        free(presence->pages[i]);
    }
    free(presence->pages);
    free_refusals(presence);
}

/* ---- Changes ---- */

static bool add_page(srv_presence *presence) {
    char key[STORE_KEY_MAX];
    int size = snprintf(key, sizeof key, SRV_PRESENCE_PREFIX "%s/%s/%zu", presence->room->name,
                        store_replica_id(presence->room->membership->jobs->storage->store),
                        presence->page_count);
    srv_page **pages = realloc(presence->pages, (presence->page_count + 1) * sizeof *pages);
    if (!pages)
        return false;
    presence->pages = pages;
    srv_page *page = calloc(1, sizeof *page + (size_t)size + 1);
    if (!page)
        return false;
    memcpy(page->key, key, (size_t)size);
    pages[presence->page_count++] = page;
    return true;
}

void srv_presence_mark(srv_presence *presence, size_t page) {
    if (presence->pages[page]->marked)
        return;
    presence->pages[page]->marked = true;
    presence->marked_count++;
    srv_room_schedule(presence->room);
}

void srv_presence_mark_all(srv_presence *presence) {
    for (size_t page = 0; page < presence->page_count; page++)
        srv_presence_mark(presence, page);
}

bool srv_presence_add(srv_presence *presence, srv_session *session) {
    size_t *index = &presence->first_with_room;
    while (*index < presence->page_count && presence->pages[*index]->count == SRV_PART_SLOTS)
        ++*index;
    if (*index == presence->page_count && !add_page(presence))
        return false;
    srv_page *page = presence->pages[*index];
    uint32_t slot = 0;
    while (page->sessions[slot])
        slot++;
    page->sessions[slot] = session;
    page->count++;
    presence->session_count++;
    session->page = *index;
    session->claim.slot = slot;
    srv_presence_mark(presence, *index);
    return true;
}

void srv_presence_remove(srv_presence *presence, srv_session *session) {
    srv_page *page = presence->pages[session->page];
    page->sessions[session->claim.slot] = NULL;
    page->count--;
    presence->session_count--;
    presence->first_with_room = TOPO_MIN(presence->first_with_room, session->page);
    srv_presence_mark(presence, session->page);
}

static void remove_refusal(srv_presence *presence, size_t index) {
    Topod__V1__Refusal **list = presence->refusals;
    srv_copy_free(list[index]);
    memmove(&list[index], &list[index + 1], (--presence->refusal_count - index) * sizeof *list);
}

void srv_presence_refuse(srv_presence *presence, const char *host, const char *reason,
                         bool second_claimant) {
    Topod__V1__Refusal refusal = TOPOD__V1__REFUSAL__INIT;
    refusal.host = (char *)host;
    refusal.reason = (char *)reason;
    refusal.second_claimant = second_claimant;
    refusal.unix_ms = topo_unix_ms();
    Topod__V1__Refusal *copy = srv_copy_new(&refusal.base), **list = presence->refusals;
    if (!copy)
        return;
    size_t old = 0;
    while (old < presence->refusal_count && topo_natural_compare(list[old]->host, host) != 0)
        old++;
    if (old == SRV_MAX_REFUSALS)
        old = 0;
    if (old < presence->refusal_count)
        remove_refusal(presence, old);
    list[presence->refusal_count++] = copy;
    srv_room_forget_status(presence->room);
    srv_presence_mark(presence, 0);
}

void srv_presence_forget_admitted(srv_presence *presence) {
    topo_arena arena = {0};
    topo_map refused = {0};
    bool ok = presence->refusal_count > 0;
    for (size_t i = 0; ok && i < presence->refusal_count; i++)
        ok = topo_hostmap_put(&refused, presence->refusals[i]->host, presence->refusals[i], &arena);
    const topo_list *claims = &presence->room->roster.claims;
    for (const topo_list *link = claims->next; ok && link != claims; link = link->next) {
        const srv_claim *claim = TOPO_CONTAINER_OF(link, srv_claim, link);
        const Topod__V1__Refusal *refusal = topo_hostmap_get(&refused, claim->record->host->name);
        if (refusal && claim->verdict == SRV_CLAIM_STANDS &&
            claim->record->join_unix_ms >= refusal->unix_ms)
            topo_hostmap_remove(&refused, refusal->host);
    }
    for (size_t i = presence->refusal_count; ok && i--;) {
        if (!topo_hostmap_get(&refused, presence->refusals[i]->host)) {
            remove_refusal(presence, i);
            srv_presence_mark(presence, 0);
        }
    }
    topo_map_fini(&refused);
    topo_arena_fini(&arena);
}

void srv_presence_forget_refusals(srv_presence *presence) {
    if (presence->refusal_count)
        srv_presence_mark(presence, 0);
    free_refusals(presence);
}

/* ---- Publishing ---- */

uint64_t srv_presence_due_ms(const srv_presence *presence) {
    bool due =
        presence->marked_count && !presence->committing && presence->room->membership->online;
    return due ? presence->next_commit_ms : SRV_NEVER;
}

bool srv_presence_is_idle(const srv_presence *presence) {
    return !presence->session_count && !presence->marked_count && !presence->committing;
}

/* Appends the page's record, or nothing if it has nothing to say. */
static bool encode_page(srv_presence *presence, size_t index, topo_buf *out) {
    srv_claim_record *claims[SRV_PART_SLOTS];
    srv_presence_record record = TOPOD__STORE__V1__PRESENCE__INIT;
    record.format = SRV_RECORD_FORMAT;
    record.claims = claims;
    for (uint32_t slot = 0; slot < SRV_PART_SLOTS; slot++) {
        srv_session *session = presence->pages[index]->sessions[slot];
        if (session)
            claims[record.n_claims++] = &session->claim;
    }
    record.refusals = presence->refusals;
    record.n_refusals = index == 0 ? presence->refusal_count : 0;
    return (!record.n_claims && !record.n_refusals) || rpc_encode(&record.base, out);
}

static void settle(srv_presence *presence, bool stored) {
    presence->committing = false;
    if (!stored)
        presence->next_commit_ms = topo_monotonic_ms() + SRV_RETRY_MS;
    for (size_t i = 0; i < presence->page_count; i++) {
        if (presence->pages[i]->sent && !stored)
            srv_presence_mark(presence, i);
        presence->pages[i]->sent = false;
    }
    srv_room_schedule(presence->room);
}

static void on_committed(void *arg, store_outcome outcome, const char *message) {
    srv_presence *presence = arg;
    settle(presence, outcome == STORE_OK);
    if (outcome == STORE_FULL)
        srv_sessions_turn_away(presence->room, message);
}

void srv_presence_publish(srv_presence *presence, uint64_t now_ms) {
    store_op ops[MAX_COMMIT_PAGES];
    store_txn txn = {.ops = ops};
    topo_buf bytes = {0};
    bool ok = true;
    for (size_t n = 0; n < presence->page_count && txn.op_count < MAX_COMMIT_PAGES &&
                       bytes.size < MAX_COMMIT_BYTES;
         n++) {
        /* Going round, so that busy pages cannot hold the later ones back. */
        size_t index = presence->last_sent = (presence->last_sent + 1) % presence->page_count;
        srv_page *page = presence->pages[index];
        if (!page->marked)
            continue;
        page->marked = false;
        page->sent = true;
        presence->marked_count--;
        size_t before = bytes.size;
        ok &= encode_page(presence, index, &bytes);
        size_t size = bytes.size - before;
        ops[txn.op_count++] =
            (store_op){size ? STORE_PUT_EPHEMERAL : STORE_DELETE, page->key, NULL, size};
    }
    const char *next = bytes.data;
    for (size_t i = 0; ok && i < txn.op_count; i++) {
        if (ops[i].size) {
            ops[i].value = next;
            next += ops[i].size;
        }
    }
    presence->committing = true;
    presence->next_commit_ms =
        now_ms + TOPO_MIN(1 + presence->session_count / SESSIONS_PER_MS, MAX_PAUSE_MS);
    store_handle *store = presence->room->membership->jobs->storage->store;
    if (!ok || !store_commit(store, &txn, on_committed, presence, NULL))
        settle(presence, false);
    topo_buf_fini(&bytes);
}

/* ---- What has come back ---- */

srv_part *srv_presence_part(const srv_presence *presence, size_t page) {
    return topo_map_gets(&presence->room->roster.parts, presence->pages[page]->key);
}

void srv_presence_doubt_closed(srv_presence *presence) {
    for (size_t i = 0; i < presence->page_count; i++) {
        const srv_page *page = presence->pages[i];
        srv_part *part = page->marked || page->sent ? srv_presence_part(presence, i) : NULL;
        for (uint32_t slot = 0; part && slot < SRV_PART_SLOTS; slot++) {
            const srv_session *session = page->sessions[slot];
            srv_claim *claim = part->claims[slot];
            if (claim &&
                (!session || session->claim.left || session->claim.serial != claim->record->serial))
                claim->yields = true;
        }
    }
}
