#include "server/membership/core/presence.h"

#include <stdio.h>
#include <stdlib.h>

#include "rpc/encode.h"

/* A write takes pages until it has passed this, or SRV_MAX_WRITES. */
#define MAX_WRITE_BYTES ((size_t)256 << 10)

/* Writes are 1 ms apart, and 1 ms more for each so many sessions, up to the second number. */
#define SESSIONS_PER_MS 8
#define MAX_PAUSE_MS 25

/* So many probes go into a grace period, if they are not closer than the second number. */
#define PROBES_PER_GRACE 6
#define MIN_PROBE_PAUSE_MS 250

void srv_presence_init(srv_presence *presence) {
    *presence = (srv_presence){.first_with_room = SRV_FIRST_SESSION_PAGE,
                               .started_ms = SRV_NEVER,
                               .refusals_due_ms = SRV_NEVER};
}

void srv_presence_fini(srv_presence *presence) {
    for (size_t i = 0; i < presence->page_count; i++)
        free(presence->pages[i]);
    free(presence->pages);
}

/* ---- Changes ---- */

static bool add_page(srv_members *members) {
    srv_presence *presence = &members->presence;
    const srv_members_config *config = &members->config;
    srv_page **pages = realloc(presence->pages, (presence->page_count + 1) * sizeof *pages);
    if (!pages)
        return false;
    presence->pages = pages;
    size_t size =
        sizeof SRV_PRESENCE_PREFIX "//4294967295" + strlen(config->job) + strlen(config->daemon_id);
    srv_page *page = calloc(1, sizeof *page + size);
    if (!page)
        return false;
    snprintf(page->key, size, SRV_PRESENCE_PREFIX "%s/%s/%u", config->job, config->daemon_id,
             (unsigned)presence->page_count);
    pages[presence->page_count++] = page;
    return true;
}

bool srv_presence_mark(srv_members *members, size_t page) {
    srv_presence *presence = &members->presence;
    while (page >= presence->page_count) {
        if (!add_page(members))
            return false;
    }
    presence->marked_count += !presence->pages[page]->marked;
    presence->pages[page]->marked = true;
    return true;
}

void srv_presence_mark_all(srv_members *members) {
    for (size_t page = 0; page < members->presence.page_count; page++)
        srv_presence_mark(members, page);
}

bool srv_presence_add(srv_members *members, srv_session *session) {
    srv_presence *presence = &members->presence;
    size_t *index = &presence->first_with_room;
    while (*index < presence->page_count && presence->pages[*index]->count == SRV_PART_SLOTS)
        ++*index;
    if (!srv_presence_mark(members, *index))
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
    return true;
}

void srv_presence_remove(srv_members *members, srv_session *session) {
    srv_presence *presence = &members->presence;
    srv_page *page = presence->pages[session->page];
    page->sessions[session->claim.slot] = NULL;
    page->count--;
    presence->session_count--;
    presence->first_with_room = TOPO_MIN(presence->first_with_room, session->page);
    srv_presence_mark(members, session->page);
}

bool srv_presence_has_heard(const srv_members *members, uint64_t since_ms) {
    for (size_t i = SRV_FIRST_SESSION_PAGE; i < members->presence.page_count; i++) {
        for (uint32_t slot = 0; slot < SRV_PART_SLOTS; slot++) {
            const srv_session *session = members->presence.pages[i]->sessions[slot];
            if (session && !session->claim.left &&
                (!session->claim.host->heartbeats ||
                 members->config.effects->heard_ms(session->stream) >= since_ms))
                return true;
        }
    }
    return false;
}

/* ---- Publishing ---- */

/* When the probe is next to be written, or taken away. */
static uint64_t probe_due_ms(const srv_members *members) {
    uint64_t deadline_ms = members->found.deadline_ms;
    if (!members->config.shared_store || members->stale)
        return SRV_NEVER;
    if (deadline_ms == SRV_NEVER)
        return members->presence.probing ? 0 : SRV_NEVER;
    uint64_t pause_ms = members->config.grace_period_ms / PROBES_PER_GRACE;
    return TOPO_MIN(deadline_ms, members->known_ms + TOPO_MAX(pause_ms, MIN_PROBE_PAUSE_MS));
}

