/* What this daemon publishes: a claim for each of its sessions, and its refusals.
 *
 * The sessions lie in pages of SRV_PART_SLOTS, and each page is one record. Changes mark their
 * page, and one write at a time carries the marked ones. So a storm of joins costs few writes, and
 * no join costs more than a page, whatever the size of the job.
 *
 * A write that is stored also shows that hosts could have joined then. So while a host is waited
 * for in a shared store, and there is nothing else to write, an empty record serves as a probe.
 */
#pragma once

#include "server/membership/core/state.h"

enum {
    SRV_REFUSALS_PAGE,
    SRV_PROBE_PAGE,
    SRV_FIRST_SESSION_PAGE
};

void srv_presence_init(srv_presence *presence);

/* It must have no session or refusal left. */
void srv_presence_fini(srv_presence *presence);

/* Gives `session` a page and a slot. Fails for want of memory. */
TOPO_MUST_USE bool srv_presence_add(srv_members *members, srv_session *session);
void srv_presence_remove(srv_members *members, srv_session *session);

/* Whether any of this daemon's own hosts has spoken since then, or is judged by pings. */
bool srv_presence_has_heard(const srv_members *members, uint64_t since_ms);

/* What is on this page has changed. Fails for want of memory, if it is a new page. */
bool srv_presence_mark(srv_members *members, size_t page);

/* The store has lost this daemon's records. */
void srv_presence_mark_all(srv_members *members);

/* When to call srv_presence_publish, or SRV_NEVER. */
uint64_t srv_presence_due_ms(const srv_members *members);
void srv_presence_publish(srv_members *members);

/* The write has been answered. */
void srv_presence_settle(srv_members *members, bool stored);

/* Whether it has no session, and nothing to publish. */
bool srv_presence_is_idle(const srv_presence *presence);

/* What has come back from the store of a page, or NULL. */
srv_part *srv_presence_part(const srv_members *members, size_t page);

/* Has the claims of sessions that have closed yield, before the store has heard of that. */
void srv_presence_doubt_closed(srv_members *members);
