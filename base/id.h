/* Ids that no other process will draw, for requests and for processes. */
#pragma once

#include "base/error.h"

#define TOPO_ID_SIZE 33

/* Writes 128 random bits, in hexadecimal. Any thread may call it. */
TOPO_MUST_USE bool topo_random_id(char out[TOPO_ID_SIZE], topo_error *error);
