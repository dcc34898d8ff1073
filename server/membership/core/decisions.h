/* Decisions: the next run records, or else the next assignment. One is under way at a time. */
#pragma once

#include "server/membership/core/state.h"

/* After a review. */
void srv_decide(srv_members *members);
