/* libuv's pool, where specs are compiled and large answers are built. */
#pragma once

#include <stddef.h>

/* Starts its threads at a lower priority than the caller's, so that their work takes no CPU from
 * the loops. There is one for each loop's costliest query, and a few for all else. Call it before
 * any other thread starts. If it fails, the first use starts them. */
void srv_pool_start(size_t loop_count);
