/* What one replica publishes of one job: a claim for each of its sessions, and its refusals.
 *
 * The sessions lie in pages of SRV_PART_SLOTS, and each page is one ephemeral record. Changes mark
 * their page, and one commit at a time carries the marked ones. So a storm of joins costs few
 * commits, and no join costs more than a page, whatever the size of the job.
 */
#pragma once

#include "server/membership/describe.h"
#include "server/membership/roster.h"

#define SRV_PRESENCE_PREFIX "presence/"

typedef struct srv_room srv_room;
typedef struct srv_session srv_session;

typedef struct {
    srv_session *sessions[SRV_PART_SLOTS];
    uint32_t count;
    bool marked, sent; /* `sent`: it is in the commit under way */
    char key[];
} srv_page;

typedef struct {
    srv_room *room;
    srv_page **pages;
    size_t page_count;
    size_t first_with_room; /* no earlier page has a free slot */
    size_t last_sent;
    size_t session_count, marked_count;
    bool committing;
    uint64_t next_commit_ms;
    Topod__V1__Refusal *refusals[SRV_MAX_REFUSALS]; /* oldest first, one for each host */
    size_t refusal_count;
} srv_presence;

void srv_presence_init(srv_presence *presence, srv_room *room);

/* Frees the sessions that are left too. */
void srv_presence_fini(srv_presence *presence);

/* Gives `session` a page and a slot. Fails for want of memory. */
TOPO_MUST_USE bool srv_presence_add(srv_presence *presence, srv_session *session);
void srv_presence_remove(srv_presence *presence, srv_session *session);

/* A claim on this page has changed. */
void srv_presence_mark(srv_presence *presence, size_t page);

/* The store has lost this replica's records. */
void srv_presence_mark_all(srv_presence *presence);

/* Remembers a refusal, if there is memory for it. */
void srv_presence_refuse(srv_presence *presence, const char *host, const char *reason,
                         bool second_claimant);
void srv_presence_forget_refusals(srv_presence *presence);

/* Forgets the refusals of hosts that have been admitted since, by any replica. */
void srv_presence_forget_admitted(srv_presence *presence);

/* When to call srv_presence_publish, or SRV_NEVER. */
uint64_t srv_presence_due_ms(const srv_presence *presence);
void srv_presence_publish(srv_presence *presence, uint64_t now_ms);

/* Whether it has no session, and nothing to publish. */
bool srv_presence_is_idle(const srv_presence *presence);

/* What has come back through the feed of a page, or NULL. */
srv_part *srv_presence_part(const srv_presence *presence, size_t page);

/* Has the claims of sessions that have closed yield, before the store has heard of that. */
void srv_presence_doubt_closed(srv_presence *presence);
