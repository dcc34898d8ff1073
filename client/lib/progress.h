/* A worker's word to the `topoctl exec --hang-timeout` that started it. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* Says that the worker has reached `step`. Where nothing watches the worker, that succeeds at once.
 * It waits for up to a second if exec is busy. Any thread may call it. */
bool client_report_step(uint64_t step, topo_error *error);
