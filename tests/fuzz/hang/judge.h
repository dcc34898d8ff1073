/* A job of two hosts with four ranks each, and what must hold of any verdict on it. */
#pragma once

#include "topology/progress.h"

/* Each has passed topo_progress_check(), or is NULL. */
void fuzz_judge(const Topod__V1__Progress *hosts[2]);
