/* Watch: a job's state, to any number of streams.
 *
 * The coordinator encodes each new state once, as a notice, and posts one message to each worker
 * loop. There it is pinned on the job's board, in place of the last, and every watcher with room is
 * sent those bytes. One without room is sent whatever is pinned when it has room again, so nothing
 * queues up for a slow reader. When the job goes, so do its boards.
 */
#pragma once

#include "server/membership/membership.h"

/* These are for the call's loop. */

/* It lies in its call's arena. */
typedef struct srv_watcher srv_watcher;

/* Fails the call, and returns NULL, for a token that Watch did not give or for want of memory. */
srv_watcher *srv_watcher_new(rpc_call *call, const char *resume_token);

/* The loop has found `revision` of `job`, and no older state is sent. */
void srv_watcher_start(srv_watcher *watcher, srv_membership *membership, srv_loop *loop,
                       const char *job, uint64_t revision);

/* Sends what is due, if the call has room. */
void srv_watcher_flush(srv_watcher *watcher);
void srv_watcher_stop(srv_watcher *watcher);

/* For the coordinator: see srv_members_effects. */
TOPO_MUST_USE bool srv_watch_announce(srv_membership *membership, const char *job,
                                      uint64_t revision, uint64_t digest,
                                      const Topod__V1__WatchResponse *state);

/* Frees one loop's boards, once it has stopped. */
void srv_watch_boards_fini(topo_map *boards);
