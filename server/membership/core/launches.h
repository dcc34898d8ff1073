/* Telling one launch of a job from the next.
 *
 * A launcher belongs to the run that was alive when it came. One that came after the run's hosts
 * had gone, or after it had ended, is a newcomer: it inherits nothing, and a full set of those
 * begins a new run.
 */
#pragma once

#include "server/membership/core/state.h"

/* Part of a review: lists the spares, and tells those that stand by from newcomers. */
void srv_sort_claims(srv_members *members);

/* Whether a report about world 0, which is a spare's, is about the job's latest run. */
bool srv_report_is_of_job(const srv_members *members, const srv_report *report);

/* Whether a spare could take ranks. */
bool srv_spare_is_fit(const srv_members *members, const srv_claim *spare);

/* ---- While a run is in progress, and none of its hosts is here ---- */

/* Whether a full set of newcomers has taken its place. */
bool srv_world_is_relaunched(srv_members *members, const srv_world *world);

/* Whether there are spares enough to carry it on, and one of them is its own. */
bool srv_world_has_relief(const srv_members *members, const srv_world *world);

/* ---- After it has ended ---- */

bool srv_world_has_newcomer(const srv_members *members, const srv_world *world);

/* Whether it has failed, and newcomers could take the places of all its absent hosts. */
bool srv_world_has_successors(const srv_members *members, const srv_world *world);
