/* Members of one group that have entered different collectives under one number. */
#pragma once

#include "server/membership/core/hang/finding.h"

/* Looks among the groups that were reached. Returns the first that has one, or NULL. */
const srv_wait_group *srv_mismatch_find(const srv_waits *waits, srv_finding *finding);
