/* Watch: a job's state, to any number of streams.
 *
 * The coordinator encodes each new state once, as a notice, and posts one message to each worker
 * loop. There it is pinned on the job's board, in place of the last, and every watcher with room is
 * sent those bytes. One without room is sent whatever is pinned when it has room again, so nothing
 * queues up for a slow reader.
 */
#pragma once

#include "server/calls/service.h"
#include "server/membership/room.h"

extern const srv_handler srv_watch_handler;

/* The rest is for the coordinator. The first two fail for want of memory. */

/* Tells the watchers of a room that is refreshed, if its state has changed. */
TOPO_MUST_USE bool srv_watch_announce(srv_room *room);

/* Tells them that the job was deleted after `revision`, if that is news. */
TOPO_MUST_USE bool srv_watch_announce_deleted(srv_room *room, uint64_t revision);

/* Frees one loop's boards, once it has stopped. */
void srv_watch_boards_fini(topo_map *boards);
