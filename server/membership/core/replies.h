/* Replies to this daemon's sessions. What a host must do reaches it at once, and so does readiness.
 * The rest is news, such as who is missing, which comes the more rarely the more hosts there are.
 */
#pragma once

#include "server/membership/core/state.h"

/* One pass over the sessions, after a review. */
typedef struct {
    srv_members *members;
    topo_arena arena;
    Topod__V1__JoinResponse common; /* made when the first reply needs it */
    uint64_t news;                  /* a digest of that; 0 until then */
    bool news_due, news_sent, news_withheld, failed;
} srv_round;

void srv_round_begin(srv_round *round, srv_members *members);
void srv_round_end(srv_round *round);

/* Tells the session of a standing claim whatever it has not been told. */
void srv_reply(srv_round *round, srv_session *session, const srv_claim *claim);

/* Tells a host, before it is refused, that this is no failure of its own. */
void srv_reply_dismissal(srv_members *members, srv_session *session, const char *why);
