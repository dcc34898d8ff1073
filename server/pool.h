/* libuv's pool, where specs are compiled and large answers are built. */
#pragma once

/* Starts its threads at a lower priority than the caller's, so that their work takes no CPU from
 * the loops. Call it before anything else uses the pool. If it fails, the first use starts them. */
void srv_pool_start(void);
