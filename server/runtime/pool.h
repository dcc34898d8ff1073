/* libuv's pool, where specs are compiled and large answers are built. */
#pragma once

#include <stddef.h>

/* How many of one loop's queries run in it at once: plans of whole jobs, and the other slow ones.
 */
#define SRV_POOL_COSTLY_QUERIES 1
#define SRV_POOL_SLOW_QUERIES 2

/* Starts its threads at a lower priority than the caller's, so that their work takes no CPU from
 * the loops. There are enough for every loop's queries, and a few for all else. Call it before
 * any other thread starts. If it fails, the first use starts them. */
void srv_pool_start(size_t loop_count);
