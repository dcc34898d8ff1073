/* The bounds on how many names the daemon holds. On the coordinator.
 *
 * A deleted job keeps its head, so that its name's revisions go on from where they were. Past
 * --keep-deleted-jobs, the oldest such heads are forgotten, and the highest of their revisions is
 * left in one head that stands for every name without its own: that of SRV_OTHER_NAMES. So numbers
 * still never repeat, but from then on a new name does not start at 1.
 */
#pragma once

#include "server/jobs/registry.h"

/* The highest revision that `name` may ever have had; 0 if it has had none. */
uint64_t srv_names_last_revision(const srv_registry *registry, const char *name);

/* Whether one more job may be made, beside those whose commits are under way. */
TOPO_MUST_USE bool srv_names_check_room(const srv_jobs *jobs, const char *name, topo_error *error);

/* Forgets deleted jobs, in the background, until few enough are left. Call it after a delete. Not
 * after a restore: the jobs still to come from that backup would lose their numbers. */
void srv_names_trim(srv_jobs *jobs);
