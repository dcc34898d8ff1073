/* Which user of this machine is at the other end of a TCP connection.
 *
 * TCP has no SO_PEERCRED, so this asks the kernel for the socket whose addresses are the reverse of
 * ours, as `ss -e` does. That is one look-up in a hash table, and it never blocks.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* The user who made the other end of the accepted socket `fd`. Fails with PERMISSION_DENIED if that
 * cannot be known: it is on another machine, say, or has been closed. Fails with UNAVAILABLE for
 * want of memory or a descriptor. */
TOPO_MUST_USE bool rpc_peer_owner(int fd, uid_t *out, topo_error *error);
