/* A channel: a connection to whichever daemon answers, with a loop that its user drives.
 *
 * Servers are tried in rounds. A round takes them, and the endpoints of each name, in a random
 * order, which spreads clients over the replicas. Between rounds is a growing, jittered pause.
 * A channel stays with a daemon until that fails.
 *
 * One thread at a time uses a channel, apart from client_channel_wake() and
 * client_channel_cancel().
 */
#pragma once

#include <stdatomic.h>

#include "base/list.h"
#include "client/lib/settings.h"
#include "rpc/client.h"

typedef struct {
    topo_list idle; /* in its client's list, while nobody uses it */
    const client_settings *settings;
    rpc_tls *tls;
    pid_t pid;
    uv_loop_t loop;
    uv_timer_t timer;
    uv_async_t wake;
    atomic_bool cancelled;
    bool woken; /* client_channel_wake() has been called; the user clears it */
    uint64_t random;

    rpc_client *to_proxy;   /* or NULL */
    rpc_client *connection; /* or NULL */
    bool settled;           /* the look-up or handshake in progress has ended */
    topo_error failure;     /* how; TOPO_OK if well */

    /* What is left of the round: the first `targets_left` of `order`, and `endpoints`. */
    const rpc_address *target;
    rpc_endpoints endpoints;
    bool has_choice; /* there is more than one endpoint in all */
    size_t targets_left;
    size_t order[];
} client_channel;

/* The attempts of one call. */
typedef struct {
    uint64_t start_ms, deadline_ms; /* on the monotonic clock */
    bool one_round;
    unsigned rounds;   /* begun so far; the pauses grow with it */
    bool mid_round;    /* one has been begun since the start, or since client_retry_extend() */
    bool refused;      /* by TLS, which waiting will not mend */
    char causes[1024]; /* the different failures so far */
} client_retry;

/* Begins the attempts of a call that may take `timeout_ms`. */
client_retry client_retry_start(uint64_t timeout_ms, bool one_round);

/* Forgets the failures so far and allows another round, but keeps the length of the pause. */
void client_retry_extend(client_retry *retry);

/* The time `timeout_ms` from now, which may be CLIENT_FOREVER. */
uint64_t client_deadline(uint64_t timeout_ms);

/* `settings` must outlast it. It takes a reference to `tls`. */
TOPO_MUST_USE client_channel *client_channel_new(const client_settings *settings, rpc_tls *tls,
                                                 topo_error *error);

/* It has no open call. In a forked child the parent's descriptors and memory are left alone. */
void client_channel_free(client_channel *channel);

/* Catches up after a time unused. False if it was cancelled, or belongs to another process. */
TOPO_MUST_USE bool client_channel_resume(client_channel *channel);

/* Returns once `connection` is usable. Fails with CANCELLED; with UNAUTHENTICATED if TLS was
 * refused and no other daemon answers; or with UNAVAILABLE and the causes, when time is up. */
TOPO_MUST_USE bool client_channel_connect(client_channel *channel, client_retry *retry,
                                          topo_error *error);

/* Leaves the daemon, whose call has failed for `cause`, so that the next connect moves on. */
void client_channel_move_on(client_channel *channel, client_retry *retry, const char *cause);

/* The host by which those who reach the same daemon can probably reach this machine. It may look a
 * name up, which blocks. False unless the channel is connected. */
TOPO_MUST_USE bool client_channel_own_address(const client_channel *channel, rpc_address *out);

/* Makes `to_proxy` a connection to the settings' proxy, which may yet fail. False if there is none.
 */
TOPO_MUST_USE bool client_channel_try_proxy(client_channel *channel);

/* Starts a call on one of its two connections, with the client's credentials added to `options`. */
TOPO_MUST_USE rpc_request *client_channel_start(client_channel *channel, rpc_client *connection,
                                                rpc_request_options options, topo_error *error);

/* Waits for something to happen, and runs its hooks. False once the deadline has passed or the
 * channel is cancelled; what was ready has then been handled too. */
bool client_channel_poll(client_channel *channel, uint64_t deadline_ms);

/* From any thread: end the turn in progress; and end every turn from now on. */
void client_channel_wake(client_channel *channel);
void client_channel_cancel(client_channel *channel);
