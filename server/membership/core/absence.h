/* Judging hosts that are not here.
 *
 * A host that is lost has a grace period. That runs only while the daemon can hear: it starts again
 * after the daemon or its store was away, and does not run while most hosts are silent together,
 * since the likelier fault is then the way to the daemon. A closed connection is no silence.
 */
#pragma once

#include "server/membership/core/state.h"

/* The last part of a review: says which worlds are unattended or held, and which slots overdue. */
void srv_judge_absence(srv_members *members);

/* Whether its host is neither here nor done. */
bool srv_slot_is_absent(const srv_world *world, const srv_slot *slot);

/* Whether a run in progress, of which no host is here, has been waited for long enough. */
bool srv_world_is_abandoned(srv_members *members, const srv_world *world);

/* Whether it shows how its host is now. One that was there when this daemon came back to a shared
 * store may be all that is left of a daemon that has died. */
bool srv_claim_is_current(srv_members *members, const srv_claim *claim);
