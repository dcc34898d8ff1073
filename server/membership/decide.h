/* Taking a room's decisions to the store: a new assignment, or the next run record.
 *
 * Every replica tries the same decision at about the same time. The compare lets one through, and
 * the others find through the feed that there is nothing left to do.
 */
#pragma once

#include "server/membership/room.h"

/* Commits at most one decision, for a room that is refreshed, and wakes it when that has ended. */
void srv_decide(srv_room *room, uint64_t now_ms);
