/* Following a stream of states (Join, Watch) on a thread of its own, which blocks every signal.
 *
 * The thread exchanges heartbeats with the daemon whatever the caller is doing, and keeps only the
 * latest reply. When the stream breaks it opens another, on any replica, for as long as it takes: a
 * Watch with its resume token, a Join with the latest report. Any thread may call these functions.
 */
#pragma once

#include "client/lib/client.h"
#include "topod/v1/membership_service.pb-c.h"

typedef struct client_follower client_follower;

typedef struct {
    /* For how long after the start an unknown job is asked for again. */
    uint64_t job_wait_ms;
    /* Fail when a stream that has answered breaks, instead of opening another. */
    bool once;
    /* For a Join without an address: use this machine's on the way to the daemon. */
    bool find_address;
    /* For a Join: while another process is present as the host, ask again instead of failing. */
    bool await_name;
    /* Not NULL: its connection also serves a proxy (proxy.h), which the client's own queries use
     * too. No other thread may be using the client while it starts. */
    const char *proxy_folder;
} client_follow_options;

/* Copies `request` and returns at once. A Join's empty process id is filled in. */
TOPO_MUST_USE client_follower *client_follow(client_handle *client, const ProtobufCMessage *request,
                                             client_follow_options options, topo_error *error);

/* Waits up to `timeout_ms` for a reply that it has not given yet, and decodes it into `arena`.
 * CLIENT_FAILED is final. It never gives CLIENT_END. */
TOPO_MUST_USE client_event client_follower_next(client_follower *follower, uint64_t timeout_ms,
                                                topo_arena *arena, void **reply, topo_error *error);

/* Has client_follower_next() give the latest reply once more, unless the stream has failed. */
void client_follower_repeat(client_follower *follower);

/* Waits for the first reply, and leaves it to be read. Time running out is a failure. */
TOPO_MUST_USE bool client_follower_await(client_follower *follower, uint64_t timeout_ms,
                                         topo_error *error);

/* For poll(): readable when there is a reply, a failure, or a change of client_follower_trouble().
 * client_follower_next() resets it. It stays the follower's. */
int client_follower_fd(const client_follower *follower);

/* Whether it is without a stream, and if so why. */
bool client_follower_trouble(client_follower *follower, topo_error *why);

/* For a Join: sends a request that has only reports now, and those again with each new stream.
 * Copies it. */
TOPO_MUST_USE bool client_follower_report(client_follower *follower,
                                          const Topod__V1__JoinRequest *reports, topo_error *error);

/* Makes every wait, now and later, fail with CANCELLED, and ends the stream. */
void client_follower_cancel(client_follower *follower);

/* Gives the last report a moment to arrive, and ends the stream. No other thread may be using the
 * follower. Harmless for NULL, and in a forked child. */
void client_follower_free(client_follower *follower);
