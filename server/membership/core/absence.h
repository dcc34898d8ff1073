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

/* These three are about a run in progress of which no host is here. */

/* Whether a full set of newly started hosts has taken its place. */
bool srv_world_is_relaunched(srv_members *members, const srv_world *world);

/* Whether its spares could carry it on. */
bool srv_world_has_relief(const srv_members *members, const srv_world *world);

/* Whether it has been waited for long enough. */
bool srv_world_is_abandoned(srv_members *members, const srv_world *world);

/* Whether a run that the store has lost would have shown itself by now. Until then no ranks are
 * dealt and no run begins, as that would end it. */
bool srv_has_listened(srv_members *members);
