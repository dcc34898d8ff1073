/* Which user of this machine is at the other end of a TCP connection.
 *
 * TCP has no SO_PEERCRED, so this asks the kernel for the socket whose addresses are the reverse of
 * ours, as `ss -e` does. That is one look-up in a hash table, and it never blocks.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* A socket to ask on, for one thread at a time; or -1, with errno. Making one costs more than a
 * question does, so whoever asks often keeps it. */
int rpc_owner_socket(void);

/* The user who made the other end of the accepted socket `fd`. Fails with PERMISSION_DENIED if that
 * cannot be known: it is on another machine, say, or has been closed. Fails with UNAVAILABLE for
 * want of memory or a descriptor. `kernel` is such a socket, or -1 to make one for this question.
 */
TOPO_MUST_USE bool rpc_peer_owner(int kernel, int fd, uid_t *out, topo_error *error);
