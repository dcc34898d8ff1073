/* What watchers are told. */
#pragma once

#include "server/membership/core/state.h"

/* Tells them of the job's state, after a review, or of its deletion, if that is news. */
void srv_announce(srv_members *members);
