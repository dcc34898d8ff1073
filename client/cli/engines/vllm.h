/* What exec must know of vLLM before a world starts. */
#pragma once

#include <stdint.h>

#include "base/arena.h"

#define CLI_VLLM_HTTP_PORT 8000

/* The --port among the user's words, or 0. */
uint16_t cli_vllm_given_port(char *const *words, topo_arena *arena);
