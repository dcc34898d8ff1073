/* What the benchmark's clients share. Any failure ends the program. */
#pragma once

#include <stddef.h>

#include "rpc/address.h"

_Noreturn void die(const char *what, const char *detail);

void *allocate(size_t count, size_t size);
size_t positive(const char *text);

/* They put load on no other machine. */
void parse_loopback(const char *text, rpc_address *address, rpc_endpoint *endpoint);
