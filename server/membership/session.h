/* A session: a Join stream as the coordinator has it.
 *
 * It decides nothing itself. It is published as a claim, and once that has come back through the
 * feed the roster's verdict is passed on. So no host hears of its ranks before every replica that
 * could admit a rival has a way to know of it.
 */
#pragma once

#include "server/membership/room.h"
#include "server/membership/stream.h"

struct srv_session {
    srv_stream *stream;
    srv_room *room;      /* NULL while the store is asked whether the job exists */
    store_waiter waiter; /* for that */
    size_t page;
    srv_claim_record claim;
    uint64_t told_order, told_news; /* digests of the last reply; 0 before the first */
    bool told_ready;
};

/* A stream has opened, has a new `report` (which this takes over; or NULL), or has closed. */
void srv_session_hear(srv_stream *stream, Topod__V1__WorkerReport *report, bool closed);

/* For one that is in no page. Takes NULL. */
void srv_session_free(srv_session *session);

/* Refuses or answers each session of a room that is refreshed. */
void srv_sessions_answer(srv_room *room, uint64_t now_ms);

/* Ends them all. */
void srv_sessions_end(srv_room *room, const topo_error *error);

/* Ends, with UNAVAILABLE, those that have had no answer, as the store has no room for their claims.
 */
void srv_sessions_turn_away(srv_room *room, const char *reason);

/* What a host is told by a replica that cannot reach its store. */
void srv_session_explain_offline(const srv_membership *membership, topo_error *error);