uint64_t srv_presence_due_ms(const srv_members *members) {
    const srv_presence *presence = &members->presence;
    if (presence->started_ms != SRV_NEVER || !members->online)
        return SRV_NEVER;
    uint64_t due_ms =
        presence->marked_count ? 0 : TOPO_MIN(probe_due_ms(members), presence->refusals_due_ms);
    return TOPO_MAX(due_ms, presence->next_write_ms);
}

bool srv_presence_is_idle(const srv_presence *presence) {
    return !presence->session_count && !presence->marked_count && !presence->probing &&
           presence->started_ms == SRV_NEVER && presence->refusals_due_ms == SRV_NEVER;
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
    record.n_refusals = index == SRV_REFUSALS_PAGE ? presence->refusal_count : 0;
    bool wanted =
        record.n_claims || record.n_refusals || (index == SRV_PROBE_PAGE && presence->probing);
    return !wanted || rpc_encode(&record.base, out);
}

static void mark_what_is_due(srv_members *members) {
    srv_presence *presence = &members->presence;
    if (members->now.ms >= probe_due_ms(members) && srv_presence_mark(members, SRV_PROBE_PAGE))
        presence->probing = members->found.deadline_ms != SRV_NEVER;
    if (members->now.ms >= presence->refusals_due_ms &&
        srv_presence_mark(members, SRV_REFUSALS_PAGE)) {
        presence->refusals_due_ms = SRV_NEVER;
        presence->refusals_marked_ms = members->now.ms;
    }
}

void srv_presence_publish(srv_members *members) {
    srv_presence *presence = &members->presence;
    mark_what_is_due(members);
    srv_record records[SRV_MAX_WRITES];
    size_t count = 0;
    topo_buf bytes = {0};
    bool ok = true;
    for (size_t n = 0;
         n < presence->page_count && count < SRV_MAX_WRITES && bytes.size < MAX_WRITE_BYTES; n++) {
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
        records[count++] = (srv_record){.key = page->key, .size = bytes.size - before};
    }
    for (size_t i = 0, offset = 0; ok && i < count; offset += records[i++].size)
        records[i].value = records[i].size ? bytes.data + offset : NULL;
    presence->puts = bytes.size > 0;
    presence->started_ms = members->now.ms;
    presence->next_write_ms =
        members->now.ms + TOPO_MIN(1 + presence->session_count / SESSIONS_PER_MS, MAX_PAUSE_MS);
    if (!ok || !count || !members->config.effects->publish(members->config.user, records, count))
        srv_presence_settle(members, false);
    topo_buf_fini(&bytes);
}

void srv_presence_settle(srv_members *members, bool stored) {
    srv_presence *presence = &members->presence;
    /* A store that is full still deletes. */
    if (stored && presence->puts)
        members->known_ms = presence->started_ms;
    if (members->known_ms >= members->found.deadline_ms)
        srv_stir(members);
    presence->started_ms = SRV_NEVER;
    if (!stored)
        presence->next_write_ms = members->now.ms + SRV_RETRY_MS;
    for (size_t i = 0; i < presence->page_count; i++) {
        if (presence->pages[i]->sent && !stored)
            srv_presence_mark(members, i);
        presence->pages[i]->sent = false;
    }
}

/* ---- What has come back ---- */

srv_part *srv_presence_part(const srv_members *members, size_t page) {
    return topo_map_gets(&members->parts, members->presence.pages[page]->key);
}

void srv_presence_doubt_closed(srv_members *members) {
    for (size_t i = SRV_FIRST_SESSION_PAGE; i < members->presence.page_count; i++) {
        const srv_page *page = members->presence.pages[i];
        srv_part *part = page->marked || page->sent ? srv_presence_part(members, i) : NULL;
        for (uint32_t slot = 0; part && slot < SRV_PART_SLOTS; slot++) {
            const srv_session *session = page->sessions[slot];
            srv_claim *claim = part->claims[slot];
            if (claim &&
                (!session || session->claim.left || session->claim.serial != claim->record->serial))
                claim->yields = true;
        }
    }
}
