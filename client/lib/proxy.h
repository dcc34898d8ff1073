/* A launcher's proxy: its workers' queries travel on the connection of its Join, so that a job
 * costs the daemon one connection, and one TLS handshake, a host.
 *
 *   workers ---- a Unix socket ----> the launcher's channel ----> topod
 *
 * It passes each query on once, with the worker's own token. A client that gets anything but an
 * answer asks the daemon itself, so the proxy needs no retries, and no worker depends on it.
 */
#pragma once

#include "client/lib/channel.h"

typedef struct client_proxy client_proxy;

/* Whether a proxy takes this method. */
bool client_is_query(const char *path);

/* Serves whenever `channel` is polled, and sets `settings->proxy` to the socket's path. That is in
 * /proc, where only this user can reach it; `folder`, a private one, is not needed afterwards. NULL
 * if any of that cannot be done. */
client_proxy *client_proxy_new(client_channel *channel, client_settings *settings,
                               const char *folder);

/* On the channel's thread. Harmless for NULL. */
void client_proxy_free(client_proxy *proxy);
