/* What exec must know of vLLM before a world starts. */
#pragma once

#include <stdint.h>

#include "base/arena.h"

/* Its defaults. */
enum {
    CLI_VLLM_HTTP_PORT = 8000,
    CLI_VLLM_MASTER_PORT = 29501,
    CLI_VLLM_RPC_PORT = 29550,
};

/* The --port among the user's words, or 0. */
uint16_t cli_vllm_given_port(char *const *words, topo_arena *arena);
