/* Looking a name up without blocking a loop.
 *
 * getaddrinfo cannot be interrupted, and libuv's pool would keep the loop open until it returned.
 * So each look-up has a thread of its own, with all signals blocked, which a cancel abandons.
 */
#pragma once

#include <uv.h>

#include "rpc/address.h"

typedef struct rpc_resolver rpc_resolver;

/* One of `found` and `error` is NULL. They and the resolver last until this returns. */
typedef void (*rpc_resolved_fn)(void *user, const rpc_endpoints *found, const topo_error *error);

/* Calls `resolved` once, from a later turn of the loop. An IP address needs no thread. */
TOPO_MUST_USE rpc_resolver *rpc_resolve(uv_loop_t *loop, const rpc_address *address,
                                        rpc_resolved_fn resolved, void *user, topo_error *error);

/* Only before the callback, which then never comes. The loop must run once more to free it. */
void rpc_resolver_cancel(rpc_resolver *resolver);
