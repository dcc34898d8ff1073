/* Sessions: this daemon's own Join streams.
 *
 * A session is published as a claim, and is answered once that has come back from the store. So no
 * host hears of its ranks before every daemon that could admit a rival has a way to know of it.
 * One that looks as if it will be refused is not published: it waits until this daemon has caught
 * up with the store, and is refused then if that is still due.
 */
#pragma once

#include "server/membership/core/state.h"

/* Whether some session needs the store to be asked. */
bool srv_sessions_need_sync(const srv_members *members);
void srv_sessions_sync(srv_members *members);

/* Refuses, publishes or answers each session, after a review. */
void srv_sessions_answer(srv_members *members);

/* Ends those that were waiting to learn whether there is a job, and the rest, when there is none.
 */
void srv_sessions_end_jobless(srv_members *members);

/* Ends them all; as if they had closed, with no `error`. */
void srv_sessions_end(srv_members *members, const topo_error *error);

/* Ends, with UNAVAILABLE, those whose claims the store has had no room for. */
void srv_sessions_turn_away(srv_members *members, const char *reason);

/* What a host is told by a daemon that cannot reach its store. */
void srv_explain_offline(const srv_members *members, topo_error *error);
