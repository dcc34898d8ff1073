/* Asking a live vLLM how it is laid out. */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"
#include "vllm/control.pb-c.h"

/* Calls GetServerInfo once at "HOST:PORT" or "tls://HOST:PORT", with none of the daemon's
 * credentials. The reply has its `parallelism`, and lies in `arena`. NULL on failure. */
TOPO_MUST_USE Vllm__ServerInfo *cli_get_server_info(const char *at, uint64_t timeout_ms,
                                                    topo_arena *arena, topo_error *error);
